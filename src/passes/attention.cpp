#include "graph/index_map.h"
#include "graph/rewrite.h"
#include "ops/linear.h"
#include "ops/reduction.h"
#include "ops/shape.h"
#include "passes/passes.h"

namespace supple {
namespace {

/// The scalar that `x` repeats, if it is one.
Value repeated_scalar(Value x) {
  while (has(x->op, kView)) x = x.operand(0);
  return x.count() == 1 ? build::reshape(x, {}) : Value();
}

/// Removes multiplications and divisions by scalars from `x`, and collects them in `scale`.
Value peel_scale(Value x, Value& scale) {
  while (x.is(Op::Mul) || x.is(Op::Div)) {
    const Value right = repeated_scalar(x.operand(1));
    const Value factor = right || x.is(Op::Div) ? right : repeated_scalar(x.operand(0));
    if (!factor) break;
    scale = build::elementwise(x->op, {scale, factor});
    x = x.operand(right ? 0 : 1);
  }
  return x;
}

/// The x of softmax(x) along the last axis. Equal nodes are shared, so building the softmax
/// again is the test.
Value softmax_operand(Value weights) {
  if (!weights.is(Op::Div) || !weights.operand(0).is(Op::Exp)) return {};
  const Value shifted = weights.operand(0).operand(0);
  if (!shifted.is(Op::Sub)) return {};
  const Value x = shifted.operand(0);
  return ops::softmax(x, x.rank() - 1) == weights ? x : Value();
}

Value attention_from(Value scores, Value bias, Value v, NanRows nan_rows) {
  Value scale = ops::like(scores, 1);
  const Value product = peel_scale(scores, scale);
  if (!product.is(Op::MatMul) || product.operand(1).rank() != v.rank() ||
      product.rank() != v.rank())
    return {};
  const Value q = peel_scale(product.operand(0), scale);
  const Value k = ops::swap_axes(peel_scale(product.operand(1), scale), -1, -2);
  return ops::attention_over_batches(q, k, v, scale, bias, nan_rows);
}

Value match_attention(Value weights, Value v) {
  NanRows nan_rows = NanRows::Keep;
  if (weights.is(Op::Select) && splat_value(weights.operand(1)) == 0 &&
      weights.operand(0) == ops::is_nan(weights.operand(2))) {
    nan_rows = NanRows::Zero;
    weights = weights.operand(2);
  }
  const Value scores = softmax_operand(weights);
  if (!scores) return {};
  if (!scores.is(Op::Add)) return attention_from(scores, {}, v, nan_rows);
  const Value found = attention_from(scores.operand(0), scores.operand(1), v, nan_rows);
  return found ? found : attention_from(scores.operand(1), scores.operand(0), v, nan_rows);
}

}  // namespace

std::unique_ptr<Graph> recognize_attention(const Graph& graph) {
  return rewrite(graph, [](Graph& /*result*/, Value old, const Values& operands) {
    return old.is(Op::MatMul) ? match_attention(operands[0], operands[1]) : Value();
  });
}

}  // namespace supple

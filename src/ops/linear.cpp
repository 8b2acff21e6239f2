#include "ops/linear.h"

#include <limits>

#include "ops/random.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

Shape batch_of(Value x) { return {x.shape().begin(), x.shape().end() - 2}; }

Shape with_matrix(Shape batch, Size rows, Size columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

Value broadcast_batch(Value x, const Shape& batch) {
  return broadcast_to(x, with_matrix(batch, x.size(-2), x.size(-1)));
}

Value matrix_product(Value a, Value b) {
  if (compute_type(a.dtype()) != DType::F32) {
    // Other types have no tuned kernel, and fuse into one reduction.
    return sum(unsqueeze(a, -1) * unsqueeze(b, -3), {{std::max(a.rank(), b.rank()) - 1}});
  }
  if (b.rank() > 2) {
    const Shape batch = broadcast_shapes(a.graph(), batch_of(a), batch_of(b));
    a = broadcast_batch(a, batch);
    b = product(batch_of(b)) == 1 ? build::reshape(b, {b.size(-2), b.size(-1)})
                                  : broadcast_batch(b, batch);
  }
  return widened(a, [&](Value wide) { return build::matmul(wide, build::convert(b, DType::F32)); });
}

Value additive_mask(Value mask, Value like_this) {
  if (mask.dtype() != DType::Bool) return build::convert(mask, like_this.dtype());
  return where(mask, like(like_this, 0), like(like_this, kMinusInfinity));
}

Value attention_weights(Value q, Value k, Value scale, Value bias, NanRows nan_rows) {
  Value scores = matmul(q, swap_axes(k, -1, -2)) * scale;
  if (bias) scores = scores + bias;
  const int last = scores.rank() - 1;
  const Value weights = softmax(scores, last);
  if (nan_rows == NanRows::Keep) return weights;
  const Value all_masked = equal(reduce(scores, Op::Max, {{last}, true}), like(q, kMinusInfinity));
  return where(nan_rows == NanRows::Zero ? is_nan(weights) : all_masked, like(q, 0), weights);
}

}  // namespace

Value matmul(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0 || a.dtype() != b.dtype()) {
    throw CompileError("cannot multiply {} and {}", type_text(a.dtype(), a.shape()),
                       type_text(b.dtype(), b.shape()));
  }
  a.graph().require(eq(a.size(-1), b.size(b.rank() == 1 ? 0 : -2)),
                    "cannot multiply matrices of shapes ", a.shape(), " and ", b.shape());
  const Value result =
      matrix_product(a.rank() == 1 ? unsqueeze(a, 0) : a, b.rank() == 1 ? unsqueeze(b, 1) : b);
  Shape shape = result.shape();
  if (a.rank() == 1) shape = without_axis(shape, result.rank() - 2);
  if (b.rank() == 1) shape.pop_back();
  return build::reshape(result, shape);
}

Value attention_in_steps(Value q, Value k, Value v, Value scale, Value bias, NanRows nan_rows) {
  return matmul(attention_weights(q, k, scale, bias, nan_rows), v);
}

Value attention_over_batches(Value q, Value k, Value v, Value scale, Value bias, NanRows nan_rows) {
  const auto four_axes = [](Value x) {
    while (x.rank() < 4) x = unsqueeze(x, 0);
    return build::reshape(x, merge_axes(x.shape(), 0, x.rank() - 3));
  };
  const auto by_position = [&](Value x) { return swap_axes(four_axes(x), 1, 2); };
  if (bias) bias = four_axes(broadcast_to(bias, with_matrix(batch_of(q), q.size(-2), k.size(-2))));
  const Value result =
      build::attention(by_position(q), by_position(k), by_position(v), scale, bias, nan_rows);
  return build::reshape(swap_axes(result, 1, 2), with_matrix(batch_of(q), q.size(-2), v.size(-1)));
}

Value attention(Value q, Value k, Value v, const AttentionOptions& options) {
  Graph& graph = q.graph();
  if (std::min({q.rank(), k.rank(), v.rank()}) < (options.grouped ? 3 : 2) ||
      !is_float(q.dtype()) || k.dtype() != q.dtype() || v.dtype() != q.dtype()) {
    throw CompileError("needs float matrices of one type, but has {}, {} and {}",
                       type_text(q.dtype(), q.shape()), type_text(k.dtype(), k.shape()),
                       type_text(v.dtype(), v.shape()));
  }
  graph.require(both(eq(q.size(-1), k.size(-1)), eq(k.size(-2), v.size(-2))), "the query ",
                q.shape(), ", key ", k.shape(), " and value ", v.shape(), " do not fit together");
  const DType dtype = q.dtype(), wide = compute_type(dtype);
  Shape batch = batch_of(q);
  for (Value* shared : {&k, &v}) {
    if (options.grouped) {
      const Size heads = shared->size(-3);
      graph.require(both(gt(heads, 0), eq(mod(q.size(-3), heads), 0)), "cannot share ", heads,
                    " heads among ", q.size(-3));
      *shared = repeat_each(*shared, shared->rank() - 3, floor_div(q.size(-3), heads));
    }
    batch = broadcast_shapes(graph, batch, batch_of(*shared));
  }
  for (Value* x : {&q, &k, &v}) *x = broadcast_batch(build::convert(*x, wide), batch);

  Value bias = options.mask ? additive_mask(options.mask, q) : Value();
  if (options.causal) {
    const Value visible = build::iota(graph, {q.size(-2), k.size(-2)},
                                      le(build::axis_variable(1), build::axis_variable(0)));
    const Value hidden = additive_mask(build::convert(visible, DType::Bool), q);
    bias = bias ? bias + hidden : hidden;
  }
  const Value scale =
      options.scale
          ? build::convert(options.scale, wide)
          : scalar(graph, wide, Real::of(q.size(-1)).combine(SizeOp::RealPow, Real(-0.5)));
  if (options.dropout > 0) {
    const Value weights = attention_weights(q, k, scale, bias, NanRows::ZeroIfAllMasked);
    const Value kept = bernoulli(like(q, 1 - options.dropout), weights.shape());
    return build::convert(matmul(where(kept, weights / (1 - options.dropout), like(q, 0)), v),
                          dtype);
  }
  const auto method = wide == DType::F32 ? attention_over_batches : attention_in_steps;
  return build::convert(method(q, k, v, scale, bias, NanRows::ZeroIfAllMasked), dtype);
}

}  // namespace supple::ops

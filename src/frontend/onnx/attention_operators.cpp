#include "frontend/onnx/scope.h"
#include "graph/regions.h"
#include "ops/activation.h"
#include "ops/convolution.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/multi_head.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace supple::onnx {
namespace {

using C = const Call&;
using build::convert;
using ops::split_heads;

std::optional<double> scale_of(C c) {
  return c.has("scale") ? std::optional(c.real("scale", 1)) : std::nullopt;
}

/// Keys past the end of a short mask are hidden.
Value padded_mask(Value mask, Size keys) {
  mask = ops::at_least_vector(mask);
  Sizes after(mask.rank());
  after.back() = max(keys - mask.size(-1), 0);
  return build::pad(mask, ops::lowest_like(mask), Sizes(mask.rank()), after);
}

Values attention(C c) {
  const bool is_flat = c[0].rank() == 3;
  const auto heads = [&](size_t position, std::string_view count) {
    return is_flat ? split_heads(c[position], c.integer(count)) : c[position];
  };
  const Value q = heads(0, "q_num_heads");
  Value k = heads(1, "kv_num_heads"), v = heads(2, "kv_num_heads");
  Value offset = ops::scalar(c.graph, DType::I64, 0), lengths;
  if (c.optional(4) || c.optional(5)) {
    if (c.optional(6)) throw CompileError("nonpad_kv_seqlen cannot be given with a past");
    offset = ops::scalar(c.graph, DType::I64, c[4].size(2));
    k = build::concat({c[4], k}, 2);
    v = build::concat({c[5], v}, 2);
  } else if (c.optional(6)) {
    lengths = ops::along_axis(c[6], 0, 4);
    offset = lengths - ops::scalar(c.graph, DType::I64, q.size(2));
  }
  const ops::Reach reach{c.integer("left_window_size", -1),
                         c.integer("is_causal", 0) != 0 ? 0 : c.integer("right_window_size", -1)};
  ops::Scoring scoring{.visible = ops::keys_in_reach(q.size(2), k.size(2), offset, reach),
                       .scale = scale_of(c),
                       .cap = c.real("softcap", 0)};
  const auto show_only = [&](Value keys) {
    scoring.visible = scoring.visible ? scoring.visible & keys : keys;
  };
  if (lengths) show_only(ops::less(ops::positions(c.graph, {k.size(2)}, 0), lengths));
  if (c.optional(3)) {
    const Value mask = padded_mask(c[3], k.size(2));
    if (mask.dtype() == DType::Bool)
      show_only(mask);
    else
      scoring.bias = mask;
  }
  const Value result = ops::attend(q, k, v, scoring);
  Values results = {is_flat ? ops::merge_heads(result) : result, k, v};
  if (c.node.outputs.size() > 3) {
    const ops::Scores scores = ops::attention_scores(q, k, scoring);
    const Values stages = {scores.scaled, scores.capped, scores.biased, scores.weights};
    const int64_t mode = c.integer("qk_matmul_output_mode", 0);
    if (mode < 0 || mode > 3) throw CompileError("there is no qk_matmul_output_mode {}", mode);
    results.push_back(convert(stages[mode], q.dtype()));
  }
  return results;
}

Objects flex_attention(const ObjectCall& object) {
  const Call& c = object.call;
  const DType dtype = c.has("softmax_precision") ? element_type(c.integer("softmax_precision"))
                                                 : compute_type(c[0].dtype());
  const auto modified = [&](std::string_view name, Value x) {
    if (!c.has(name)) return x;
    const Objects results = object.scope.run_subgraph(c.graph, object.body(name), {x});
    const Value* result = results.size() == 1 ? std::get_if<Value>(results.data()) : nullptr;
    if (result == nullptr) throw CompileError("{} must give one tensor", name);
    return ops::broadcast_to(convert(*result, dtype), x.shape());
  };
  const Value scores = ops::attention_scores(c[0], c[1], {.scale = scale_of(c)}).scaled;
  const Value weights =
      modified("prob_mod", ops::softmax(modified("score_mod", convert(scores, dtype)), 3));
  const Value values = convert(ops::share_heads(c[2], c[0].size(1)), dtype);
  return {convert(ops::matmul(weights, values), c[2].dtype())};
}

Value rotary_embedding(C c) {
  const bool is_flat = c[0].rank() == 3;
  const Value x = is_flat ? split_heads(c[0], c.integer("num_heads")) : c[0];
  const int64_t given = c.integer("rotary_embedding_dim", 0);
  const Size rotated = given != 0 ? given : x.size(-1);
  c.graph.require(eq(2 * c[1].size(-1), rotated), "the cosines ", c[1].shape(),
                  " do not suit rotating ", rotated, " features");
  const auto angles = [&](Value table) {
    if (c.optional(3)) table = ops::take(table, c[3], 0, ops::Negative::Refused);
    return ops::unsqueeze(table, -3);
  };
  const Value result =
      ops::rotate_pairs(x, angles(c[1]), angles(c[2]), c.integer("interleaved", 0) != 0);
  return is_flat ? ops::merge_heads(result) : result;
}

Values linear_attention(C c) {
  const std::string_view rule =
      c.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const bool decays = rule.starts_with("gated"), corrects = rule.ends_with("delta");
  if ((c.optional(4) && !decays) || (c.optional(5) && !corrects))
    throw CompileError("the update rule {} takes no such decay or beta", rule);
  const int64_t key_heads = c.integer("kv_num_heads"), value_heads = c.integer("v_num_heads", 0);
  const int64_t heads = value_heads != 0 ? value_heads : key_heads;
  const Value v = split_heads(c[2], heads);
  const Value k = ops::share_heads(split_heads(c[1], key_heads), heads);
  Value q = split_heads(c[0], c.integer("q_num_heads"));
  if (value_heads != 0) q = ops::share_heads(q, heads);
  const ops::LinearAttention result = ops::linear_attention(
      q, k, v, c.optional(3), decays ? split_heads(c[4], heads) : Value(),
      corrects ? split_heads(c[5], c[5].size(-1)) : Value(), c.node.outputs.size() > 2);
  const double scale = c.real("scale", 0);
  const Value features = ops::scalar(c.graph, result.outputs.dtype(), q.size(3));
  const Value outputs =
      scale != 0 ? result.outputs * scale : result.outputs / ops::apply(Op::Sqrt, features);
  const DType kept = (c.optional(3) ? c[3] : q).dtype();
  return {convert(ops::merge_heads(outputs), q.dtype()), convert(result.state, kept),
          result.states ? convert(result.states, kept) : Value()};
}

Values causal_convolution(C c) {
  const Value x = c[0], weights = c[1];
  const int64_t dilation = c.integer("dilation", 1);
  if (x.rank() != 3 || weights.rank() != 3 || dilation < 1)
    throw CompileError("needs an input and weights of rank 3, and a positive dilation");
  const Size history = (weights.size(2) - 1) * dilation, length = x.size(2);
  const Value past =
      c.optional(3) ? c[3] : ops::broadcast_to(ops::like(x, 0), {x.size(0), x.size(1), history});
  c.graph.require(eq(past.size(-1), history), "the state ", past.shape(), " must hold ", history,
                  " positions");
  const Value all = build::concat({past, x}, 2);
  // A convolution must have one position at least.
  const build::Sliding sliding{{1}, {dilation}, {0}, {length.is_constant() && length != 0 ? 0 : 1}};
  const Value result =
      ops::slice(ops::convolution(all, weights, c.optional(2), sliding, c.pin(weights.size(0))), 2,
                 {0, length});
  const bool is_plain = c.choice("activation", {"none", "silu", "swish"}) == "none";
  return {is_plain ? result : ops::silu(result), ops::slice(all, 2, {length, history})};
}

Value grouped_matmul(C c) {
  if (c[0].rank() != 2 || c[1].rank() != 3 || c[2].rank() != 2)
    throw CompileError("needs an input, weights and indices of ranks 2, 3 and 2");
  const Value weights = c.integer("transB", 0) != 0 ? ops::swap_axes(c[1], 1, 2) : c[1];
  c.graph.require(both(eq(c[0].size(1), weights.size(1)), eq(c[0].size(0), c[2].size(0))),
                  "the input ", c[0].shape(), ", weights ", c[1].shape(), " and indices ",
                  c[2].shape(), " do not fit together");
  const Value groups = ops::checked_indices(c[2], weights.size(0), 0, ops::Negative::Refused);
  // A few rows read just their own weights. Many go through the tuned product with every group.
  const auto few = c.graph.nested(), many = c.graph.nested();
  const DType wide = compute_type(weights.dtype());
  const Value rows =
      build::reshape(convert(few->import(c[0]), wide), {c[0].size(0), 1, c[0].size(1), 1});
  const Value chosen = build::gather(few->import(weights), {few->import(groups)}, {0});
  few->outputs.push_back({ops::sum(rows * convert(chosen, wide), {{2}}), ""});
  const Value all =
      ops::matmul(convert(many->import(c[0]), wide), convert(many->import(weights), wide));
  many->outputs.push_back(
      {build::gather(all, {many->import(groups), ops::positions(*many, groups.shape(), 0)}, {0, 1}),
       ""});
  const Value result =
      convert(build::branch(le(groups.count(), weights.size(0)), few, many)[0], c[0].dtype());
  return c.optional(3) ? result + ops::take(c[3], c[2], 0, ops::Negative::Refused) : result;
}

}  // namespace

Table attention_operators() {
  return {
      {"Attention", attention},
      {"CausalConvWithState", causal_convolution},
      {"GroupedMatMul", grouped_matmul},
      {"LinearAttention", linear_attention},
      {"RotaryEmbedding", rotary_embedding},
  };
}

ObjectTable attention_operators_with_graphs() {
  return {{"ai.onnx.preview.FlexAttention", flex_attention}};
}

}  // namespace supple::onnx

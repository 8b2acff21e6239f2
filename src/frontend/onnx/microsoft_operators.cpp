#include "frontend/onnx/call.h"
#include "ops/activation.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/multi_head.h"
#include "ops/normalization.h"
#include "ops/reduction.h"
#include "ops/shape.h"

/// The fused operators that ONNX Runtime's optimisers and model builders write.
namespace supple::onnx {
namespace {

using C = const Call&;
using build::convert;
using ops::less;
using ops::Negative;
using ops::split_heads;
using enum DType;

/// `inputs` names those from position `first` on that have no meaning here.
void refuse_inputs(C c, size_t first, std::initializer_list<std::string_view> inputs) {
  for (const std::string_view name : inputs) {
    if (c.optional(first++)) throw CompileError("the input {} is not supported", name);
  }
}

void refuse_flags(C c, std::initializer_list<std::string_view> attributes) {
  for (const std::string_view name : attributes) {
    if (c.integer(name, 0) != 0) throw CompileError("the attribute {} is not supported", name);
  }
}

Value plus(Value x, Value bias) { return bias ? x + bias : x; }
Value number(C c, Size size) { return ops::scalar(c.graph, I64, size); }
Value per_batch(Value x) { return ops::along_axis(convert(x, I64), 0, 4); }

std::optional<double> scale_of(C c) {
  const double scale = c.real("scale", 0);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

/// A mask holds lengths, lengths and then starts, or a flag for each key or each query and key.
Value unpadded_keys(C c, Value mask, Size batch, Size keys) {
  if (mask.rank() == 2 || mask.rank() == 3) {
    const Value flags = less(ops::like(mask, 0), mask);
    return ops::unsqueeze(mask.rank() == 2 ? ops::unsqueeze(flags, 1) : flags, 1);
  }
  if (mask.rank() != 1) throw CompileError("a mask of rank {} is not supported", mask.rank());
  c.graph.require(either(eq(mask.count(), batch), eq(mask.count(), 2 * batch)), "a mask of ",
                  mask.count(), " positions is not supported for a batch of ", batch);
  const Value bounds = build::pad(mask, ops::like(mask, 0), {0}, {2 * batch - mask.count()});
  const auto bound = [&](Size start) { return per_batch(ops::slice(bounds, 0, {start, batch})); };
  const Value position = ops::positions(c.graph, {keys}, 0);
  return less(position, bound(0)) & ops::logical_not(less(position, bound(batch)));
}

/// What Attention and MultiHeadAttention share. The keys and values begin with `past` old ones.
Value masked_attention(C c, const Values& qkv, Size past, Value mask, Value bias) {
  const Value q = qkv[0], k = qkv[1];
  if (mask) {
    const Value zero = ops::scalar(c.graph, compute_type(q.dtype()), 0);
    const Value padding = ops::where(unpadded_keys(c, mask, q.size(0), k.size(2)), zero,
                                     ops::like(zero, c.real("mask_filter_value", -10000)));
    bias = bias ? convert(bias, zero.dtype()) + padding : padding;
  }
  const ops::Reach reach{.after = c.integer("unidirectional", 0) != 0 ? 0 : -1};
  // A lone query sees every key, even those that did not come as a past.
  const Value offset = number(c, select(eq(q.size(2), 1), k.size(2), past));
  const Value visible = ops::keys_in_reach(q.size(2), k.size(2), offset, reach);
  return ops::merge_heads(ops::attend(q, k, qkv[2], {bias, visible, scale_of(c)}));
}

Values attention(C c) {
  refuse_flags(c, {"do_rotary", "past_present_share_buffer"});
  refuse_inputs(c, 6, {"past_sequence_length"});
  const Sizes widths = c.integers("qkv_hidden_sizes", Sizes(3, floor_div(c[1].size(-1), 3)));
  if (widths.size() != 3) throw CompileError("qkv_hidden_sizes must have 3 sizes");
  c.graph.require(eq(widths[0] + widths[1] + widths[2], c[1].size(-1)), "the weights ",
                  c[1].shape(), " do not have the widths ", widths);
  const Value all = plus(ops::matmul(c[0], c[1]), c.optional(2)), past = c.optional(4);
  Values qkv;
  Size start = 0;
  for (int i = 0; i < 3; start = start + widths[i++]) {
    Value x =
        split_heads(ops::slice(all, all.rank() - 1, {start, widths[i]}), c.integer("num_heads"));
    if (past && i > 0) {
      if (past.rank() != 5) throw CompileError("the past has rank {}, not 5", past.rank());
      const Value old = ops::slice(past, 0, {i - 1, 1});
      x = build::concat({build::reshape(old, ops::without_axis(old.shape(), 0)), x}, 2);
    }
    qkv.push_back(x);
  }
  Values results = {
      masked_attention(c, qkv, past ? past.size(3) : 0, c.optional(3), c.optional(5))};
  if (c.node.outputs.size() > 1 && !c.node.outputs[1].empty())
    results.push_back(build::concat({ops::unsqueeze(qkv[1], 0), ops::unsqueeze(qkv[2], 0)}, 0));
  return results;
}

Values multi_head_attention(C c) {
  refuse_inputs(c, 8, {"past_sequence_length", "cache_indirection"});
  if (c[0].rank() == 5 || c[1].rank() == 5)
    throw CompileError("a packed query or key is not supported");
  Values qkv;
  for (size_t i = 0; i < 3; ++i) {
    // Keys and values that come in heads are from a cache, and have their bias already.
    Value x = c[i];
    if (i == 0 || x.rank() != 4) {
      const ops::Range part{static_cast<int64_t>(i) * c[0].size(-1), x.size(-1)};
      if (c.optional(3)) x = x + ops::slice(ops::at_least_vector(c[3]), 0, part);
      x = split_heads(x, c.integer("num_heads"));
    }
    qkv.push_back(i > 0 && c.optional(6) ? build::concat({c[5 + i], x}, 2) : x);
  }
  const Size past = c.optional(6) ? c[6].size(2) : 0;
  return {masked_attention(c, qkv, past, c.optional(4), c.optional(5)), qkv[1], qkv[2]};
}

/// Rotates by the rows of the tables at `positions`, which are [batch, position].
Value rotate(Value x, Value positions, Value cos, Value sin, bool interleaved) {
  const auto rows = [&](Value table) {
    return ops::unsqueeze(ops::take(table, positions, 0, Negative::Refused), -3);
  };
  return ops::rotate_pairs(x, rows(cos), rows(sin), interleaved);
}

/// `count` positions from each of `starts`.
Value counting_from(Value starts, Size count) {
  return ops::along_axis(convert(starts, I64), 0, 2) + ops::positions(starts.graph(), {count}, 0);
}

Value rotary_embedding(C c) {
  refuse_flags(c, {"is_packed_batching"});
  if (c.real("scale", 1) != 1) throw CompileError("the attribute scale is not supported");
  const bool is_flat = c[0].rank() == 3;
  const int64_t given_heads = c.integer("num_heads", 0);
  const int64_t given_width = c.integer("rotary_embedding_dim", 0);
  const Size width = 2 * c[2].size(-1);
  const Size heads = given_heads != 0 ? given_heads : floor_div(c[0].size(-1), max(width, 1));
  const Value x = is_flat ? split_heads(c[0], heads) : c[0];
  c.graph.require(eq(width, given_width != 0 ? given_width : x.size(-1)), "the cosines ",
                  c[2].shape(), " do not suit the input ", c[0].shape());
  const Value positions =
      c[1].rank() < 2 ? counting_from(build::reshape(c[1], {}), x.size(2)) : c[1];
  const Value result = rotate(x, positions, c[2], c[3], c.integer("interleaved", 0) != 0);
  return is_flat ? ops::merge_heads(result) : result;
}

/// A cache of `length` positions: each row's `kept` old ones, then the new ones, and then zeros.
Value append_to_cache(Value old, Value fresh, Value kept, Size length) {
  Graph& graph = fresh.graph();
  const Shape rows = {fresh.size(0), length};
  const Value offset = ops::positions(graph, rows, 1) - ops::along_axis(kept, 0, 2);
  const Value moved =
      ops::swap_axes(build::gather(fresh, {ops::positions(graph, rows, 0), offset}, {0, 2}), 1, 2);
  const auto before = [&](Size limit) {
    return build::reshape(less(offset, ops::scalar(graph, I64, limit)), {rows[0], 1, length, 1});
  };
  const Value zero = ops::like(fresh, 0), result = ops::where(before(fresh.size(2)), moved, zero);
  if (!old) return result;
  old = build::pad(old, zero, Sizes(4), {0, 0, length - old.size(2), 0});
  return ops::where(before(0), ops::broadcast_to(old, result.shape()), result);
}

Values group_query_attention(C c) {
  refuse_inputs(c, 12, {"k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"});
  refuse_flags(c, {"kv_cache_bit_width", "sliding_window_cache", "qk_output"});
  for (const std::string_view name : {"k_quant_type", "v_quant_type"}) c.choice(name, {"NONE"});
  if (c.integer("causal", 1) == 0) throw CompileError("the attribute causal must be 1");
  const int64_t heads = c.integer("num_heads"), shared = c.integer("kv_num_heads");
  Value q, k, v;
  if (c.optional(1)) {
    q = split_heads(c[0], heads);
    k = split_heads(c[1], shared);
    v = split_heads(c[2], shared);
  } else {
    const Value all = split_heads(c[0], heads + 2 * Size(shared));
    q = ops::slice(all, 1, {0, heads});
    k = ops::slice(all, 1, {heads, shared});
    v = ops::slice(all, 1, {Size(heads) + shared, shared});
  }
  const Size count = q.size(2), total = ops::size_from(c[6], "total_sequence_length");
  const Size capacity = c.optional(3) ? c[3].size(2) : 0, length = max(total, capacity);
  c.graph.require(both(eq(k.size(2), count), ge(total, count)), "the query ", q.shape(),
                  " and key ", k.shape(), " do not suit a total_sequence_length of ", total);
  // Only a first prompt may be padded, and it starts every row afresh.
  const Value is_first = ops::scalar(c.graph, Bool, eq(total, count));
  const Value lengths = build::reshape(convert(c[5], I64), {q.size(0)}) + 1;
  const Value kept = ops::where(is_first, number(c, 0), lengths - number(c, count));
  const Value is_wrong = less(kept, number(c, 0)) | less(number(c, capacity), kept) |
                         less(lengths, number(c, 1)) | less(number(c, length), lengths);
  c.graph.require(eq(ops::size_from(build::reduce(is_wrong, Op::Or, {0}), "bad_length"), 0),
                  "seqlens_k does not suit ", count, " new positions and a past of ", capacity);
  if (c.integer("do_rotary", 0) != 0) {
    Value positions = counting_from(kept, count);
    if (c.optional(9)) {
      // A first prompt counts on from the first of the given positions.
      const Value start = ops::slice(build::reshape(c[9], {c[9].count()}), 0, {0, 1});
      positions = ops::where(is_first, counting_from(start, count), c[9]);
    }
    for (Value* x : {&q, &k})
      *x = rotate(*x, positions, c[7], c[8], c.integer("rotary_interleaved", 0) != 0);
  }
  k = append_to_cache(c.optional(3), k, kept, length);
  v = append_to_cache(c.optional(3) ? c[4] : Value(), v, kept, length);

  const int64_t window = c.integer("local_window_size", -1);
  if (window == 0) throw CompileError("the attribute local_window_size must not be 0");
  ops::Scoring scoring{.visible = ops::keys_in_reach(count, length, per_batch(kept),
                                                     {window > 0 ? window - 1 : -1, 0}) &
                                  less(ops::positions(c.graph, {length}, 0), per_batch(lengths)),
                       .scale = scale_of(c),
                       .cap = c.real("softcap", 0),
                       .sink = c.optional(11)};
  if (c.optional(10)) {
    scoring.bias =
        build::pad(c[10], ops::like(c[10], 0), Sizes(4), {0, 0, 0, length - c[10].size(-1)});
  }
  if (!scoring.sink && c.integer("smooth_softmax", 0) == 1) scoring.sink = ops::like(q, 0);
  return {ops::merge_heads(ops::attend(q, k, v, scoring)), k, v};
}

constexpr double kEpsilon = 1e-12;

Values skip_layer_norm(C c) {
  const Value sum = plus(c[0] + c[1], c.optional(4));
  const double epsilon = c.real("epsilon", kEpsilon);
  return {ops::layer_norm(sum, c.axis(-1), c[2], c.optional(3), epsilon), {}, {}, sum};
}

Values skip_rms_norm(C c) {
  const Value sum = plus(c[0] + c[1], c.optional(3));
  return {ops::rms_norm(sum, c.axis(-1), c[2], c.real("epsilon", kEpsilon)), {}, {}, sum};
}

Value rms_norm(C c) {
  return ops::rms_norm(convert(c[0], c[1].dtype()), c.axis(-1), c[1], c.real("epsilon", 1e-5));
}

Values embed_layer_norm(C c) {
  const auto rows = [&](size_t table, Value indices) {
    return ops::take(c[table], indices, 0, Negative::Refused);
  };
  if (c[0].rank() != 2) throw CompileError("input_ids has rank {}, not 2", c[0].rank());
  Value sum =
      rows(2, c[0]) + rows(3, c.optional(8) ? c[8] : ops::positions(c.graph, {c[0].size(1)}, 0));
  if (c.optional(1)) sum = sum + rows(4, c[1]);
  const Value mask = c.optional(7) ? ops::equal(c[7], ops::like(c[7], 1))
                                   : ops::broadcast_to(ops::scalar(c.graph, Bool, 0), c[0].shape());
  return {ops::layer_norm(sum, 2, c[5], c[6], c.real("epsilon", kEpsilon)),
          ops::sum(convert(mask, I32), {{1}}), sum};
}

Value fused_matmul(C c) {
  const auto side = [&](Value x, std::string_view batch_flag, std::string_view flag) {
    if (c.integer(batch_flag, 0) != 0) x = ops::move_axis(x, 0, -2);
    return c.integer(flag, 0) != 0 && x.rank() > 1 ? ops::swap_axes(x, -1, -2) : x;
  };
  return ops::matmul(side(c[0], "transBatchA", "transA"), side(c[1], "transBatchB", "transB")) *
         c.real("alpha", 1);
}

}  // namespace

Table microsoft_operators() {
  return {
      {"SimplifiedLayerNormalization", rms_norm},
      {"com.microsoft.Attention", attention},
      {"com.microsoft.BiasGelu", [](C c) { return ops::gelu(c[0] + c[1], false); }},
      {"com.microsoft.EmbedLayerNormalization", embed_layer_norm},
      {"com.microsoft.FastGelu", [](C c) { return ops::gelu(plus(c[0], c.optional(1)), true); }},
      {"com.microsoft.FusedMatMul", fused_matmul},
      {"com.microsoft.Gelu", [](C c) { return ops::gelu(c[0], false); }},
      {"com.microsoft.GroupQueryAttention", group_query_attention},
      {"com.microsoft.MultiHeadAttention", multi_head_attention},
      {"com.microsoft.QuickGelu",
       [](C c) { return c[0] * ops::sigmoid(c[0] * c.real("alpha", 1.702)); }},
      {"com.microsoft.RotaryEmbedding", rotary_embedding},
      {"com.microsoft.SkipLayerNormalization", skip_layer_norm},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_rms_norm},
  };
}

}  // namespace supple::onnx

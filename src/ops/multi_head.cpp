#include "ops/multi_head.h"

#include "graph/regions.h"
#include "ops/linear.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

using build::convert;

void require_rank(Value x, int rank) {
  if (x.rank() != rank || !is_float(x.dtype()))
    throw CompileError("needs floats of rank {}, but has {}", rank,
                       type_text(x.dtype(), x.shape()));
}

Value whole_bias(const Scoring& scoring, Value like_this) {
  const Value bias = scoring.bias ? convert(scoring.bias, like_this.dtype()) : Value();
  if (!scoring.visible) return bias;
  return where(scoring.visible, bias ? bias : like(like_this, 0), lowest_like(like_this));
}

Value wide(Value x) { return convert(x, compute_type(x.dtype())); }

}  // namespace

Value split_heads(Value x, Size heads) {
  require_rank(x, 3);
  const Size features = floor_div(x.size(2), max(heads, 1));
  x.graph().require(both(gt(heads, 0), eq(features * heads, x.size(2))), "cannot split ", x.shape(),
                    " into ", heads, " heads");
  return swap_axes(build::reshape(x, {x.size(0), x.size(1), heads, features}), 1, 2);
}

Value merge_heads(Value x) {
  x = swap_axes(x, 1, 2);
  return build::reshape(x, merge_axes(x.shape(), 2, 4));
}

Value share_heads(Value x, Size heads) {
  require_rank(x, 4);
  x.graph().require(both(gt(x.size(1), 0), eq(mod(heads, max(x.size(1), 1)), 0)), "cannot share ",
                    x.size(1), " heads among ", heads);
  return repeat_each(x, 1, floor_div(heads, x.size(1)));
}

Value rotate_pairs(Value x, Value cos, Value sin, bool interleaved) {
  require_rank(x, 4);
  const Size pairs = cos.size(-1);
  x.graph().require(both(le(2 * pairs, x.size(3)), eq(sin.size(-1), pairs)), "the cosines ",
                    cos.shape(), " and sines ", sin.shape(), " do not suit the heads ", x.shape());
  return widened(x, [&](Value all) {
    const int64_t step = interleaved ? 2 : 1;
    const Value a = slice(all, 3, {0, pairs, step});
    const Value b = slice(all, 3, {interleaved ? 1 : pairs, pairs, step});
    const auto fitted = [&](Value y) { return broadcast_to(convert(y, all.dtype()), a.shape()); };
    const Value c = fitted(cos), s = fitted(sin);
    const int axis = interleaved ? 4 : 3;
    const Value turned =
        build::concat({unsqueeze(c * a - s * b, axis), unsqueeze(s * a + c * b, axis)}, axis);
    return build::concat({build::reshape(turned, merge_axes(turned.shape(), 3, 5)),
                          slice(all, 3, {2 * pairs, x.size(3) - 2 * pairs})},
                         3);
  });
}

Value keys_in_reach(Size queries, Size keys, Value offset, Reach reach) {
  Graph& graph = offset.graph();
  const Value ahead =
      build::iota(graph, {queries, keys}, build::axis_variable(1) - build::axis_variable(0)) -
      offset;
  const auto within = [&](Value distance, int64_t limit) {
    return limit < 0 ? Value() : apply(Op::LessEqual, {distance, scalar(graph, DType::I64, limit)});
  };
  const Value back = within(-ahead, reach.before), forward = within(ahead, reach.after);
  return back && forward ? back & forward : back ? back : forward;
}

Scores attention_scores(Value q, Value k, const Scoring& scoring) {
  require_rank(q, 4);
  const Value products = matmul(wide(q), swap_axes(wide(share_heads(k, q.size(1))), 2, 3));
  Scores scores;
  scores.scaled = scoring.scale
                      ? products * *scoring.scale
                      : products / apply(Op::Sqrt, scalar(q.graph(), products.dtype(), q.size(3)));
  scores.capped =
      scoring.cap > 0 ? apply(Op::Tanh, scores.scaled / scoring.cap) * scoring.cap : scores.scaled;
  const Value bias = whole_bias(scoring, products);
  scores.biased = bias ? scores.capped + broadcast_to(bias, products.shape()) : scores.capped;
  Value all = scores.biased;
  if (scoring.sink) {
    const Value sink = along_axis(convert(scoring.sink, all.dtype()), 1, 4);
    all = build::concat({all, broadcast_to(sink, {all.size(0), all.size(1), all.size(2), 1})}, 3);
  }
  const Value sees_nothing = equal(reduce(all, Op::Max, {{3}, true}), lowest_like(all));
  scores.weights = where(sees_nothing, like(all, 0), slice(softmax(all, 3), 3, {0, k.size(2)}));
  return scores;
}

Value attend(Value q, Value k, Value v, const Scoring& scoring) {
  require_rank(q, 4);
  v = convert(share_heads(v, q.size(1)), compute_type(q.dtype()));
  return widened(q, [&](Value queries) {
    if (scoring.cap > 0 || scoring.sink) return matmul(attention_scores(q, k, scoring).weights, v);
    return attention(queries, wide(share_heads(k, q.size(1))), v,
                     {.mask = whole_bias(scoring, queries),
                      .scale = scoring.scale ? like(queries, *scoring.scale) : Value()});
  });
}

LinearAttention linear_attention(Value q, Value k, Value v, Value state, Value decay, Value rate,
                                 bool keeps_states) {
  Graph& graph = q.graph();
  const Size steps = q.size(2);
  const Shape shape = {q.size(0), k.size(1), q.size(3), v.size(3)};
  const auto require_shape = [&](Value x, const Shape& wanted, std::string_view what) {
    require_rank(x, 4);
    for (int axis = 0; axis < 4; ++axis) {
      graph.require(eq(x.size(axis), wanted[axis]), "the ", std::string(what), " has the shape ",
                    x.shape(), ", not ", wanted);
    }
  };
  require_shape(k, {shape[0], shape[1], steps, shape[2]}, "key");
  require_shape(v, {shape[0], shape[1], steps, shape[3]}, "value");
  if (state) require_shape(state, shape, "state");
  const DType dtype = compute_type(q.dtype());
  if (decay) decay = broadcast_to(apply(Op::Exp, convert(decay, dtype)), k.shape());
  if (rate) rate = broadcast_to(rate, v.shape());
  const Value first = state ? convert(state, dtype) : broadcast_to(scalar(graph, dtype, 0), shape);
  share_heads(first, q.size(1));  // The loop's body inherits what this requires.
  if (graph.proves(eq(steps, 0))) {
    return {broadcast_to(like(first, 0), {shape[0], q.size(1), 0, shape[3]}), first,
            broadcast_to(like(first, 0), with_axis(shape, 1, 0))};
  }

  build::Loop loop(graph, steps);
  Value memory = loop.carry(first);
  loop.body().require(lt(loop.counter(), steps), "the step is in range");
  const auto row = [&](Value x) {
    return convert(slice(loop.body().import(x), 2, {loop.counter(), 1}), dtype);
  };
  const auto column = [&](Value x) { return swap_axes(row(x), 2, 3); };
  if (decay) memory = memory * column(decay);
  const Value news = rate ? row(rate) * (row(v) - sum(memory * column(k), {{2}, true})) : row(v);
  memory = memory + column(k) * news;
  Values stacked = {sum(share_heads(memory, q.size(1)) * column(q), {{2}})};
  if (keeps_states) stacked.push_back(memory);
  const Values results = loop.finish({memory}, stacked);
  return {move_axis(results[1], 0, 2), results[0],
          keeps_states ? swap_axes(results[2], 0, 1) : Value()};
}

}  // namespace supple::ops

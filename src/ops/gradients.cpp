#include "ops/gradients.h"

#include "ops/convolution.h"
#include "ops/scatter.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

Value filled(Value x, double number, const Shape& shape) {
  return broadcast_to(like(x, number), shape);
}

Value wide(Value x) { return build::convert(x, compute_type(x.dtype())); }

Size span_of(Size window, Size dilation) { return (window - 1) * dilation + 1; }

/// [channel, window..., batch, position...]: what each tap of the weights met at each position.
Value patches(Value x, const Sizes& window, const Sizes& positions, const build::Sliding& sliding) {
  const int rank = static_cast<int>(window.size());
  Sizes before(2), after(2);
  for (int i = 0; i < rank; ++i) {
    const Size needed =
        (positions[i] - 1) * sliding.strides[i] + span_of(window[i], sliding.dilations[i]);
    before.push_back(sliding.before[i]);
    after.push_back(needed - sliding.before[i] - x.size(2 + i));
  }
  Shape grid = window;
  grid.insert(grid.end(), positions.begin(), positions.end());
  Values indices;
  Axes axes;
  for (int i = 0; i < rank; ++i) {
    indices.push_back(build::iota(x.graph(), grid,
                                  build::axis_variable(i) * sliding.dilations[i] +
                                      build::axis_variable(rank + i) * sliding.strides[i]));
    axes.push_back(2 + i);
  }
  const Value met = build::gather(build::pad(x, like(x, 0), before, after), indices, axes);
  return move_axis(move_axis(met, -1, 0), -1, rank + 1);
}

Value scale_of(Value q, const AttentionOptions& options) {
  if (options.scale) return options.scale;
  return scalar(q.graph(), q.dtype(), Real::of(q.size(-1)).combine(SizeOp::RealPow, Real(-0.5)));
}

/// Keys or values, with a head for each of the query's.
Value for_each_head(Value shared, Value q) {
  q.graph().require(gt(shared.size(-3), 0), "attention needs at least one head");
  return repeat_each(wide(shared), shared.rank() - 3, floor_div(q.size(-3), shared.size(-3)));
}

Value sum_shared_heads(Value grad, Value shared) {
  const int axis = shared.rank() - 2;
  const Shape grouped = with_axis(shared.shape(), axis, floor_div(grad.size(-3), shared.size(-3)));
  return build::convert(sum(build::reshape(grad, grouped), {{axis}}), shared.dtype());
}

Value attention_scores(Value q, Value k, const AttentionOptions& options) {
  q = wide(q);
  Value scores = matmul(q, swap_axes(for_each_head(k, q), -1, -2)) * scale_of(q, options);
  if (options.mask) scores = scores + build::convert(options.mask, q.dtype());
  if (!options.causal) return scores;
  const Value visible = build::iota(q.graph(), {q.size(-2), k.size(-2)},
                                    le(build::axis_variable(1), build::axis_variable(0)));
  return where(build::convert(visible, DType::Bool), scores, lowest_like(scores));
}

}  // namespace

Value convolution_input_gradient(Value grad, const Shape& input, Value weights,
                                 build::Sliding sliding, int64_t groups) {
  // A stride may leave the input's last elements unread, so what to crop follows from its size.
  for (int axis = 2; axis < grad.rank(); ++axis) {
    const Size reached = (grad.size(axis) - 1) * sliding.strides.at(axis - 2) +
                         span_of(weights.size(axis), sliding.dilations.at(axis - 2));
    sliding.after.at(axis - 2) = reached - sliding.before.at(axis - 2) - input.at(axis);
  }
  return transposed_convolution(grad, weights, {}, sliding, groups);
}

Value transposed_convolution_input_gradient(Value grad, const Shape& input, Value weights,
                                            const build::Sliding& sliding, int64_t groups) {
  // Output padding can make room for positions that the input never had.
  const Value result = convolution(grad, weights, {}, sliding, groups);
  return build::slice(result, Sizes(input.size()), Sizes(input.size(), 1), input);
}

Value convolution_weight_gradient(Value grad, Value x, const Shape& weights,
                                  const build::Sliding& sliding, int64_t groups) {
  const int rank = x.rank();
  if (rank < 3 || grad.rank() != rank || std::ssize(weights) != rank || groups <= 0) {
    throw CompileError("cannot convolve {} with {} in {} groups", to_string(x.shape()),
                       to_string(weights), groups);
  }
  const Sizes window = part_of(weights, 2, rank), positions = part_of(grad.shape(), 2, rank);
  const Size samples = grad.size(0) * product(positions), outputs = floor_div(weights[0], groups);
  return widened(grad, [&](Value g) {
    const Value met = patches(wide(x), window, positions, sliding);
    if (outputs == 1 && weights[1] == 1) {
      // Depthwise: a product with one column would leave all lanes but one idle.
      Over over;
      Shape shape = swap_axes(g, 0, 1).shape();
      for (int axis = rank - 1; axis < met.rank(); ++axis) over.axes.push_back(axis);
      shape.insert(shape.begin() + 1, window.size(), 1);
      return build::reshape(sum(met * build::reshape(swap_axes(g, 0, 1), shape), over), weights);
    }
    const Value rows = build::reshape(met, {groups, weights[1] * product(window), samples});
    const Value columns = build::reshape(move_axis(g, 1, -1), {samples, groups, outputs});
    return build::reshape(swap_axes(matmul(rows, swap_axes(columns, 0, 1)), 1, 2), weights);
  });
}

Value max_pool_gradient(Value grad, const Shape& input, Value positions, int rank) {
  const int first = grad.rank() - rank;
  const auto flat = [&](const Shape& shape) { return merge_axes(shape, first, first + rank); };
  return widened(grad, [&](Value g) {
    const Value totals =
        put_along(filled(g, 0, flat(input)), build::reshape(positions, flat(g.shape())), first,
                  build::reshape(g, flat(g.shape())), Op::Add, Negative::Refused);
    return build::reshape(totals, input);
  });
}

Value average_pool_gradient(Value grad, const Shape& input, const Pooling& pooling,
                            bool count_padding, int64_t divisor) {
  const int rank = grad.rank(), first = rank - static_cast<int>(pooling.window.size());
  return widened(grad, [&](Value g) {
    // Pooling ones tells what share of its window each element was.
    const Value ones = filled(g, 1, part_of(input, first, rank));
    g = g * (average_pool(ones, pooling, count_padding, divisor) /
             average_pool(ones, pooling, count_padding, 1));
    Sizes window(first, 1), before(first), after(first);
    for (int axis = first; axis < rank; ++axis) {
      g = spread(g, axis, pooling.sliding.strides[axis - first]);
      window.push_back(pooling.window[axis - first]);
      before.push_back(window.back() - 1 - pooling.sliding.before[axis - first]);
      after.push_back(input[axis] + window.back() - 1 - before.back() - g.size(axis));
    }
    return build::window(build::pad(g, like(g, 0), before, after), Op::Add, window, Sizes(rank, 1),
                         Sizes(rank, 1));
  });
}

Value adaptive_average_pool_gradient(Value grad, const Shape& input, int rank) {
  Graph& graph = grad.graph();
  return widened(grad, [&](Value g) {
    for (int axis = g.rank() - rank; axis < g.rank(); ++axis) {
      const Size cells = g.size(axis), extent = input[axis];
      graph.require(gt(cells, 0), "cannot pool to the size ", cells);
      const Size cell = build::axis_variable(0), position = build::axis_variable(1);
      const Size start = floor_div(cell * extent, cells),
                 end = ceil_div((cell + 1) * extent, cells);
      const Value counts = build::convert(build::iota(graph, {cells, 1}, end - start), g.dtype());
      const Value inside = build::convert(
          build::iota(graph, {cells, extent}, both(le(start, position), lt(position, end))),
          DType::Bool);
      const Value shares = unsqueeze(move_axis(g, axis, -1), -1) / counts;
      g = move_axis(sum(where(inside, shares, like(g, 0)), {{g.rank() - 1}}), -1, axis);
    }
    return g;
  });
}

Value padding_gradient(Value grad, int axis, Size before, Size after, Border border) {
  Shape input = grad.shape();
  input[axis] = input[axis] - before - after;
  const Value sources =
      pad_from_self(positions(grad.graph(), {input[axis]}, 0), 0, before, after, border);
  return widened(grad,
                 [&](Value g) { return put(filled(g, 0, input), {sources}, {axis}, g, Op::Add); });
}

Value standardization_gradient(Value grad, Value standard, Value inverse_deviation,
                               const Axes& axes) {
  const Over over{axes, true};
  return (grad - mean(grad, over) - standard * mean(grad * standard, over)) * inverse_deviation;
}

Value softmax_gradient(Value grad, Value result, int axis) {
  const Value y = wide(result);
  return widened(grad, [&](Value g) { return y * (g - sum(g * y, over(g, {axis}, true))); });
}

Value log_softmax_gradient(Value grad, Value result, int axis) {
  const Value y = apply(Op::Exp, wide(result));
  return widened(grad, [&](Value g) { return g - y * sum(g, over(g, {axis}, true)); });
}

Value attention_normalizers(Value q, Value k, const AttentionOptions& options) {
  const Value totals = log_sum_exp(attention_scores(q, k, options), {{q.rank() - 1}});
  return where(equal(totals, lowest_like(totals)), like(totals, 0), totals);
}

AttentionGradients attention_gradients(Value grad, Value q, Value k, Value v, Value result,
                                       Value normalizers, const AttentionOptions& options) {
  grad = wide(grad);
  const Value weights =
      apply(Op::Exp, attention_scores(q, k, options) - unsqueeze(normalizers, -1));
  // The softmax needs the weighted mean of its gradient, which is also a product with the result.
  const Value centre = sum(grad * wide(result), {{grad.rank() - 1}, true});
  const Value of_scores = weights *
                          (matmul(grad, swap_axes(for_each_head(v, q), -1, -2)) - centre) *
                          scale_of(wide(q), options);
  return {build::convert(matmul(of_scores, for_each_head(k, q)), q.dtype()),
          sum_shared_heads(matmul(swap_axes(of_scores, -1, -2), wide(q)), k),
          sum_shared_heads(matmul(swap_axes(weights, -1, -2), grad), v)};
}

Value embedding_gradient(Value grad, Value indices, Size rows, Size padding,
                         bool scale_by_frequency) {
  indices = build::convert(indices, DType::I64);
  return widened(grad, [&](Value g) {
    const auto totals = [&](Value updates) {
      return put(filled(g, 0, {rows, updates.size(-1)}), {indices}, {0}, updates, Op::Add,
                 Negative::Refused);
    };
    const Value is_padding = equal(unsqueeze(indices, -1), scalar(g.graph(), DType::I64, padding));
    const Value sums = totals(where(is_padding, like(g, 0), g));
    return scale_by_frequency ? sums / maximum(totals(filled(g, 1, {1})), like(g, 1)) : sums;
  });
}

}  // namespace supple::ops

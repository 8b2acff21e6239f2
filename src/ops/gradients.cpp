#include "ops/gradients.h"

#include "graph/index_map.h"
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

/// A convolution's input and the gradient of its result, from which the weights' gradient follows.
class WeightGradient {
 public:
  WeightGradient(Value grad, Value x, const Shape& weights, const build::Sliding& sliding,
                 int64_t groups)
      : grad_(grad),
        x_(x),
        weights_(weights),
        window_(part_of(weights, 2, weights.size())),
        positions_(part_of(grad.shape(), 2, weights.size())),
        sliding_(sliding),
        groups_(groups),
        samples_(grad.size(0) * product(positions_)),
        outputs_(floor_div(weights[0], groups)) {}

  Value compute() const {
    // Each tap of the window costs a kernel, and a product needs channels to fill its lanes.
    constexpr int64_t kMostTaps = 49, kLeastChannels = 8;
    const Size taps = product(window_), channels = weights_[1];
    if (!taps.is_constant() || taps.value() > kMostTaps) return from_patches();
    if (is_depthwise() && sliding_.strides.back() == 1) return depthwise();
    return channels.bounds().low >= kLeastChannels ? from_taps() : from_patches();
  }

 private:
  int rank() const { return static_cast<int>(window_.size()); }
  /// A product with one column would leave all lanes but one idle.
  bool is_depthwise() const { return outputs_ == 1 && weights_[1] == 1; }

  /// `x`, whose spatial axes start at `first`, cut or padded to what the windows cover.
  Value padded(Value x, int first) const {
    Sizes before(x.rank()), after(x.rank());
    for (int i = 0; i < rank(); ++i) {
      const Size covered =
          (positions_[i] - 1) * sliding_.strides[i] + span_of(window_[i], sliding_.dilations[i]);
      before[first + i] = sliding_.before[i];
      after[first + i] = covered - sliding_.before[i] - x.size(first + i);
    }
    return build::pad(x, like(x, 0), before, after);
  }

  /// Joins what `function` makes of the elements that each tap met.
  Value for_each_tap(Value x, int first, const std::function<Value(Value)>& function) const {
    x = padded(x, first);
    Values parts(product(window_).value());
    for (int64_t tap = 0; tap < std::ssize(parts); ++tap) {
      const Index offset = delinearize(tap, window_);
      Value met = x;
      for (int i = 0; i < rank(); ++i) {
        met =
            slice(met, first + i,
                  {offset[i] * sliding_.dilations[i], positions_[i], sliding_.strides[i].value()});
      }
      parts[tap] = build::reshape(function(met), {1, weights_[0] * weights_[1]});
    }
    return build::reshape(swap_axes(build::concat(parts, 0), 0, 1), weights_);
  }

  Value depthwise() const {
    const Over others{all_but_channels(x_.rank())};
    return for_each_tap(x_, 2, [&](Value met) { return sum(met * grad_, others); });
  }

  Value from_taps() const {
    const Value rows = build::reshape(swap_axes(grad_, 0, 1), {groups_, outputs_, samples_});
    return for_each_tap(move_axis(x_, 1, -1), 1, [&](Value met) {
      return matmul(rows, swap_axes(build::reshape(met, {samples_, groups_, weights_[1]}), 0, 1));
    });
  }

  /// All taps at once, from a gather of [channel, window..., batch, position...].
  Value from_patches() const {
    Shape grid = window_;
    grid.insert(grid.end(), positions_.begin(), positions_.end());
    Values indices(rank());
    Axes axes(rank());
    for (int i = 0; i < rank(); ++i) {
      indices[i] = build::iota(x_.graph(), grid,
                               build::axis_variable(i) * sliding_.dilations[i] +
                                   build::axis_variable(rank() + i) * sliding_.strides[i]);
      axes[i] = 2 + i;
    }
    const Value met = build::gather(padded(x_, 2), indices, axes);
    const Value patches = move_axis(move_axis(met, -1, 0), -1, rank() + 1);
    if (is_depthwise()) {
      Value grad = swap_axes(grad_, 0, 1);
      Over samples{{rank() + 1}};
      for (int i = 0; i < rank(); ++i) {
        grad = unsqueeze(grad, 1);
        samples.axes.push_back(rank() + 2 + i);
      }
      return build::reshape(sum(patches * grad, samples), weights_);
    }
    const Value rows = build::reshape(patches, {groups_, weights_[1] * product(window_), samples_});
    const Value columns = build::reshape(move_axis(grad_, 1, -1), {samples_, groups_, outputs_});
    return build::reshape(swap_axes(matmul(rows, swap_axes(columns, 0, 1)), 1, 2), weights_);
  }

  Value grad_, x_;
  Shape weights_;
  Sizes window_, positions_;
  build::Sliding sliding_;
  Size groups_, samples_, outputs_;
};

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

Axes all_but_channels(int rank) {
  Axes axes = build::identity_permutation(rank);
  std::erase(axes, 1);
  return axes;
}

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
  return widened(grad, [&](Value g) {
    return WeightGradient(g, wide(x), weights, sliding, groups).compute();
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

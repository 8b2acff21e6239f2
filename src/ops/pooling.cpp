#include "ops/pooling.h"

#include "graph/index_map.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

int first_pooled_axis(Value x, size_t count) {
  if (count == 0 || count > x.shape().size()) {
    throw CompileError("cannot pool {} dimensions of a tensor of rank {}", count, x.rank());
  }
  return x.rank() - static_cast<int>(count);
}

/// Pads `x` so that every window lies wholly inside it.
Value pad_for(Value x, Value filler, const Pooling& pooling) {
  const int first = first_pooled_axis(x, pooling.window.size());
  Sizes before(first), after(first);
  for (size_t i = 0; i < pooling.window.size(); ++i) {
    x.graph().require(gt(x.shape()[first + i], 0), "cannot pool a tensor of shape ", x.shape());
    before.push_back(pooling.sliding.before.at(i));
    after.push_back(pooling.sliding.after.at(i));
    if (!pooling.ceil_mode) continue;
    // Pad just enough for the last start that is allowed.
    const Size span = (pooling.window[i] - 1) * pooling.sliding.dilations.at(i) + 1;
    after.back() = min(after.back() + pooling.sliding.strides.at(i), span) - 1;
  }
  return build::pad(x, filler, before, after);
}

Value pool(Value x, Op combiner, Value filler, const Pooling& pooling) {
  const auto on_all_axes = [&](Sizes sizes) {
    sizes.insert(sizes.begin(), first_pooled_axis(x, sizes.size()), 1);
    return sizes;
  };
  return build::window(pad_for(x, filler, pooling), combiner, on_all_axes(pooling.window),
                       on_all_axes(pooling.sliding.strides),
                       on_all_axes(pooling.sliding.dilations));
}

/// How many positions of each window, along one axis, lie in [low, high) of the padded input.
Size covered(const Pooling& pooling, int i, Size low, Size high) {
  const Size start = build::axis_variable(i) * pooling.sliding.strides[i],
             dilation = pooling.sliding.dilations[i];
  return min(ceil_div(high - start, dilation), pooling.window[i]) -
         max(ceil_div(low - start, dilation), 0);
}

/// The windows of an adaptive pool, over a grid of cells by steps that is wide enough for each.
struct AdaptiveWindows {
  Shape grid;
  Size start, end;
};

AdaptiveWindows adaptive_windows(Size extent, Size output) {
  const Size cell = build::axis_variable(0);
  return {{output, ceil_div(extent, output) + 1},
          floor_div(cell * extent, output),
          ceil_div((cell + 1) * extent, output)};
}

Value adaptive_sum(Value x, int axis, Size output) {
  Graph& graph = x.graph();
  const Size step = build::axis_variable(1);
  const auto [cells, start, end] = adaptive_windows(x.size(axis), output);
  const Value picked = build::gather(x, {build::iota(graph, cells, start + step)}, {axis});
  Shape shape = cells;
  shape.resize(picked.rank(), 1);
  const Value inside =
      build::convert(build::iota(graph, shape, lt(start + step, end)), DType::Bool);
  const Value total = move_axis(sum(where(inside, picked, like(x, 0)), {{1}}), 0, axis);
  return total / along_axis(build::convert(build::iota(graph, {output}, end - start), x.dtype()),
                            axis, x.rank());
}

}  // namespace

Value max_pool(Value x, const Pooling& pooling) {
  return widened(x, [&](Value y) { return pool(y, Op::Max, lowest_like(y), pooling); });
}

Value max_pool_positions(Value x, const Pooling& pooling) {
  Graph& graph = x.graph();
  const int first = first_pooled_axis(x, pooling.window.size());
  const Shape space = part_of(x.shape(), first, x.rank()), result = max_pool(x, pooling).shape();
  const Value none = scalar(graph, DType::I64, -1);
  const Value values = pad_for(x, lowest_like(x), pooling);
  const Value places =
      pad_for(build::reshape(positions(graph, {product(space)}, 0), space), none, pooling);
  Value largest = lowest_like(x), position = none;
  for (int64_t tap = 0; tap < product(pooling.window).value(); ++tap) {
    const Index offset = delinearize(tap, pooling.window);
    Value value = values, place = places;
    for (int i = 0; i < std::ssize(space); ++i) {
      const Range range{offset[i] * pooling.sliding.dilations[i], result[first + i],
                        pooling.sliding.strides[i].value()};
      value = slice(value, first + i, range);
      place = slice(place, i, range);
    }
    const Value wins = less(largest, value) | is_nan(value) | equal(position, none);
    largest = where(wins, value, largest);
    position = where(wins, place, position);
  }
  return position;
}

Value average_pool(Value x, const Pooling& pooling, bool count_padding, int64_t divisor) {
  return widened(x, [&](Value y) {
    const Value total = pool(y, Op::Add, like(y, 0), pooling);
    if (divisor != 0) return total / static_cast<double>(divisor);
    const int first = first_pooled_axis(y, pooling.window.size());
    Size count = 1;
    for (int i = 0; i < std::ssize(pooling.window); ++i) {
      const Size before = pooling.sliding.before[i], after = pooling.sliding.after[i],
                 end = before + y.size(first + i);
      const bool whole = !pooling.ceil_mode && (count_padding || (before == 0 && after == 0));
      count = count * (whole           ? pooling.window[i]
                       : count_padding ? covered(pooling, i, 0, end + after)
                                       : covered(pooling, i, before, end));
    }
    if (!count.has_index()) return total / scalar(y.graph(), y.dtype(), count);
    const Shape space(total.shape().begin() + first, total.shape().end());
    return total / build::convert(build::iota(y.graph(), space, count), y.dtype());
  });
}

Value adaptive_average_pool(Value x, const Sizes& output) {
  const int first = first_pooled_axis(x, output.size());
  Over whole{{}, true};
  for (int axis = first; axis < x.rank(); ++axis) {
    // Pooling to one element is a mean, which is NaN for no elements.
    if (product(output) != 1)
      x.graph().require(gt(x.size(axis), 0), "cannot pool a tensor of shape ", x.shape());
    if (output[axis - first] == 1) whole.axes.push_back(axis);
  }
  return widened(x, [&](Value y) {
    if (!whole.axes.empty()) y = mean(y, whole);
    for (int axis = first; axis < y.rank(); ++axis) {
      const Size cells = output[axis - first];
      y.graph().require(gt(cells, 0), "cannot pool to the size ", cells);
      if (!y.graph().proves(eq(y.size(axis), cells))) y = adaptive_sum(y, axis, cells);
    }
    return y;
  });
}

std::pair<Value, Value> adaptive_max_pool(Value x, const Sizes& output) {
  Graph& graph = x.graph();
  const int first = first_pooled_axis(x, output.size());
  const Shape space = part_of(x.shape(), first, x.rank());
  Value places =
      broadcast_to(build::reshape(positions(graph, {product(space)}, 0), space), x.shape());
  for (int axis = first; axis < x.rank(); ++axis) {
    const Size cells = output[axis - first];
    graph.require(both(gt(x.size(axis), 0), gt(cells, 0)), "cannot pool a dimension of size ",
                  x.size(axis), " to the size ", cells);
    // A short window repeats its last element, which changes no maximum.
    const auto [grid, start, end] = adaptive_windows(x.size(axis), cells);
    const Value at = build::iota(graph, grid, min(start + build::axis_variable(1), end - 1));
    const auto windows = [&](Value all) {
      return cells == 1 ? unsqueeze(move_axis(all, axis, 0), 0) : build::gather(all, {at}, {axis});
    };
    const Value values = windows(x), offsets = windows(places);
    const Value largest = extreme(values, Op::Max, {{1}, true});
    const Value last_nan = reduce(where(is_nan(values), offsets, like(at, -1)), Op::Max, {{1}});
    const Value first_largest =
        reduce(where(equal(values, largest), offsets, scalar(graph, DType::I64, product(space))),
               Op::Min, {{1}});
    places = move_axis(where(less(last_nan, like(at, 0)), first_largest, last_nan), 0, axis);
    x = move_axis(build::reshape(largest, last_nan.shape()), 0, axis);
  }
  return {x, places};
}

}  // namespace supple::ops

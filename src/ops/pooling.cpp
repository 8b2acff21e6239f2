#include "ops/pooling.h"

#include <limits>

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

Value pool(Value x, Op combiner, Value filler, const Pooling& pooling) {
  const int first = first_pooled_axis(x, pooling.window.size());
  Sizes window(first, 1), strides(first, 1), dilations(first, 1), before(first), after(first);
  for (size_t i = 0; i < pooling.window.size(); ++i) {
    window.push_back(pooling.window[i]);
    strides.push_back(pooling.sliding.strides.at(i));
    dilations.push_back(pooling.sliding.dilations.at(i));
    before.push_back(pooling.sliding.before.at(i));
    after.push_back(pooling.sliding.after.at(i));
    const Size extent = x.shape()[first + i];
    x.graph().require(gt(extent, 0), "cannot pool a tensor of shape ", x.shape());
    if (pooling.ceil_mode) {
      // Pad just enough for the last start that is allowed.
      const Size span = (window.back() - 1) * dilations.back() + 1;
      after.back() = min(after.back() + strides.back(), span) - 1;
    }
  }
  return build::window(build::pad(x, filler, before, after), combiner, window, strides, dilations);
}

/// How many positions of each window, along one axis, lie in [low, high) of the padded input.
Size covered(const Pooling& pooling, int i, Size low, Size high) {
  const Size start = build::axis_variable(i) * pooling.sliding.strides[i],
             dilation = pooling.sliding.dilations[i];
  return min(ceil_div(high - start, dilation), pooling.window[i]) -
         max(ceil_div(low - start, dilation), 0);
}

Value adaptive_sum(Value x, int axis, Size output) {
  Graph& graph = x.graph();
  const Size extent = x.size(axis), cell = build::axis_variable(0), step = build::axis_variable(1);
  const Size start = floor_div(cell * extent, output), end = ceil_div((cell + 1) * extent, output);
  const Shape cells = {output, ceil_div(extent, output) + 1};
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
  const DType dtype = x.dtype();
  const Size lowest = is_signed(dtype) ? INT64_MIN >> (64 - 8 * byte_width(dtype)) : 0;
  return widened(x, [&](Value y) {
    return pool(y, Op::Max,
                is_float(dtype) ? like(y, -std::numeric_limits<double>::infinity())
                                : scalar(y.graph(), dtype, lowest),
                pooling);
  });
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

}  // namespace supple::ops

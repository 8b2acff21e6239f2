#pragma once

#include "ops/elementwise.h"

namespace supple::ops {

/// Fills in the one size of `shape` that may be -1, so that it has `count` elements.
Shape infer_shape(Graph& graph, Shape shape, const Shape& from);
Shape with_axis(Shape shape, int axis, Size size);
Shape without_axis(Shape shape, int axis);
/// Merges the axes in [begin, end) into one.
Shape merge_axes(const Shape& shape, int begin, int end);

Value unsqueeze(Value x, int64_t axis);
/// Many operators take a scalar as a vector of one.
inline Value at_least_vector(Value x) { return x.rank() == 0 ? unsqueeze(x, 0) : x; }
/// The permutation that takes axis `from` to position `to`.
Axes moving_axis(int rank, int64_t from, int64_t to);
Axes swapping_axes(int rank, int64_t a, int64_t b);
inline Value move_axis(Value x, int64_t from, int64_t to) {
  return build::transpose(x, moving_axis(x.rank(), from, to));
}
inline Value swap_axes(Value x, int64_t a, int64_t b) {
  return build::transpose(x, swapping_axes(x.rank(), a, b));
}
/// Reshapes a vector so that it broadcasts along `axis` of a tensor of `rank`.
Value along_axis(Value vector, int axis, int rank);

/// `count` positions: start, start + step, ...
struct Range {
  Size start, count;
  int64_t step = 1;
};
/// The positions of Python's `[start:end:step]`: negative bounds wrap, and all are clamped.
Range slice_range(Graph& graph, Size extent, Size start, Size end, int64_t step);
/// Wraps a negative position, and requires it to be in range.
Size checked_position(Graph& graph, Size position, Size extent, int axis);

Value slice(Value x, int axis, const Range& range);
/// Puts `step` - 1 zeros after each element along `axis`.
Value spread(Value x, int axis, Size step);
/// `x` with `part` in the place of `slice(x, axis, range)`. The step must be positive.
Value replace_slice(Value x, Value part, int axis, const Range& range);
Value flip(Value x, int axis);
Value roll(Value x, int axis, Size shift);
Value tile(Value x, const Sizes& repeats);
/// Repeats each element `count` times along `axis`.
Value repeat_each(Value x, int axis, Size count);
/// Zeroes what lies above (or, if `upper`, below) the given diagonal.
Value triangle(Value x, Size diagonal, bool upper);

}  // namespace supple::ops

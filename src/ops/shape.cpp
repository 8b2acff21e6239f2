#include "ops/shape.h"

namespace supple::ops {
namespace {

Value pad_axis(Value x, int axis, Size before, Size after) {
  Sizes low(x.rank()), high(x.rank());
  low[axis] = before;
  high[axis] = after;
  return build::pad(x, like(x, 0), low, high);
}

}  // namespace

Shape infer_shape(Graph& graph, Shape shape, const Shape& from) {
  shape = graph.simplify(shape);
  const auto unknown = std::ranges::find(shape, Size(-1));
  if (unknown == shape.end()) return shape;
  if (std::ranges::count(shape, Size(-1)) > 1)
    throw CompileError("only one size of {} may be -1", to_string(shape));
  const Shape asked = shape;
  *unknown = 1;
  const Size known = product(shape);
  graph.require(ne(known, 0), "cannot reshape ", from, " to ", asked,
                ", since -1 could be any size");
  *unknown = floor_div(graph.simplify(product(from)), graph.simplify(known));
  graph.require(eq(product(shape), product(from)), "cannot reshape ", from, " to ", asked);
  return graph.simplify(shape);
}

Shape with_axis(Shape shape, int axis, Size size) {
  shape.insert(shape.begin() + axis, size);
  return shape;
}

Shape without_axis(Shape shape, int axis) {
  shape.erase(shape.begin() + axis);
  return shape;
}

Shape merge_axes(const Shape& shape, int begin, int end) {
  if (begin > end) throw CompileError("cannot merge dimensions {} to {}", begin, end - 1);
  Shape result(shape.begin(), shape.begin() + begin);
  result.push_back(product(std::span(shape).subspan(begin, end - begin)));
  result.insert(result.end(), shape.begin() + end, shape.end());
  return result;
}

Value unsqueeze(Value x, int64_t axis) {
  return build::reshape(x, with_axis(x.shape(), normalize_axis(axis, x.rank() + 1), 1));
}

Axes moving_axis(int rank, int64_t from, int64_t to) {
  Axes axes = build::identity_permutation(rank);
  const int moved = normalize_axis(from, rank);
  axes.erase(axes.begin() + moved);
  axes.insert(axes.begin() + normalize_axis(to, rank), moved);
  return axes;
}

Axes swapping_axes(int rank, int64_t a, int64_t b) {
  Axes axes = build::identity_permutation(rank);
  std::swap(axes[normalize_axis(a, rank)], axes[normalize_axis(b, rank)]);
  return axes;
}

Value along_axis(Value vector, int axis, int rank) {
  Shape shape(rank, 1);
  shape[normalize_axis(axis, rank)] = vector.count();
  return build::reshape(vector, shape);
}

Range slice_range(Graph& graph, Size extent, Size start, Size end, int64_t step) {
  if (step == 0 || step == INT64_MIN) throw CompileError("the step of a slice cannot be {}", step);
  extent = graph.simplify(extent);
  const Size low = step > 0 ? 0 : -1, high = extent + low;
  const auto bound = [&](Size position) {
    // No size is this large, so such bounds mean "to the end", and arithmetic on them is avoided.
    constexpr int64_t kEndless = int64_t{1} << 60;
    position = graph.simplify(position);
    if (position.bounds().low >= kEndless) return high;
    if (position.bounds().high <= -kEndless) return low;
    return select(lt(position, 0), max(position + extent, low), min(position, high));
  };
  const Size first = bound(start), distance = step > 0 ? bound(end) - first : first - bound(end);
  return {first, max(ceil_div(distance, std::abs(step)), 0), step};
}

Size checked_position(Graph& graph, Size position, Size extent, int axis) {
  graph.require(both(ge(position, -extent), lt(position, extent)), "index ", position,
                " is out of range for dimension ", Size(axis), " of size ", extent);
  return graph.simplify(select(lt(position, 0), position + extent, position));
}

Value slice(Value x, int axis, const Range& range) {
  Sizes starts(x.rank()), steps(x.rank(), 1), shape = x.shape();
  starts[axis] = range.start;
  steps[axis] = range.step;
  shape[axis] = range.count;
  return build::slice(x, starts, steps, shape);
}

Value spread(Value x, int axis, Size step) {
  if (step == 1) return x;
  const Value padded = pad_axis(unsqueeze(x, axis + 1), axis + 1, 0, step - 1);
  return build::reshape(padded, merge_axes(padded.shape(), axis, axis + 2));
}

Value replace_slice(Value x, Value part, int axis, const Range& range) {
  part = spread(part, axis, range.step);
  const Size length = part.size(axis), offset = build::axis_variable(axis) - range.start;
  const Size inside = both(both(ge(offset, 0), lt(offset, length)), eq(mod(offset, range.step), 0));
  return where(build::convert(build::iota(x.graph(), x.shape(), inside), DType::Bool),
               pad_axis(part, axis, range.start, x.size(axis) - range.start - length), x);
}

Value flip(Value x, int axis) { return slice(x, axis, {x.size(axis) - 1, x.size(axis), -1}); }

Value roll(Value x, int axis, Size shift) {
  const Size extent = x.size(axis), moved = min(mod(shift, max(extent, 1)), extent);
  return build::concat(
      {slice(x, axis, {extent - moved, moved}), slice(x, axis, {0, extent - moved})}, axis);
}

Value tile(Value x, const Sizes& repeats) {
  if (std::ssize(repeats) < x.rank())
    throw CompileError("needs a repeat count for each of {} dimensions", x.rank());
  while (x.rank() < std::ssize(repeats)) x = unsqueeze(x, 0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    const Value copies =
        build::broadcast(unsqueeze(x, axis), with_axis(x.shape(), axis, repeats[axis]));
    x = build::reshape(copies, merge_axes(copies.shape(), axis, axis + 2));
  }
  return x;
}

Value repeat_each(Value x, int axis, Size count) {
  const Value copies =
      build::broadcast(unsqueeze(x, axis + 1), with_axis(x.shape(), axis + 1, count));
  return build::reshape(copies, merge_axes(copies.shape(), axis, axis + 2));
}

Value triangle(Value x, Size diagonal, bool upper) {
  const Size offset = build::axis_variable(1) - build::axis_variable(0);
  const Value kept = build::iota(x.graph(), {x.size(-2), x.size(-1)},
                                 upper ? ge(offset, diagonal) : le(offset, diagonal));
  return where(build::convert(kept, DType::Bool), x, like(x, 0));
}

}  // namespace supple::ops

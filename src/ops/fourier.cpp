#include "ops/fourier.h"

#include <numbers>
#include <numeric>

#include "ops/reduction.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

/// A gather on the leading axes, at positions that are expressions of the position in `shape`.
Value pick(Value x, const Shape& shape, const Sizes& positions) {
  Values indices;
  indices.reserve(positions.size());
  for (const Size position : positions) indices.push_back(build::iota(x.graph(), shape, position));
  return build::gather(x, indices, build::identity_permutation(static_cast<int>(indices.size())));
}

}  // namespace

Value fit_axis(Value x, int axis, Size length, Size before) {
  if (before == 0 && x.graph().proves(le(length, x.size(axis)))) return slice(x, axis, {0, length});
  Sizes low(x.rank()), high(x.rank());
  low[axis] = before;
  high[axis] = length - before - x.size(axis);
  return build::pad(x, like(x, 0), low, high);
}

Value fourier(Value x, int axis, Size length, FourierKind kind, Scaling scaling) {
  Graph& graph = x.graph();
  if (x.dtype() != DType::F32 && x.dtype() != DType::F64)
    throw CompileError("needs float32 or float64, but has {}", info(x.dtype()).long_name);
  graph.require(ge(length, 1), "cannot transform ", length, " points");
  length = graph.simplify(length);
  const int last = x.rank() - (kind == FourierKind::FromReal ? 1 : 2);
  x = fit_axis(x, axis, kind == FourierKind::ToReal ? floor_div(length, 2) + 1 : length);
  x = move_axis(x, axis, last);
  Value y = build::fourier(build::reshape(x, merge_axes(x.shape(), 0, last)), kind, length);
  if (scaling != Scaling::None) {
    const Value points = scalar(graph, DType::F64, length);
    y = y * build::convert(1 / (scaling == Scaling::Root ? apply(Op::Sqrt, points) : points),
                           y.dtype());
  }
  Shape shape = part_of(x.shape(), 0, last);
  shape.insert(shape.end(), y.shape().begin() + 1, y.shape().end());
  return move_axis(build::reshape(y, shape), last, axis);
}

Value frames(Value signal, Size count, Size length, Size hop) {
  // Frames are gathered in the longest runs that they share, since a run is read as whole vectors.
  const int64_t run =
      length.is_constant() && hop.is_constant() ? std::gcd(length.value(), hop.value()) : 1;
  const Size batch = signal.size(0), step = floor_div(hop, run), each = floor_div(length, run);
  const Size total = (count - 1) * step + each;
  const Value runs = build::reshape(fit_axis(signal, 1, total * run), {batch, total, run});
  const Size row = build::axis_variable(0), frame = build::axis_variable(1),
             k = build::axis_variable(2);
  return build::reshape(pick(runs, {batch, count, each}, {row, frame * step + k}),
                        {batch, count, length});
}

Value overlap_add(Value frames, Size hop) {
  // Cut into pieces of one hop, piece j of the signal is the sum of piece k of each frame j - k.
  const Size batch = frames.size(0), count = frames.size(1), length = frames.size(2);
  const Size pieces = ceil_div(length, hop), hops = count + pieces - 1;
  const Value cut = build::reshape(fit_axis(frames, 2, pieces * hop), {batch, count, pieces, hop});
  const Size row = build::axis_variable(0), j = build::axis_variable(1),
             k = build::axis_variable(2);
  const Value terms = pick(fit_axis(cut, 1, hops + pieces - 1, pieces - 1), {batch, hops, pieces},
                           {row, j - k + pieces - 1, k});
  const Value signal = build::reshape(sum(terms, {{2}}), {batch, hops * hop});
  return fit_axis(signal, 1, (count - 1) * hop + length);
}

Value window_points(Graph& graph, Size length, bool is_periodic) {
  graph.require(ge(length, 0), "a window cannot have the length ", length);
  // A window of one point is its peak.
  const Value twice = build::iota(graph, {length}, build::axis_variable(0) * 2 + eq(length, 1));
  return build::convert(twice, DType::F64) /
         scalar(graph, DType::F64, max(is_periodic ? length : length - 1, 1) * 2);
}

Value cosine_window(Value points, const std::vector<double>& weights) {
  Value total = like(points, weights.at(0));
  for (int k = 1; k < std::ssize(weights); ++k)
    total = total + apply(Op::Cos, points * (2 * std::numbers::pi * k)) * weights[k];
  return total;
}

}  // namespace supple::ops

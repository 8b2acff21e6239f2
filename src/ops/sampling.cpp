#include "ops/sampling.h"

#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

/// With this many, a pixel's channels are worth reading as one vector.
constexpr int64_t kManyChannels = 8;

Value number_like(Value x, Size number) { return scalar(x.graph(), x.dtype(), number); }
Value at_most(Value a, Value b) { return apply(Op::LessEqual, {a, b}); }

Value entry(Value x, int axis, Size position) {
  return build::reshape(slice(x, axis, {position, 1}), without_axis(x.shape(), axis));
}

/// Keys' two polynomials: for distances up to 1, and from 1 to 2.
Value near_weight(Value d, double a) { return (d * (a + 2) - (a + 3)) * d * d + 1; }
Value far_weight(Value d, double a) { return ((d * a - 5 * a) * d + 8 * a) * d - 4 * a; }

class Blender {
 public:
  Blender(Value x, const Axes& axes, const std::vector<Taps>& taps)
      : x_(x), axes_(axes), taps_(taps) {
    for (const Taps& along : taps)
      shape_ = broadcast_shapes(x.graph(), shape_, along[0].position.shape());
  }

  /// The sum over the taps of the axes that have no position yet.
  Value sum(const Values& chosen) const {
    if (chosen.size() == axes_.size()) return build::gather(x_, chosen, axes_);
    Value total;
    for (const Tap& tap : taps_[chosen.size()]) {
      Values positions = chosen;
      positions.push_back(broadcast_to(build::convert(tap.position, DType::I64), shape_));
      Value part = sum(positions);
      if (tap.weight) part = part * over_other_axes(tap.weight);
      if (tap.inside) part = where(over_other_axes(tap.inside), part, like(part, 0));
      total = total ? total + part : part;
    }
    return total;
  }

 private:
  Value over_other_axes(Value x) const {
    Shape shape = x.shape();
    shape.resize(shape.size() + x_.rank() - axes_.size(), 1);
    return build::reshape(x, shape);
  }

  Value x_;
  const Axes& axes_;
  const std::vector<Taps>& taps_;
  Shape shape_;
};

/// One axis of an image under `grid_sample`.
struct GridAxis {
  Size extent;
  Outside outside;
  bool align_corners;
  /// PyTorch treats NaN in one way for planes, and in another for volumes.
  bool is_volume;

  Value in_pixels(Value at) const {
    const Value half = number_like(at, align_corners ? extent - 1 : extent) * 0.5;
    return align_corners ? (at + 1) * half : (at + 1) * half - 0.5;
  }

  Value reflected(Value at) const {
    const Value period = number_like(at, 2 * (align_corners ? extent - 1 : extent));
    const Value distance = apply(Op::Abs, align_corners ? at : at + 0.5);
    const Value rest = distance - apply(Op::Trunc, distance / period) * period;
    const Value folded = minimum(rest, period - rest);
    return align_corners ? folded : folded - 0.5;
  }

  Value brought_inside(Value at) const {
    if (outside == Outside::Zeros) return at;
    if (outside == Outside::Reflection) at = reflected(at);
    const Value zero = like(at, 0), last = number_like(at, extent - 1);
    return where(is_nan(at), is_volume ? last : zero, clamp(at, zero, last));
  }

  Taps taps(Value coordinate, Filter filter) const {
    Value at = in_pixels(coordinate);
    if (filter != Filter::Cubic) at = brought_inside(at);
    const Value whole = apply(filter == Filter::Nearest ? Op::Round : Op::Floor, at);
    Taps result =
        filter == Filter::Nearest ? Taps{{whole}} : taps_around(whole, at - whole, filter);
    for (Tap& tap : result) {
      if (filter == Filter::Cubic) tap.position = brought_inside(tap.position);
      const Value below_end = less(tap.position, number_like(at, extent));
      if (outside == Outside::Zeros) {
        tap.inside = at_most(like(at, 0), tap.position) & below_end;
      } else if (filter == Filter::Linear && &tap == &result.back()) {
        tap.inside = below_end;
      }
    }
    return result;
  }
};

/// The samples of each box along one side. They lie on the axes [box, row, column, y, x].
struct BoxSide {
  Taps taps;
  Value count, is_taken;
};

BoxSide box_side(Value boxes, int side, Size extent, const RoiAlignment& options) {
  Graph& graph = boxes.graph();
  const auto edge = [&](int column) {
    const Value scaled = entry(boxes, 1, column) * scalar(graph, boxes.dtype(), options.scale);
    return along_axis(options.half_pixel ? scaled - 0.5 : scaled, 0, 5);
  };
  const auto steps = [&](Size count, int axis) {
    return along_axis(build::convert(positions(graph, {count}, 0), boxes.dtype()), axis, 5);
  };
  const Size cells = side == 0 ? options.height : options.width;
  const Value start = edge(1 - side), length = edge(3 - side) - start, zero = like(boxes, 0);
  const Value cell =
      (options.half_pixel ? length : maximum(length, like(boxes, 1))) / number_like(boxes, cells);

  Size most = options.samples;
  Value count = number_like(boxes, most);
  if (options.samples <= 0) {
    // Every box gets room for the most samples that any box takes.
    count = apply(Op::Ceil, cell);
    const Value usable = where(is_nan(count) | is_infinite(count), zero, count);
    const Value largest = build::reduce(usable, Op::Max, build::identity_permutation(5));
    most = max(size_from(clamp(largest, zero, like(boxes, 0x1p31)), "samples"), 0);
  }
  const Value sample = steps(most, 3 + side);
  const Value at = start + steps(cells, 1 + side) * cell + (sample + 0.5) * cell / count;
  const Value inside =
      less(sample, count) & at_most(like(at, -1), at) & at_most(at, number_like(at, extent));
  const Value clamped = clamp(at, zero, number_like(at, extent - 1));
  const Value whole = apply(Op::Floor, clamped);
  Taps taps = taps_around(whole, clamped - whole, Filter::Linear);
  for (Tap& tap : taps) tap.inside = inside;
  return {taps, count, less(sample, count)};
}

Value largest_term(Value x, Value image, const BoxSide& down, const BoxSide& across) {
  Value largest = lowest_like(x);
  for (const Tap& row : down.taps) {
    for (const Tap& column : across.taps)
      largest = maximum(largest, blend(x, {0, 2, 3}, {{{image}}, {row}, {column}}));
  }
  const Value is_taken = unsqueeze(down.is_taken & across.is_taken, -1);
  largest = reduce(where(is_taken, largest, lowest_like(x)), Op::Max, {{3, 4}});
  const Value any = less(like(x, 0), minimum(down.count, across.count));
  return where(along_axis(any, 0, 4), largest, like(x, 0));
}

}  // namespace

Value cubic_weight(Value distance, double sharpness) {
  return where(less(distance, like(distance, 1)), near_weight(distance, sharpness),
               far_weight(distance, sharpness));
}

Taps taps_around(Value whole, Value fraction, Filter filter, double sharpness) {
  const Value rest = like(fraction, 1) - fraction;
  if (filter == Filter::Linear) return {{whole, rest}, {whole + 1, fraction}};
  if (filter != Filter::Cubic) throw CompileError("this filter needs antialiasing");
  return {{whole - 1, far_weight(fraction + 1, sharpness)},
          {whole, near_weight(fraction, sharpness)},
          {whole + 1, near_weight(rest, sharpness)},
          {whole + 2, far_weight(rest + 1, sharpness)}};
}

Value blend(Value x, const Axes& axes, const std::vector<Taps>& taps) {
  return Blender(x, axes, taps).sum({});
}

Value grid_sample(Value x, Value grid, Filter filter, Outside outside, bool align_corners) {
  Graph& graph = x.graph();
  if (x.rank() < 3 || grid.rank() != x.rank() || !is_float(x.dtype()) || !is_float(grid.dtype())) {
    throw CompileError("needs an image and a grid of floats, of one rank, but has {}{} and {}{}",
                       name(x.dtype()), to_string(x.shape()), name(grid.dtype()),
                       to_string(grid.shape()));
  }
  const int rank = x.rank() - 2;
  graph.require(both(eq(grid.size(0), x.size(0)), eq(grid.size(-1), rank)), "a grid of shape ",
                grid.shape(), " does not fit an image of shape ", x.shape());
  grid = build::convert(grid, compute_type(x.dtype()));
  // Folding stores a constant image in the layout that is chosen here.
  const int channel = x.size(1).bounds().low >= kManyChannels ? rank + 1 : 1;
  const Shape shape = with_axis(without_axis(grid.shape(), rank + 1), channel, x.size(1));
  Values point;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != channel) point.push_back(positions(graph, shape, axis));
  }
  std::vector<Taps> taps = {{{point[0]}}, {{positions(graph, shape, channel)}}};
  for (int i = 0; i < rank; ++i) {
    graph.require(gt(x.size(2 + i), 0), "cannot sample an image of shape ", x.shape());
    // Each channel works out its taps anew, which is faster than storing them. After a broadcast,
    // unlike a gather, they would be stored.
    const Value coordinate = build::gather(entry(grid, rank + 1, rank - 1 - i), point,
                                           build::identity_permutation(rank + 1));
    const GridAxis axis{x.size(2 + i), outside, align_corners, rank > 2};
    taps.push_back(axis.taps(coordinate, filter));
  }
  const Value samples = widened(move_axis(x, 1, channel), [&](Value y) {
    const Value blended = blend(y, moving_axis(x.rank(), channel, 1), taps);
    if (rank != 2 || filter == Filter::Nearest || outside != Outside::Zeros) return blended;
    // In a plane, PyTorch multiplies even the zeros outside by their weights, which may be NaN.
    return blended + (taps[2][0].weight + taps[3][0].weight) * 0;
  });
  return move_axis(samples, channel, 1);
}

Value affine_grid(Value theta, const Shape& space, bool align_corners) {
  Graph& graph = theta.graph();
  const int rank = static_cast<int>(space.size());
  if (theta.rank() != 3 || !is_float(theta.dtype()))
    throw CompileError("theta must be a batch of float matrices");
  graph.require(both(eq(theta.size(1), rank), eq(theta.size(2), rank + 1)), "matrices of shape ",
                theta.shape(), " cannot map the space ", space);
  return widened(theta, [&](Value matrices) {
    Shape each(rank + 2, 1);
    each.front() = matrices.size(0);
    each.back() = rank;
    Value grid = build::reshape(entry(matrices, 2, rank), each);
    for (int i = 0; i < rank; ++i) {
      const Value twice =
          build::iota(graph, {space[i]}, 2 * build::axis_variable(0) + 1 - space[i]);
      const Value at = build::convert(twice, matrices.dtype()) /
                       number_like(matrices, max(space[i] - (align_corners ? 1 : 0), 1));
      grid = grid + along_axis(at, 1 + i, rank + 2) *
                        build::reshape(entry(matrices, 2, rank - 1 - i), each);
    }
    return grid;
  });
}

Value roi_align(Value x, Value boxes, Value images, const RoiAlignment& options) {
  Graph& graph = x.graph();
  if (x.rank() != 4 || !is_float(x.dtype()) || !is_float(boxes.dtype()))
    throw CompileError("needs float boxes, and float images of rank 4");
  graph.require(both(gt(options.height, 0), gt(options.width, 0)), "cannot pool to the size ",
                Shape{options.height, options.width});
  boxes = build::convert(boxes, compute_type(x.dtype()));
  const BoxSide down = box_side(boxes, 0, x.size(2), options),
                across = box_side(boxes, 1, x.size(3), options);
  const Value image = along_axis(checked_indices(images, x.size(0), 0, Negative::Refused), 0, 5);
  const Value pooled = widened(x, [&](Value y) {
    if (options.takes_largest) return largest_term(y, image, down, across);
    const Value total = sum(blend(y, {0, 2, 3}, {{{image}}, down.taps, across.taps}), {{3, 4}});
    const Value count = maximum(down.count * across.count, like(y, 1));
    return total / along_axis(count, 0, 4);
  });
  return move_axis(pooled, -1, 1);
}

Value roi_pool(Value x, Value boxes, Size height, Size width, Real scale) {
  Graph& graph = x.graph();
  if (x.rank() != 4 || boxes.rank() != 2 || !is_float(boxes.dtype()))
    throw CompileError("needs a matrix of float boxes, and images of rank 4");
  graph.require(both(eq(boxes.size(1), 5), both(gt(height, 0), gt(width, 0))),
                "cannot pool boxes of shape ", boxes.shape(), " to the size ",
                Shape{height, width});
  boxes = build::convert(boxes, compute_type(boxes.dtype()));
  const Value zero = like(boxes, 0);
  const auto edge = [&](int column) {
    const Value scaled =
        along_axis(entry(boxes, 1, column) * scalar(graph, boxes.dtype(), scale), 0, 5);
    return apply(Op::Trunc, scaled + sign(scaled) * 0.5);
  };
  const auto steps = [&](Size count, int axis) {
    return along_axis(build::convert(positions(graph, {count}, 0), boxes.dtype()), axis, 5);
  };
  const Value images = build::convert(entry(boxes, 1, 0), DType::I64);
  std::vector<Taps> taps = {
      {{along_axis(checked_indices(images, x.size(0), 0, Negative::Refused), 0, 5)}}};
  for (int side = 0; side < 2; ++side) {
    const Size cells = side == 0 ? height : width;
    const Value start = edge(2 - side), extent = number_like(boxes, x.size(2 + side));
    const Value cell =
        maximum(edge(4 - side) - start + 1, like(boxes, 1)) / number_like(boxes, cells);
    const Value number = steps(cells, 1 + side);
    const Value first = clamp(start + apply(Op::Floor, number * cell), zero, extent),
                end = clamp(start + apply(Op::Ceil, (number + 1) * cell), zero, extent);
    const Value has_pixels = less(first, end);
    const Value longest = build::reduce(where(has_pixels, end - first, zero), Op::Max,
                                        build::identity_permutation(5));
    // A short cell repeats its last pixel, which changes no maximum.
    const Size most = max(size_from(maximum(longest, zero), "cell"), 1);
    taps.push_back({{minimum(first + steps(most, 3 + side), end - 1), {}, has_pixels}});
  }
  return move_axis(reduce(blend(x, {0, 2, 3}, taps), Op::Max, {{3, 4}}), -1, 1);
}

Value deformable_convolution(Value x, Value weights, Value offsets, Value mask,
                             const build::Sliding& sliding, int64_t groups, int64_t offset_groups) {
  Graph& graph = x.graph();
  const int rank = x.rank() - 2;
  if (rank < 1 || weights.rank() != x.rank() || offsets.rank() != x.rank() ||
      !is_float(x.dtype()) || std::min(groups, offset_groups) < 1)
    throw CompileError(
        "needs float images, weights and offsets of one rank, and at least one group");
  const Shape window = part_of(weights.shape(), 2, x.rank()),
              space = part_of(offsets.shape(), 2, x.rank());
  // The samples are [batch, offset group, tap, position, channel in the group].
  const Shape samples = {x.size(0), offset_groups, product(window), product(space)};
  const DType dtype = compute_type(x.dtype());
  offsets = build::reshape(build::convert(offsets, dtype), with_axis(samples, 3, rank));
  Shape both_spaces = window;
  both_spaces.insert(both_spaces.end(), space.begin(), space.end());
  Axes axes = {0, 1};
  std::vector<Taps> taps = {{{positions(graph, samples, 0)}}, {{positions(graph, samples, 1)}}};
  for (int i = 0; i < rank; ++i) {
    const Size extent = x.size(2 + i), reach = (window[i] - 1) * sliding.dilations[i] + 1;
    graph.require(eq(space[i], floor_div(extent + sliding.before[i] + sliding.after[i] - reach,
                                         sliding.strides[i]) +
                                   1),
                  "offsets for the positions ", space, " do not fit an image of shape ", x.shape());
    const Value usual =
        build::iota(graph, both_spaces,
                    build::axis_variable(i) * sliding.dilations[i] +
                        build::axis_variable(rank + i) * sliding.strides[i] - sliding.before[i]);
    const Value at =
        entry(offsets, 3, i) + build::convert(build::reshape(usual, part_of(samples, 2, 4)), dtype);
    const Value whole = apply(Op::Floor, at);
    axes.push_back(3 + i);
    for (Tap& tap : taps.emplace_back(taps_around(whole, at - whole, Filter::Linear)))
      tap.inside = at_most(like(at, 0), tap.position) & less(tap.position, number_like(at, extent));
  }
  Shape grouped = with_axis(x.shape(), 1, offset_groups);
  grouped[2] = floor_div(x.size(1), offset_groups);
  Value columns = blend(build::reshape(build::convert(x, dtype), grouped), axes, taps);
  if (mask) columns = columns * unsqueeze(build::reshape(build::convert(mask, dtype), samples), -1);
  const Size depth = weights.size(1) * samples[2];
  const Value total =
      matmul(build::reshape(build::convert(weights, dtype),
                            {groups, floor_div(weights.size(0), groups), depth}),
             build::reshape(move_axis(columns, -1, 2), {x.size(0), groups, depth, samples[3]}));
  return build::convert(
      build::reshape(total, with_axis(with_axis(space, 0, weights.size(0)), 0, x.size(0))),
      x.dtype());
}

}  // namespace supple::ops

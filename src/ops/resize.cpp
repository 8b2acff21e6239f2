#include "ops/resize.h"

#include <numbers>

#include "ops/indexing.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

/// Where each pixel of the result lies in the source, less `shift`. A last bit decides which pixel
/// is nearest, so this rounds as PyTorch does: the step, and then once more at the end.
Value places(Value x, const Resized& axis, const Resizing& options, DType dtype, double shift) {
  Graph& graph = x.graph();
  const Value rounded = build::convert(scalar(graph, DType::F32, axis.step), DType::F64);
  const Value step = x.dtype() != DType::F64
                         ? rounded
                         : where(scalar(graph, DType::Bool, options.rounds_steps), rounded,
                                 scalar(graph, DType::F64, axis.step));
  const Value pixel = build::convert(positions(graph, {axis.size}, 0), DType::F64);
  const bool from_edge = options.half_pixel || options.antialias;
  return build::convert(from_edge ? (pixel + 0.5) * step - shift : pixel * step, dtype);
}

Taps taps_along(Value x, Size extent, const Resized& axis, const Resizing& options) {
  if (options.filter == Filter::Nearest) return {{places(x, axis, options, DType::F32, 0)}};
  Value at = places(x, axis, options, x.dtype(), 0.5);
  if (options.filter == Filter::Linear) at = maximum(at, like(at, 0));
  const Value whole = minimum(apply(Op::Floor, at), scalar(x.graph(), x.dtype(), extent - 1));
  Taps taps =
      taps_around(whole, minimum(at - whole, like(at, 1)), options.filter, options.cubic_sharpness);
  // An axis that keeps its size must not spread a NaN to the pixel before it.
  if (options.filter == Filter::Linear)
    taps[1].position = whole + scalar(x.graph(), x.dtype(), ne(axis.size, extent));
  return taps;
}

int64_t radius_of(Filter filter) {
  return filter == Filter::Lanczos ? 3 : filter == Filter::Cubic ? 2 : 1;
}

Value weight_at(Value distance, const Resizing& options) {
  const auto radius = static_cast<double>(radius_of(options.filter));
  const auto sinc = [](Value x) {
    const Value angle = x * std::numbers::pi;
    return where(equal(x, like(x, 0)), like(x, 1), apply(Op::Sin, angle) / angle);
  };
  const Value weight = options.filter == Filter::Lanczos ? sinc(distance) * sinc(distance / radius)
                       : options.filter == Filter::Cubic
                           ? cubic_weight(distance, options.cubic_sharpness)
                           : like(distance, 1) - distance;
  return where(less(distance, like(distance, radius)), weight, like(distance, 0));
}

/// For a tap of shape [pixel of the result, tap], whose weights need not add up to 1.
Value weighted_mean(Value x, int axis, Tap tap) {
  const Value total = sum(tap.weight, {{1}, true});
  tap.weight = tap.weight / where(equal(total, like(x, 0)), like(x, 1), total);
  // The taps go last, and the result's axis back to its place, before anything is stored.
  const Value parts = move_axis(blend(x, {axis}, {{tap}}), 1, -1);
  return sum(move_axis(parts, 0, axis), {{x.rank()}});
}

/// The axes are adjacent, and the taps are vectors.
Value blend_in_place(Value x, const Axes& axes, std::vector<Taps> taps) {
  const int count = static_cast<int>(axes.size());
  for (int i = 0; i < count; ++i) {
    for (Tap& tap : taps[i]) {
      for (Value* part : {&tap.position, &tap.weight, &tap.inside}) {
        if (*part) *part = along_axis(*part, i, count);
      }
    }
  }
  return build::transpose(blend(x, axes, taps), order_after_indexing(x.rank(), count, axes));
}

Size most_taps(Real step, int64_t radius) {
  return max((step * Real::of(2 * radius)).truncate() + 2, 2 * radius + 1);
}

/// The filter's width follows the step, so its taps lie along an axis of their own.
Value antialiased(Value x, int axis, const Resized& to, const Resizing& options) {
  Graph& graph = x.graph();
  const int64_t radius = radius_of(options.filter);
  const Size most = most_taps(to.step, radius);
  const Value stretch = maximum(scalar(graph, x.dtype(), to.step), like(x, 1));
  const Value support = stretch * static_cast<double>(radius);
  const Value centre = unsqueeze(places(x, to, options, x.dtype(), 0), 1);
  const Value first = maximum(apply(Op::Trunc, centre - support + 0.5), like(x, 0));
  const Value end =
      minimum(apply(Op::Trunc, centre + support + 0.5), scalar(graph, x.dtype(), x.size(axis)));
  const Value pixel = first + build::convert(positions(graph, {most}, 0), x.dtype());
  const Value distance = apply(Op::Abs, (pixel - centre + 0.5) * (1 / stretch));
  const Value inside = less(pixel, end) & (scalar(graph, DType::Bool, ne(to.size, x.size(axis))) |
                                           equal(distance, like(x, 0)));
  return weighted_mean(x, axis,
                       {pixel, where(inside, weight_at(distance, options), like(x, 0)), inside});
}

Value resample_with_wide_filter(Value x, const Resampled& to, const Resizing& options,
                                bool excludes_outside) {
  Graph& graph = x.graph();
  const int64_t radius = radius_of(options.filter);
  const Real step = options.antialias ? to.step : Real(1);
  const Value stretch = maximum(scalar(graph, x.dtype(), step), like(x, 1));
  const Value centre = unsqueeze(to.places, 1);
  const Value pixel = apply(Op::Floor, centre - stretch * static_cast<double>(radius)) + 1 +
                      build::convert(positions(graph, {most_taps(step, radius)}, 0), x.dtype());
  Value weight = weight_at(apply(Op::Abs, pixel - centre) / stretch, options);
  if (excludes_outside) {
    const Value inside =
        less(like(x, -1), pixel) & less(pixel, scalar(graph, x.dtype(), x.size(to.axis)));
    weight = where(inside, weight, like(x, 0));
  }
  return weighted_mean(x, to.axis, {pixel, weight, logical_not(equal(weight, like(x, 0)))});
}

Value resize_widened(Value x, const std::vector<Resized>& axes, const Resizing& options) {
  const int count = static_cast<int>(axes.size()), first = x.rank() - count;
  if (options.antialias && options.filter != Filter::Nearest) {
    // The last axis needs gathers, so it waits until the others have shrunk.
    for (int i = 0; i < count; ++i) x = antialiased(x, first + i, axes[i], options);
    return x;
  }
  Axes resized(count);
  std::vector<Taps> taps(count);
  for (int i = 0; i < count; ++i) {
    resized[i] = first + i;
    taps[i] = taps_along(x, x.size(first + i), axes[i], options);
  }
  return blend_in_place(x, resized, taps);
}

}  // namespace

Value resize(Value x, const std::vector<Resized>& axes, const Resizing& options) {
  if (axes.empty() || std::ssize(axes) > x.rank())
    throw CompileError("cannot resize {} dimensions of a tensor of rank {}", axes.size(), x.rank());
  if (options.filter == Filter::Nearest) return resize_widened(x, axes, options);
  if (!is_float(x.dtype())) {
    throw CompileError("interpolating {} is not supported; convert the image to float",
                       info(x.dtype()).long_name);
  }
  return widened(x, [&](Value y) { return resize_widened(y, axes, options); });
}

Value resample(Value x, const std::vector<Resampled>& axes, const Resizing& options,
               bool excludes_outside) {
  const bool is_nearest = options.filter == Filter::Nearest;
  Axes together;
  std::vector<Taps> taps;
  for (const Resampled& to : axes) {
    // Only the last two axes share a pass, since their taps multiply.
    const bool is_outer = to.axis < x.rank() - 2;
    if (!is_nearest && (options.antialias || excludes_outside || is_outer)) {
      x = resample_with_wide_filter(x, to, options, excludes_outside);
    } else if (is_outer) {
      x = blend_in_place(x, {to.axis}, {{{to.places}}});
    } else if (is_nearest) {
      together.push_back(to.axis);
      taps.push_back({{to.places}});
    } else {
      const Value whole = apply(Op::Floor, to.places);
      together.push_back(to.axis);
      taps.push_back(
          taps_around(whole, to.places - whole, options.filter, options.cubic_sharpness));
    }
  }
  return together.empty() ? x : blend_in_place(x, together, taps);
}

}  // namespace supple::ops

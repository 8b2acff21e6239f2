#pragma once

#include "ops/sampling.h"

namespace supple::ops {

/// What one axis becomes.
struct Resized {
  Size size;
  Real step;  // between two pixels of the result, in pixels of the source
};

struct Resizing {
  Filter filter = Filter::Nearest;
  /// Lines up the images' outer edges, and otherwise the centres of their first pixels.
  bool half_pixel = false;
  /// Widens the filter when shrinking, and cuts it off at the border. It implies `half_pixel`.
  bool antialias = false;
  double cubic_sharpness = -0.75;
  /// Where this holds, the steps are rounded to float32 even for a float64 image.
  Size rounds_steps = 0;
};

/// Resizes the trailing axes. Only the nearest filter takes integers.
Value resize(Value x, const std::vector<Resized>& axes, const Resizing& options);

/// Where each pixel of the result lies along one axis of the source.
struct Resampled {
  int axis;
  Value places;  // a vector; whole numbers for the nearest filter, and otherwise floats
  Real step;     // it matters only for antialiasing
};
/// The general form, for `axes` in order, of which `options` gives only the filter. Pixels past the
/// border repeat the last one, or if `excludes_outside` give their weight to the others. `x` must
/// be in the places' type.
Value resample(Value x, const std::vector<Resampled>& axes, const Resizing& options,
               bool excludes_outside);

}  // namespace supple::ops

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

}  // namespace supple::ops

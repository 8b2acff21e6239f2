#pragma once

#include "ops/elementwise.h"

/// Reading an image between its pixels. Images are [batch, channel, space...].
namespace supple::ops {

enum class Filter : uint8_t { Nearest, Linear, Cubic, Lanczos };

/// One of the pixels, along one axis, that each sample is made from.
struct Tap {
  Value position;  // a whole number of any type; it is clamped to the image
  Value weight{};  // by default 1
  Value inside{};  // where it is false, the pixel counts as 0
};
using Taps = std::vector<Tap>;

/// The weight of a pixel at `distance`, which is from 0 to 2, in Keys' cubic convolution.
Value cubic_weight(Value distance, double sharpness);
/// The Linear or Cubic taps for the point that lies `fraction` past the pixel `whole`.
Taps taps_around(Value whole, Value fraction, Filter filter, double sharpness = -0.75);
/// The weighted sum over every choice of one tap for each of `axes`. The taps broadcast to one
/// shape, which comes first in the result, as in a gather.
Value blend(Value x, const Axes& axes, const std::vector<Taps>& taps);

enum class Outside : uint8_t { Zeros, Border, Reflection };
/// `grid` is [batch, space..., coordinate], with the last axis's coordinate first. -1 and 1 are the
/// image's edges or, with `align_corners`, the centres of its outermost pixels.
Value grid_sample(Value x, Value grid, Filter filter, Outside outside, bool align_corners);
/// The grid of shape `space` that the matrices `theta`, [batch, rank, rank + 1], map an image to.
Value affine_grid(Value theta, const Shape& space, bool align_corners);

struct RoiAlignment {
  Size height, width;
  Real scale;       // from the boxes' units to pixels
  int64_t samples;  // along each side of a cell; if not positive, as many as it has pixels
  bool half_pixel;  // pixels are centred at 0.5, and a box may be smaller than one
  /// ONNX's "max": in place of the average, the largest of the samples' weighted pixels.
  bool takes_largest = false;
};
/// Averages each cell of each box, which is (left, top, right, bottom) in the image that `images`
/// names. The result is [box, channel, height, width].
Value roi_align(Value x, Value boxes, Value images, const RoiAlignment& options);

/// The maximum of each cell of each box, which is (image, left, top, right, bottom), with its edges
/// rounded to pixels. An empty cell gives 0.
Value roi_pool(Value x, Value boxes, Size height, Size width, Real scale);

/// A convolution whose taps are moved by `offsets`, [batch, offset group * tap * axis, space...],
/// and weighted by the optional `mask`, [batch, offset group * tap, space...].
Value deformable_convolution(Value x, Value weights, Value offsets, Value mask,
                             const build::Sliding& sliding, int64_t groups, int64_t offset_groups);

}  // namespace supple::ops

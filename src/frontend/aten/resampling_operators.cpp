#include "frontend/aten/call.h"
#include "ops/abbreviation.h"
#include "ops/resize.h"

namespace supple::aten {
namespace {

using C = const Call&;
using ops::Filter;

/// The factor for axis `i` of `rank`. Each overload has its own way to give it.
std::optional<Real> scale_factor(C c, int i, int rank) {
  constexpr std::array kNames = {"scales_d", "scales_h", "scales_w"};
  if (c.has("scale_factors") && std::ssize(c.list("scale_factors")) != rank)
    throw CompileError("needs {} scale factors", rank);
  const Argument& factor = c.has("scale_factors") ? c.list("scale_factors")[i]
                                                  : c[rank == 1 ? "scales" : kNames[3 - rank + i]];
  if (factor.is_none()) return std::nullopt;
  return factor.as<Number>().real();
}

Real choose(Size condition, Real a, Real b) {
  return Real::from_bits(select(condition, a.bits(), b.bits()));
}

/// PyTorch's CPU has two kernels for the nearest pixel, which differ in where they round.
Size takes_pixelwise_kernel(C c, const Sizes& output) {
  const Tensor& x = c.self();
  if (x.rank() == 3) return 0;
  const Size is_channels_last = x.memory_order() == channels_last(x.rank())
                                    ? 1
                                    : eq(product(part_of(x.shape(), 2, x.rank())), 1);
  const Size is_small = x.rank() == 4 ? le(output[0] + output[1], 128) : 0;
  return either(both(is_channels_last, gt(x.size(1), 3)), is_small);
}

Sizes output_size(C c, int rank) {
  Sizes output = c.sizes("output_size");
  if (c.self().rank() != rank + 2 || c.has("output_size") == c.has("scale_factors"))
    throw CompileError("needs a tensor of rank {}, and either a size or scale factors", rank + 2);
  if (c.has("output_size") && std::ssize(output) != rank)
    throw CompileError("the size {} must have {} values", to_string(output), rank);
  output.resize(rank);
  for (int i = 0; i < rank; ++i) {
    const Size extent = c.self().size(2 + i);
    if (const std::optional<Real> factor = scale_factor(c, i, rank);
        c.has("scale_factors") && factor) {
      const bool is_whole = factor->is_constant() && std::abs(factor->value()) < 0x1p20 &&
                            factor->value() == std::trunc(factor->value());
      output[i] = is_whole ? extent * factor->truncate() : (Real::of(extent) * *factor).truncate();
    }
    c.graph.require(both(gt(extent, 0), gt(output[i], 0)), "cannot resize a dimension of size ",
                    extent, " to ", output[i]);
    // Fitting an image into a frame gives a long formula of both its sides.
    if (output[i].is(SizeOp::RealToInt) && output[i].variables().size() > 1) {
      output[i] = ops::abbreviate(c.graph, output[i], "resized");
      c.graph.require(gt(output[i], 0), "cannot resize to nothing");
    }
  }
  return c.graph.simplify(output);
}

auto upsample(int rank, ops::Resizing how) {
  return [=](C c) {
    const Sizes output = output_size(c, rank);
    const bool align_corners = c.flag("align_corners");
    ops::Resizing options = how;
    options.half_pixel &= !align_corners;
    if (how.filter == Filter::Nearest) options.rounds_steps = takes_pixelwise_kernel(c, output);
    std::vector<ops::Resized> axes;
    axes.reserve(rank);
    for (int i = 0; i < rank; ++i) {
      const Size from = c.self().size(2 + i), to = output[i];
      Real step = align_corners
                      ? Real::of(select(gt(to, 1), from - 1, 0)) / Real::of(max(to - 1, 1))
                      : Real::of(from) / Real::of(to);
      // Some kernels take the step from the sizes even if there is a factor.
      Size ignores_factor = how.filter == Filter::Linear || how.antialias ? eq(from, to) : 0;
      if (how.filter == Filter::Nearest && !how.half_pixel)
        ignores_factor = both(options.rounds_steps, either(eq(to, from), eq(to, 2 * from)));
      if (const std::optional<Real> factor = scale_factor(c, i, rank); factor && !align_corners) {
        const Size is_unset = factor->combine(SizeOp::RealLessEqual, Real(0)).bits();
        step = choose(either(ignores_factor, is_unset), step, Real(1) / *factor);
      }
      if (how.antialias) step = choose(eq(from, to), Real(1), step);
      axes.push_back({to, step});
    }
    return laid_out_like_input(c, ops::resize(c.x(), axes, options));
  };
}

Value grid_sampler(C c) {
  const int64_t mode = c.integer("interpolation_mode"), padding = c.integer("padding_mode");
  const int rank = c.self().rank();
  if (mode < 0 || mode > (rank == 4 ? 2 : 1) || padding < 0 || padding > 2 || rank < 4 ||
      rank > 5) {
    throw CompileError("there is no mode {} with padding {} for a tensor of rank {}", mode, padding,
                       rank);
  }
  constexpr std::array kFilters = {Filter::Linear, Filter::Nearest, Filter::Cubic};
  return ops::grid_sample(c.x(), c.tensor("grid"), kFilters[mode],
                          static_cast<ops::Outside>(padding), c.flag("align_corners"));
}

Value affine_grid(C c) {
  const Sizes size = c.sizes("size");
  const Value theta = c.tensor("theta");
  if ((size.size() != 4 && size.size() != 5) || theta.rank() != 3)
    throw CompileError("needs a batch of matrices, and a size of 4 or 5 values");
  Size fits = eq(theta.size(0), size[0]);
  for (const Size each : size) fits = both(fits, gt(each, 0));
  c.graph.require(fits, "cannot make a grid of size ", size, " from matrices of shape ",
                  theta.shape());
  return ops::affine_grid(theta, part_of(size, 2, size.size()), c.flag("align_corners"));
}

Value roi_align(C c) {
  const Value rois = c.tensor("rois");
  c.graph.require(rois.rank() == 2 ? eq(rois.size(1), 5) : 0,
                  "the boxes must have 5 columns, but have the shape ", rois.shape());
  const Value images = build::reshape(ops::slice(rois, 1, {0, 1}), {rois.size(0)});
  return ops::roi_align(
      c.x(), ops::slice(rois, 1, {1, 4}), build::convert(images, DType::I64),
      {c.size("pooled_height"), c.size("pooled_width"), c["spatial_scale"].as<Number>().real(),
       c.integer("sampling_ratio"), c.flag("aligned")});
}

}  // namespace

Table resampling_operators() {
  return {
      {"_upsample_bicubic2d_aa", upsample(2, {Filter::Cubic, true, true, -0.5})},
      {"_upsample_bilinear2d_aa", upsample(2, {Filter::Linear, true, true})},
      {"_upsample_lanczos2d_aa", upsample(2, {Filter::Lanczos, true, true})},
      {"_upsample_nearest_exact1d", upsample(1, {Filter::Nearest, true})},
      {"_upsample_nearest_exact2d", upsample(2, {Filter::Nearest, true})},
      {"_upsample_nearest_exact3d", upsample(3, {Filter::Nearest, true})},
      {"affine_grid_generator", affine_grid},
      {"grid_sampler", grid_sampler},
      {"grid_sampler_2d", grid_sampler},
      {"grid_sampler_3d", grid_sampler},
      {"roi_align", roi_align},
      {"upsample_bicubic2d", upsample(2, {Filter::Cubic, true})},
      {"upsample_bilinear2d", upsample(2, {Filter::Linear, true})},
      {"upsample_linear1d", upsample(1, {Filter::Linear, true})},
      {"upsample_nearest1d", upsample(1, {})},
      {"upsample_nearest2d", upsample(2, {})},
      {"upsample_nearest3d", upsample(3, {})},
      {"upsample_trilinear3d", upsample(3, {Filter::Linear, true})},
  };
}

}  // namespace supple::aten

#include "frontend/onnx/resize.h"
#include "ops/sampling.h"
#include "ops/selection.h"
#include "ops/shape.h"
#include "ops/sorting.h"

namespace supple::onnx {
namespace {

using C = const Call&;
using ops::Filter;
using ops::Outside;

Value grid_sample(C c) {
  const std::string_view mode = c.choice("mode",
                                         {"linear", "bilinear", "nearest", "cubic", "bicubic"}),
                         padding = c.choice("padding_mode", {"zeros", "border", "reflection"});
  return ops::grid_sample(c[0], c[1],
                          mode == "nearest"         ? Filter::Nearest
                          : mode.ends_with("cubic") ? Filter::Cubic
                                                    : Filter::Linear,
                          padding == "zeros"    ? Outside::Zeros
                          : padding == "border" ? Outside::Border
                                                : Outside::Reflection,
                          c.integer("align_corners", 0) != 0);
}

Value affine_grid(C c) {
  const Sizes sizes = c.sizes(1);
  if (sizes.size() < 3) throw CompileError("the size must be that of a batch of images");
  return ops::affine_grid(c[0], part_of(sizes, 2, sizes.size()),
                          c.integer("align_corners", 0) != 0);
}

Value roi_align(C c) {
  const std::string_view mode =
      c.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"});
  return ops::roi_align(c[0], c[1], c[2],
                        {.height = c.integer("output_height", 1),
                         .width = c.integer("output_width", 1),
                         .scale = Real(c.real("spatial_scale", 1)),
                         .samples = c.integer("sampling_ratio", 0),
                         .half_pixel = c.opset >= 16 && mode == "half_pixel",
                         .takes_largest = c.choice("mode", {"avg", "max"}) == "max"});
}

/// As (least, least, greatest, greatest). Overlaps do not depend on which axis is first.
Value corners(C c, Value boxes) {
  const Value a = ops::slice(boxes, 1, {0, 2}), b = ops::slice(boxes, 1, {2, 2});
  if (c.integer("center_point_box", 0) != 0) return build::concat({a - b * 0.5, a + b * 0.5}, 1);
  return build::concat({ops::minimum(a, b), ops::maximum(a, b)}, 1);
}

Value non_max_suppression(C c) {
  const Value boxes = c[0], scores = c[1];
  if (boxes.rank() != 3 || scores.rank() != 3)
    throw CompileError("needs boxes and scores of rank 3");
  c.graph.require(both(eq(boxes.size(2), 4),
                       both(eq(boxes.size(0), scores.size(0)), eq(boxes.size(1), scores.size(2)))),
                  "the boxes ", boxes.shape(), " do not fit the scores ", scores.shape());
  const auto number = [&](size_t position) {
    const Value x = c.optional(position);
    return x && x.count() != 0 ? build::reshape(x, {}) : Value();
  };
  const auto integer = [&](Size size) { return ops::scalar(c.graph, DType::I64, size); };
  const auto rows = [](Value x, Value at) { return build::gather(x, {at}, {0}); };
  // A group is one class of one image.
  const Value candidates = number(4) ? ops::true_positions(ops::less(number(4), scores))
                                     : ops::positions(c.graph, {scores.count()}, 0);
  const Value count = integer(scores.size(2)), classes = integer(scores.size(1));
  const Value group = candidates / count;
  const bool has_groups = scores.size(0) * scores.size(1) != 1;
  Value kept = rows(
      candidates,
      ops::non_maximum_suppression(
          corners(c, build::gather(boxes, {group / classes, candidates - group * count}, {0, 1})),
          rows(build::reshape(scores, {scores.count()}), candidates),
          number(3) ? number(3) : ops::like(scores, 0), group, has_groups));
  if (!has_groups) {
    const Size most = number(2) ? c.size(2) : 0;
    // Exporters write the largest int64 for no limit.
    if (most.bounds().low < INT32_MAX)
      kept = ops::slice(kept, 0, {0, clamp(most, 0, kept.count())});
  } else {
    const ops::Distinct runs = ops::unique_consecutive(kept / count);
    const Value place = ops::positions(c.graph, kept.shape(), 0) - rows(runs.first, runs.inverse);
    const Value within = ops::true_positions(ops::less(place, number(2) ? number(2) : integer(0)));
    kept = rows(kept, within);
  }
  kept = ops::unsqueeze(kept, 1);
  const Value owner = kept / count, image = owner / classes;
  return build::concat({image, owner - image * classes, kept - owner * count}, 1);
}

Value max_roi_pool(C c) {
  const Sizes cells = c.integers("pooled_shape", {});
  if (cells.size() != 2) throw CompileError("the pooled shape must have two sizes");
  return ops::roi_pool(c[0], c[1], cells[0], cells[1], Real(c.real("spatial_scale", 1)));
}

auto blocks(bool to_space) {
  return [to_space](C c) {
    const Value x = c[0];
    const Size block = c.integer("blocksize");
    if (x.rank() != 4 || block.value() < 1)
      throw CompileError("needs images of rank 4, and a block size of at least 1");
    // From [batch, channel, row, row in the block, column, column in the block] to the deep form.
    const Axes order =
        c.choice("mode", {"DCR", "CRD"}) == "DCR" ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4};
    const Size area = block * block, side = to_space ? 1 : block;
    const Shape wide = {x.size(0),
                        floor_div(x.size(1), to_space ? area : 1),
                        floor_div(x.size(2), side),
                        block,
                        floor_div(x.size(3), side),
                        block};
    const Shape deep = build::permuted(wide, order);
    if (!to_space)
      return build::reshape(build::transpose(build::reshape(x, wide), order),
                            ops::merge_axes(deep, 1, 4));
    return build::reshape(build::transpose(build::reshape(x, deep), build::inverse(order)),
                          ops::merge_axes(ops::merge_axes(wide, 4, 6), 2, 4));
  };
}

Value center_crop_pad(C c) {
  const Value x = c[0];
  const Axes all = build::identity_permutation(x.rank());
  const Sizes axes = c.integers("axes", {all.begin(), all.end()}), sizes = c.sizes(1);
  if (axes.size() != sizes.size())
    throw CompileError("needs {} sizes, but has {}", axes.size(), sizes.size());
  Sizes before(x.rank()), after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = normalize_axis(axes[i].value(), x.rank());
    const Size extra = sizes[i] - x.size(axis);
    before[axis] = floor_div(extra + lt(extra, 0), 2);
    after[axis] = extra - before[axis];
  }
  return build::pad(x, ops::like(x, 0), before, after);
}

}  // namespace

Table image_operators() {
  return {
      {"AffineGrid", affine_grid},
      {"CenterCropPad", center_crop_pad},
      {"DepthToSpace", blocks(true)},
      {"GridSample", grid_sample},
      {"MaxRoiPool", max_roi_pool},
      {"NonMaxSuppression", non_max_suppression},
      {"Resize", resize},
      {"RoiAlign", roi_align},
      {"SpaceToDepth", blocks(false)},
      {"Upsample", resize},
  };
}

}  // namespace supple::onnx

#include "frontend/onnx/resize.h"

#include <cmath>
#include <cstring>

#include "graph/index_map.h"
#include "ops/resize.h"
#include "ops/shape.h"

namespace supple::onnx {
namespace {

using C = const Call&;
using ops::apply;

/// An element of a float list, if it is a constant. Exporters join constants to computed scales.
std::optional<double> constant_element(Value list, int64_t position) {
  if (list.is(Op::Reshape) || (list.is(Op::Convert) && list.dtype() == DType::F32))
    return constant_element(list.operand(0), position);
  if (list.is(Op::Concat) && list.rank() == 1) {
    for (const Value part : list->operands) {
      if (!part.count().is_constant()) return std::nullopt;
      if (position < part.count().value()) return constant_element(part, position);
      position -= part.count().value();
    }
  }
  if (!list.is(Op::Constant) || list.dtype() != DType::F32) return splat_value(list);
  float element = 0;
  std::memcpy(&element, list->data->bytes().data() + position * sizeof element, sizeof element);
  return element;
}

Real scale_at(Value scales, int64_t position) {
  if (const std::optional<double> known = constant_element(scales, position))
    return Real(static_cast<float>(*known));
  return ops::real_from(ops::slice(scales, 0, {position, 1}), "scale");
}

Real plus(Real a, Real b) { return a.combine(SizeOp::RealAdd, b); }
Size at_most(Real a, Real b) { return a.combine(SizeOp::RealLessEqual, b).bits(); }

/// Runtimes take this product in float32, where 10 * 0.7f is 7.
Size scaled(Size extent, Real scale) {
  constexpr int64_t kFinest = 64;
  if (const double parts = scale.is_constant() ? scale.value() * kFinest : 0.5;
      parts == std::floor(parts) && std::abs(parts) < 0x1p31) {
    return floor_div(extent * static_cast<int64_t>(parts), kFinest);
  }
  // Veltkamp's splitting rounds a double to 24 bits.
  const Real exact = Real::of(extent) * scale, raised = exact * Real(0x1p29 + 1);
  return max(plus(raised, plus(exact, raised * Real(-1))).truncate(), 0);
}

struct Target {
  int axis;
  Size size = 0;
  Real scale{1};
  Value start{}, end{};  // of the region of interest, from 0 to 1
};

/// Older files give an empty tensor for an input that they leave out.
Value given(C c, size_t position) {
  const Value x = c.optional(position);
  if (!x || c.pin(eq(x.count(), 0)) != 0) return {};
  return build::reshape(x, {x.count()});
}

void set_sizes(C c, Value sizes, std::vector<Target>& targets) {
  const std::string_view policy =
      c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  std::optional<Real> common;
  for (int i = 0; i < std::ssize(targets); ++i) {
    Target& to = targets[i];
    to.size = ops::size_from(ops::slice(sizes, 0, {i, 1}), "size");
    c.graph.require(ge(to.size, 0), "cannot resize to ", to.size);
    const Size extent = c[0].size(to.axis);
    to.scale = c.graph.proves(eq(to.size, extent)) ? Real(1) : Real::of(to.size) / Real::of(extent);
    const Real other = common.value_or(to.scale);
    const Size wins = policy == "not_larger" ? at_most(to.scale, other) : at_most(other, to.scale);
    common = Real::from_bits(select(wins, to.scale.bits(), other.bits()));
  }
  if (policy == "stretch" || !common) return;
  for (Target& to : targets) {
    to.scale = *common;
    to.size = max(plus(to.scale * Real::of(c[0].size(to.axis)), Real(0.5)).truncate(), 0);
  }
}

std::vector<Target> targets_of(C c, bool is_old, bool crops) {
  const Value x = c[0];
  std::vector<Target> targets;
  const Axes all = build::identity_permutation(x.rank());
  for (const Size axis : c.integers("axes", {all.begin(), all.end()}))
    targets.push_back({normalize_axis(axis.value(), x.rank())});
  const int64_t count = std::ssize(targets);
  const auto require_length = [&](Size length, int64_t wanted, std::string_view what) {
    c.graph.require(eq(length, wanted), "needs ", Size(wanted), what, length);
  };
  if (const Value sizes = given(c, 3)) {
    require_length(sizes.count(), count, " sizes, but has ");
    set_sizes(c, sizes, targets);
  } else {
    const Value scales = c.has("scales") ? Value() : c[is_old ? 1 : 2];
    require_length(scales ? scales.count() : std::ssize(c.attribute("scales").reals), count,
                   " scales, but has ");
    for (int i = 0; i < count; ++i) {
      Target& to = targets[i];
      to.scale = scales ? scale_at(build::reshape(scales, {count}), i)
                        : Real(c.attribute("scales").reals[i]);
      c.graph.require(both(at_most(Real(0x1p-60), to.scale), at_most(to.scale, Real(0x1p31))),
                      "the scales must be positive and finite");
      to.size = scaled(x.size(to.axis), to.scale);
    }
  }
  if (const Value region = crops ? given(c, 1) : Value()) {
    require_length(region.count(), 2 * count, " bounds for the region, but has ");
    for (int i = 0; i < count; ++i) {
      targets[i].start = ops::slice(region, 0, {i, 1});
      targets[i].end = ops::slice(region, 0, {count + i, 1});
    }
  }
  std::ranges::sort(targets, {}, &Target::axis);
  if (std::ranges::adjacent_find(targets, {}, &Target::axis) != targets.end())
    throw CompileError("the axes name one twice");
  return targets;
}

/// Where each pixel of the result lies in the source.
Value places(C c, const Target& to, std::string_view mode, DType dtype) {
  const auto number = [&](auto value) { return ops::scalar(c.graph, dtype, value); };
  const Size extent = c[0].size(to.axis);
  const Value pixel = build::convert(ops::positions(c.graph, {to.size}, 0), dtype);
  const Value scale = number(to.scale), last = number(extent - 1),
              gaps = number(max(to.size - 1, 1));
  const Value is_single = ops::scalar(c.graph, DType::Bool, eq(to.size, 1));
  if (mode == "asymmetric") return pixel / scale;
  if (mode == "tf_half_pixel_for_nn") return (pixel + 0.5) / scale;
  if (mode == "align_corners") return pixel * last / gaps;
  if (mode == "tf_crop_and_resize") {
    const Value start = to.start ? build::convert(to.start, dtype) : number(Size(0)),
                end = to.end ? build::convert(to.end, dtype) : number(Size(1));
    return ops::where(is_single, (start + end) * 0.5 * last,
                      start * last + pixel * (end - start) * last / gaps);
  }
  const Value centred = (pixel + 0.5) / scale - 0.5;
  if (mode == "pytorch_half_pixel") return ops::where(is_single, number(Size(0)), centred);
  if (mode == "half_pixel") return centred;
  return centred + (number(extent) - number(to.size) / scale) * 0.5;
}

Value nearest(C c, Value at, const Target& to, std::string_view mode, bool is_old) {
  const std::string_view rounding =
      is_old
          ? "floor"
          : c.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  // Repeating each pixel is the usual case, and it needs no table of positions.
  if (const double times = to.scale.is_constant() ? to.scale.value() : 0;
      mode == "asymmetric" && rounding == "floor" && times >= 1 && times == std::floor(times)) {
    return build::iota(c.graph, {to.size},
                       floor_div(build::axis_variable(0), static_cast<int64_t>(times)));
  }
  if (is_old) {
    const Value shrinks = ops::scalar(c.graph, DType::Bool, negate(at_most(Real(1), to.scale)));
    return ops::where(shrinks, apply(Op::Ceil, at), apply(Op::Floor, at));
  }
  if (rounding == "round_prefer_floor") return apply(Op::Ceil, at - 0.5);
  if (rounding == "round_prefer_ceil") return apply(Op::Floor, at + 0.5);
  return apply(rounding == "floor" ? Op::Floor : Op::Ceil, at);
}

Value rounded_like(Value x, Value model) {
  if (is_float(model.dtype()) || !is_float(x.dtype())) return build::convert(x, model.dtype());
  const auto limit = [&](Op op) {
    return build::convert(ops::identity_like(model, op), x.dtype());
  };
  return build::convert(ops::clamp(apply(Op::Round, x), limit(Op::Max), limit(Op::Min)),
                        model.dtype());
}

}  // namespace

Value resize(C c) {
  const bool is_old = c.node.type == "Upsample" || c.opset < 11;
  const std::string_view filter = c.choice("mode", {"nearest", "linear", "bilinear", "cubic"});
  const std::string_view mode =
      is_old
          ? "asymmetric"
          : c.choice("coordinate_transformation_mode",
                     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  const bool crops = mode == "tf_crop_and_resize", is_nearest = filter == "nearest";
  const Value x = c[0];
  const DType dtype = x.dtype() == DType::F64 && !is_nearest ? DType::F64 : DType::F32;
  std::vector<ops::Resampled> axes;
  Value outside;
  for (const Target& to : targets_of(c, is_old, crops)) {
    if (!crops && to.scale.bits() == Real(1).bits()) continue;
    const Value at = places(c, to, mode, dtype);
    axes.push_back(
        {to.axis, is_nearest ? nearest(c, at, to, mode, is_old) : at, Real(1) / to.scale});
    if (!crops) continue;
    const Value last = ops::scalar(c.graph, dtype, x.size(to.axis) - 1);
    const Value beyond =
        ops::along_axis(ops::less(at, ops::like(at, 0)) | ops::less(last, at), to.axis, x.rank());
    outside = outside ? outside | beyond : beyond;
  }
  const ops::Resizing options{.filter = is_nearest          ? ops::Filter::Nearest
                                        : filter == "cubic" ? ops::Filter::Cubic
                                                            : ops::Filter::Linear,
                              .antialias = c.integer("antialias", 0) != 0,
                              .cubic_sharpness = c.real("cubic_coeff_a", -0.75)};
  const Value result = rounded_like(ops::resample(is_nearest ? x : build::convert(x, dtype), axes,
                                                  options, c.integer("exclude_outside", 0) != 0),
                                    x);
  return outside ? ops::where(outside, ops::like(x, c.real("extrapolation_value", 0)), result)
                 : result;
}

}  // namespace supple::onnx

#include "frontend/onnx/call.h"
#include "graph/index_map.h"
#include "ops/abbreviation.h"
#include "ops/indexing.h"
#include "ops/shape.h"

namespace supple::onnx {
namespace {

using C = const Call&;

Value value_attribute(C c) {
  const std::optional<Tensor>& tensor = c.attribute("value").tensor;
  if (!tensor) throw CompileError("the value must be a tensor");
  return constant_from(c.graph, *tensor);
}

template <class T>
Value list_constant(C c, DType dtype, const std::vector<T>& values, bool is_list) {
  const std::vector<T> elements = is_list || !values.empty() ? values : std::vector<T>(1);
  const auto data =
      std::make_shared<Data>(Bytes::copy_of(elements.data(), elements.size() * sizeof(T)));
  return build::constant(c.graph, dtype, is_list ? Shape{std::ssize(elements)} : Shape{}, data);
}

Value constant(C c) {
  for (const std::string_view name : {"value_int", "value_ints"}) {
    if (c.has(name))
      return list_constant(c, DType::I64, c.attribute(name).integers, name.ends_with('s'));
  }
  for (const std::string_view name : {"value_float", "value_floats"}) {
    if (c.has(name))
      return list_constant(c, DType::F32, c.attribute(name).reals, name.ends_with('s'));
  }
  return value_attribute(c);
}

Value constant_of_shape(C c) {
  const Value filler = c.has("value") ? value_attribute(c) : ops::scalar(c.graph, DType::F32, 0);
  return ops::broadcast_to(build::reshape(filler, {}), c.sizes(0));
}

Value shape_of(C c) {
  const Shape& shape = c[0].shape();
  const ops::Range range =
      ops::slice_range(c.graph, c[0].rank(), c.integer("start", 0), c.integer("end", kMaxRank), 1);
  const auto first = shape.begin() + range.start.value();
  return ops::size_vector(c.graph, Sizes(first, first + range.count.value()));
}

Value reshape(C c) {
  const Value x = c[0];
  Shape shape = c.sizes(1);
  const auto may_be_negative = [&](Size size) {
    return !size.is_constant() && !c.graph.proves(ge(size, 0));
  };
  for (int i = 0;
       i < std::min<int64_t>(x.rank(), std::ssize(shape)) && c.integer("allowzero", 0) == 0; ++i) {
    if (shape[i].is_constant() || may_be_negative(shape[i])) {
      shape[i] = select(eq(shape[i], 0), x.size(i), shape[i]);
    } else if (shape[i] != x.size(i)) {
      // Keeping the size plain is worth refusing the rare call in which it would mean "copy".
      c.graph.require(either(ne(shape[i], 0), eq(x.size(i), 0)), "cannot reshape ", x.shape(),
                      " to ", shape);
    }
  }
  if (std::ranges::none_of(shape, may_be_negative))
    return build::reshape(x, ops::infer_shape(c.graph, shape, x.shape()));
  Size known = 1;
  for (const Size size : shape) known = known * select(eq(size, -1), 1, size);
  for (Size& size : shape) size = select(eq(size, -1), floor_div(x.count(), max(known, 1)), size);
  return build::reshape(x, shape);
}

Value flatten(C c) {
  const int64_t axis = c.integer("axis", 1);
  const int rank = c[0].rank(), split = axis == rank ? rank : normalize_axis(axis, rank);
  return build::reshape(c[0],
                        ops::merge_axes(ops::merge_axes(c[0].shape(), split, rank), 0, split));
}

Axes sorted_axes(const std::vector<int64_t>& given, int rank) {
  Axes axes;
  for (const int64_t axis : given) axes.push_back(normalize_axis(axis, rank));
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end())
    throw CompileError("the axes {} name one twice", given);
  return axes;
}

Value squeeze(C c) {
  Shape shape = c[0].shape();
  const auto given = c.fixed(1, "axes");
  if (!given) {
    std::erase_if(shape, [&](Size size) { return c.pin(eq(size, 1)) != 0; });
    return build::reshape(c[0], shape);
  }
  Axes axes = sorted_axes(*given, c[0].rank());
  std::ranges::reverse(axes);
  for (const int axis : axes) {
    c.graph.require(eq(shape[axis], 1), "cannot squeeze dimension ", Size(axis), " of the shape ",
                    c[0].shape());
    shape = ops::without_axis(shape, axis);
  }
  return build::reshape(c[0], shape);
}

Value unsqueeze(C c) {
  const auto given = c.fixed(1, "axes");
  if (!given) throw CompileError("the axes are missing");
  Shape shape = c[0].shape();
  for (const int axis : sorted_axes(*given, c[0].rank() + static_cast<int>(given->size())))
    shape = ops::with_axis(shape, axis, 1);
  return build::reshape(c[0], shape);
}

Value transpose(C c) {
  Axes order = build::identity_permutation(c[0].rank());
  std::ranges::reverse(order);
  if (c.has("perm")) {
    order.clear();
    for (const int64_t axis : c.attribute("perm").integers)
      order.push_back(normalize_axis(axis, c[0].rank()));
  }
  return build::transpose(c[0], order);
}

Value slice(C c) {
  const Sizes starts = c.sizes(1, "starts").value_or(Sizes()),
              ends = c.sizes(2, "ends").value_or(Sizes());
  const auto axes = c.fixed(3, "axes"), steps = c.fixed(4, "steps");
  if (ends.size() != starts.size() || (axes && axes->size() != starts.size()) ||
      (steps && steps->size() != starts.size())) {
    throw CompileError("the starts, ends, axes and steps must be equally many");
  }
  Value x = c[0];
  for (int64_t i = 0; i < std::ssize(starts); ++i) {
    const int axis = normalize_axis(axes ? (*axes)[i] : i, x.rank());
    const int64_t step = steps ? (*steps)[i] : 1;
    // Walking backward, ONNX starts at 0 where Python would take nothing.
    const bool may_precede = step < 0 && starts[i].bounds().low < -1;
    const Size start = may_precede ? max(starts[i], -x.size(axis)) : starts[i];
    // A step that no size comes near takes one element, and arithmetic on it would overflow.
    constexpr int64_t kEndless = int64_t{1} << 48;
    const bool takes_one = step >= kEndless || step <= -kEndless;
    ops::Range range = ops::slice_range(c.graph, x.size(axis), start, ends[i],
                                        takes_one ? std::clamp<int64_t>(step, -1, 1) : step);
    if (takes_one) range.count = min(range.count, 1);
    x = ops::slice(x, axis, ops::abbreviate_if_long(c.graph, range));
  }
  return x;
}

Values split(C c) {
  const int axis = c.axis(0);
  const Size extent = c[0].size(axis);
  const int64_t count = std::ssize(c.node.outputs);
  if (count == 0) return {};
  Sizes equal(count, ceil_div(extent, count));
  equal.back() = extent - equal[0] * (count - 1);
  Values parts;
  Size start = 0;
  const Sizes sizes = c.sizes(1, "split").value_or(equal);
  if (std::ssize(sizes) != count)
    throw CompileError("has {} outputs, but the {} sizes {}", count, sizes.size(),
                       to_string(sizes));
  for (const Size size : sizes) {
    parts.push_back(ops::slice(c[0], axis, {start, size}));
    start = start + size;
  }
  c.graph.require(eq(start, extent), "the parts add up to ", start, ", not ", extent);
  return parts;
}

Value range(C c) {
  if (!is_float(c[0].dtype()))
    return build::convert(ops::arange(c.graph, c.size(0), c.size(1), c.size(2)), c[0].dtype());
  const Real start = ops::real_from(c[0], "start"), end = ops::real_from(c[1], "limit");
  return ops::arange(c.graph, start, end, ops::real_from(c[2], "delta"), c[0].dtype());
}

Value pad(C c) {
  Value x = c[0];
  const Sizes pads = c.sizes(1, "pads").value_or(Sizes());
  Axes axes = build::identity_permutation(x.rank());
  if (const auto given = c.fixed(3, "axes")) {
    axes.clear();
    for (const int64_t axis : *given) axes.push_back(normalize_axis(axis, x.rank()));
  }
  if (pads.size() != 2 * axes.size())
    throw CompileError("needs {} pads, but has {}", 2 * axes.size(), pads.size());
  Sizes before(x.rank()), after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i];
    after[axes[i]] = pads[axes.size() + i];
  }
  const std::string_view mode = c.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant")
    return build::pad(x,
                      c.optional(2) ? build::reshape(c[2], {}) : ops::like(x, c.real("value", 0)),
                      before, after);
  const ops::Border border = ops::border_named(mode);
  const bool is_from_data = c.optional(1) && !symbolic_elements(c[1]);
  const auto brief = [&](Size size) {
    return is_from_data && !size.is_constant() ? ops::abbreviate(c.graph, size, "padding") : size;
  };
  for (int axis = 0; axis < x.rank(); ++axis) {
    // Cropping comes first, so what is cropped is not copied.
    const Size start = max(-before[axis], 0), kept = x.size(axis) - start + min(after[axis], 0);
    x = ops::pad_from_self(ops::slice(x, axis, {brief(start), brief(kept)}), axis,
                           brief(max(before[axis], 0)), brief(max(after[axis], 0)), border);
  }
  return x;
}

Value eye_like(C c) {
  if (c[0].rank() != 2) throw CompileError("needs a matrix, but has rank {}", c[0].rank());
  const Size on_diagonal = eq(build::axis_variable(1) - build::axis_variable(0), c.integer("k", 0));
  return build::convert(build::iota(c.graph, c[0].shape(), on_diagonal),
                        c.has("dtype") ? element_type(c.integer("dtype")) : c[0].dtype());
}

}  // namespace

Table shape_operators() {
  return {
      {"Concat", [](C c) { return build::concat(c.all(), c.axis(std::nullopt)); }},
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"Expand",
       [](C c) {
         return ops::broadcast_to(c[0], ops::broadcast_shapes(c.graph, c[0].shape(), c.sizes(1)));
       }},
      {"EyeLike", eye_like},
      {"Flatten", flatten},
      {"Pad", pad},
      {"Range", range},
      {"Reshape", reshape},
      {"Shape", shape_of},
      {"Size", [](C c) { return ops::scalar(c.graph, DType::I64, c[0].count()); }},
      {"Slice", slice},
      {"Split", split},
      {"Squeeze", squeeze},
      {"Tile", [](C c) { return ops::tile(c[0], c.sizes(1)); }},
      {"Transpose", transpose},
      {"Trilu",
       [](C c) {
         return ops::triangle(c[0], c.optional(1) ? c.size(1) : 0, c.integer("upper", 1) != 0);
       }},
      {"Unsqueeze", unsqueeze},
  };
}

}  // namespace supple::onnx

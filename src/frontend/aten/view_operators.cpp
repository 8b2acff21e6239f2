#include <ranges>

#include "frontend/aten/call.h"

namespace supple::aten {
namespace {

using C = const Call&;
using List = Argument::List;

/// A number that was an argument might be -1, and that changes what the shape means.
Shape shape_with_wildcards(C c, std::string_view name) {
  Shape shape = c.sizes(name);
  for (Size& size : shape) {
    if (c.graph.example_value(size) == -1) size = Call::pin(c.graph, size);
    if (!size.is_constant())
      c.graph.assume(ge(size, 0), "the size ", size, " is negative, unlike the example's");
  }
  return shape;
}

Shape inferred(C c, std::string_view name) {
  return ops::infer_shape(c.graph, shape_with_wildcards(c, name), c.self().shape());
}

Tensor view(C c) {
  return c.has("dtype") ? c.self().view(c["dtype"].as<DType>())
                        : c.self().view(inferred(c, "size"));
}

Tensor flatten(C c) {
  if (c.self().rank() == 0) return c.self().view({1});
  return c.self().reshape(
      ops::merge_axes(c.self().shape(), c.axis("start_dim"), c.axis("end_dim", -1) + 1));
}

Tensor unflatten(C c) {
  const int axis = c.axis("dim");
  const Shape parts =
      ops::infer_shape(c.graph, shape_with_wildcards(c, "sizes"), {c.self().size(axis)});
  c.graph.require(eq(product(parts), c.self().size(axis)), "cannot split a dimension of size ",
                  c.self().size(axis), " into ", parts);
  Shape shape = ops::without_axis(c.self().shape(), axis);
  shape.insert(shape.begin() + axis, parts.begin(), parts.end());
  return c.self().view(shape);
}

Tensor squeeze(C c) {
  Tensor x = c.self();
  Axes axes = build::identity_permutation(x.rank());
  if (c.has("dim") && x.rank() > 0) {
    axes.clear();
    for (const int64_t axis : c.integers("dim")) axes.push_back(normalize_axis(axis, x.rank()));
    std::ranges::sort(axes);
  }
  for (const int axis : std::views::reverse(axes)) {
    // The rank of the result depends on the size, so this must be as in the example.
    const Size size = x.size(axis);
    const bool is_one = c.graph.observed_value(size) == 1;
    c.graph.assume(is_one ? eq(size, 1) : ne(size, 1), "squeezing a dimension of size ", size,
                   " gives another rank than in the example");
    if (is_one) x = x.select(axis, 0);
  }
  return x;
}

Tensor expand(C c) {
  Shape shape = shape_with_wildcards(c, "size");
  for (int i = 1; i <= std::min<int64_t>(c.self().rank(), std::ssize(shape)); ++i) {
    if (shape[shape.size() - i] == -1) shape[shape.size() - i] = c.self().size(-i);
  }
  return c.self().expand(shape);
}

List broadcast_tensors(C c) {
  Shape shape;
  for (const Argument& each : c.list("tensors"))
    shape = ops::broadcast_shapes(c.graph, shape, each.as<Tensor>().shape());
  List results;
  for (const Argument& each : c.list("tensors"))
    results.emplace_back(each.as<Tensor>().expand(shape));
  return results;
}

Tensor permute(C c) {
  Axes order;
  for (const int64_t axis : c.integers("dims"))
    order.push_back(normalize_axis(axis, c.self().rank()));
  return c.self().permute(order);
}

Tensor move_axes(C c) {
  const int rank = c.self().rank();
  const std::vector<int64_t> from = c.integers("source"), to = c.integers("destination");
  if (from.size() != to.size()) throw CompileError("cannot move dimensions {} to {}", from, to);
  if (rank == 0) return c.self().permute({});
  Axes order(rank, -1), others = build::identity_permutation(rank);
  for (size_t i = 0; i < from.size(); ++i)
    std::erase(others, order[normalize_axis(to[i], rank)] = normalize_axis(from[i], rank));
  for (const int axis : others) {
    if (const auto gap = std::ranges::find(order, -1); gap != order.end()) *gap = axis;
  }
  return c.self().permute(order);
}

Tensor diagonal(C c) { return c.self().diagonal(c.size("offset"), c.axis("dim1"), c.axis("dim2")); }

Tensor unfold(C c) {
  if (c.self().rank() == 0) return c.self().unsqueeze(0).slice(0, {0, c.size("size")});
  return c.self().unfold(c.axis("dimension"), c.size("size"), c.size("step"));
}

Tensor as_strided(C c) {
  return c.self().as_strided(
      c.sizes("size"), c.sizes("stride"),
      c.has("storage_offset") ? std::optional(c.size("storage_offset")) : std::nullopt);
}

Tensor swap_axes(const Tensor& x, int64_t a, int64_t b) {
  return x.rank() == 0 ? x : x.permute(ops::swapping_axes(x.rank(), a, b));
}

Tensor reverse_axes(C c) {
  Axes order = build::identity_permutation(c.self().rank());
  std::ranges::reverse(order);
  return c.self().permute(order);
}

Tensor slice(C c) {
  const int axis = c.axis("dim");
  if (c.integer("step", 1) <= 0) throw CompileError("the step must be positive");
  return c.self().slice(axis, ops::slice_range(c.graph, c.self().size(axis), c.size("start"),
                                               c.size("end", INT64_MAX), c.integer("step", 1)));
}

Tensor narrow(C c) {
  const int axis = c.axis("dim");
  const Size start = c.size("start");
  return c.self().slice(
      axis, {select(lt(start, 0), start + c.self().size(axis), start), c.size("length")});
}

List split_by(C c, const Sizes& sizes) {
  const int axis = c.axis("dim");
  List parts;
  Size start = 0;
  for (const Size size : sizes) {
    parts.emplace_back(c.self().slice(axis, {start, size}));
    start = start + size;
  }
  c.graph.require(eq(start, c.self().size(axis)), "the parts add up to ", start, ", not ",
                  c.self().size(axis));
  return parts;
}

/// The number of parts is that of a Python tuple, so it must be as in the example.
List split_evenly(C c, Size part, Size parts_if_empty) {
  const Size extent = c.self().size(c.axis("dim"));
  const int64_t count =
      Call::pin(c.graph, select(eq(extent, 0), parts_if_empty, ceil_div(extent, max(part, 1))));
  Sizes sizes(count, part);
  sizes.back() = extent - part * (count - 1);
  return split_by(c, sizes);
}

List split(C c) {
  if (c["split_size"].find<List>() != nullptr) return split_by(c, c.sizes("split_size"));
  return split_evenly(c, c.size("split_size"), 1);
}

List chunk(C c) {
  const int64_t chunks = c.integer("chunks");
  if (chunks <= 0) throw CompileError("the number of chunks must be positive, but is {}", chunks);
  return split_evenly(c, ceil_div(c.self().size(c.axis("dim")), chunks), chunks);
}

List unbind(C c) {
  const int axis = c.axis("dim");
  List parts;
  for (int64_t i = 0, count = Call::pin(c.graph, c.self().size(axis)); i < count; ++i)
    parts.emplace_back(c.self().select(axis, i));
  return parts;
}

Tensor copy(C c) {
  return {build::convert(c.x(), c.dtype(c.self().dtype())), c.memory_order("preserve_format")};
}

Tensor to(C c) {
  const DType dtype = c.has("other") ? c["other"].as<Tensor>().dtype() : c.dtype(c.self().dtype());
  const Axes order = c.memory_order("preserve_format");
  if (dtype != c.self().dtype() || c.flag("copy")) return {build::convert(c.x(), dtype), order};
  return c.has("memory_format") && c.text("memory_format") != "preserve_format"
             ? c.self().contiguous(order)
             : c.self();
}

Tensor alias(C c) { return c.self().permute(build::identity_permutation(c.self().rank())); }

}  // namespace

Table view_operators() {
  return {
      {"_to_copy", copy},
      {"_unsafe_view", [](C c) { return c.self().view(inferred(c, "size")); }},
      {"alias", alias},
      {"as_strided", as_strided},
      {"broadcast_tensors", broadcast_tensors},
      {"chunk", chunk},
      {"clone", copy},
      {"contiguous", [](C c) { return c.self().contiguous(c.memory_order("contiguous_format")); }},
      {"detach", alias},
      {"detach_", [](C c) { return c.self(); }},
      {"diagonal", diagonal},
      {"expand", expand},
      {"expand_as", [](C c) { return c.self().expand(c["other"].as<Tensor>().shape()); }},
      {"flatten", flatten},
      {"lift_fresh", copy},
      {"lift_fresh_copy", copy},
      {"mT", [](C c) { return swap_axes(c.self(), -1, -2); }},
      {"movedim", move_axes},
      {"narrow", narrow},
      {"numpy_T", reverse_axes},
      {"permute", permute},
      {"reshape", [](C c) { return c.self().reshape(inferred(c, "shape")); }},
      {"reshape_as", [](C c) { return c.self().reshape(c["other"].as<Tensor>().shape()); }},
      {"select", [](C c) { return c.self().select(c.axis("dim"), c.size("index")); }},
      {"slice", slice},
      {"split", split},
      {"split_with_sizes", [](C c) { return split_by(c, c.sizes("split_sizes")); }},
      {"squeeze", squeeze},
      {"sym_storage_offset", [](C c) { return c.self().storage_offset(); }},
      {"t", reverse_axes},
      {"to", to},
      {"transpose", [](C c) { return swap_axes(c.self(), c.integer("dim0"), c.integer("dim1")); }},
      {"type_as", to},
      {"unbind", unbind},
      {"unflatten", unflatten},
      {"unfold", unfold},
      {"unsafe_chunk", chunk},
      {"unsafe_split", split},
      {"unsqueeze", [](C c) { return c.self().unsqueeze(c.integer("dim")); }},
      {"view", view},
      {"view_as", [](C c) { return c.self().view(c["other"].as<Tensor>().shape()); }},
  };
}

}  // namespace supple::aten

#include <set>

#include "frontend/aten/complex.h"
#include "frontend/aten/dispatch.h"

namespace supple::aten {
namespace {

using List = Argument::List;

/// These serve the pairs too, once axes count from the front and shapes end in 2.
bool applies_to_pairs(std::string_view name) {
  // clang-format off
  static const std::set<std::string_view> names = {
      "__getitem__", "__setitem__", "_unsafe_view", "alias", "chunk", "clone", "contiguous",
      "detach", "detach_", "diagonal", "expand", "flatten", "lift_fresh", "lift_fresh_copy",
      "movedim", "narrow", "permute", "reshape", "select", "slice", "split", "split_with_sizes",
      "squeeze", "squeeze_", "transpose", "transpose_", "unbind", "unflatten", "unfold",
      "unsafe_chunk", "unsafe_split", "unsqueeze", "unsqueeze_", "view"};
  // clang-format on
  return names.contains(name);
}

Argument from_front(Graph& graph, const Argument& axes, int rank) {
  if (axes.find<List>() == nullptr)
    return Size(normalize_axis(Call::pin(graph, axes.size()), rank));
  List list = axes.as<List>();
  for (Argument& axis : list) axis = from_front(graph, axis, rank);
  return list;
}

List followed_by(const Argument& list, Argument last) {
  List longer = list.as<List>();
  longer.push_back(std::move(last));
  return longer;
}

Argument as_complex(const Argument& pairs) {
  if (const auto* tensor = pairs.find<Tensor>()) return Complex{*tensor};
  if (pairs.is_none()) return pairs;
  List list = pairs.as<List>();
  for (Argument& each : list) each = as_complex(each);
  return list;
}

Argument on_pairs(Graph& graph, std::string_view name, Arguments arguments) {
  const Call c(graph, arguments);
  const Tensor pairs = c["self"].as<Complex>().pairs;
  const int rank = pairs.rank() - 1;
  if (c.text("memory_format").starts_with("channels_last"))
    throw CompileError("a channels-last layout is not supported for complex tensors");
  if (rank == 0 && name == "unfold")
    return Complex{pairs.unsqueeze(0).slice(0, {0, c.size("size")})};
  if (rank == 0 && name == "flatten") return Complex{pairs.unsqueeze(0)};
  if (rank == 0 && (name == "squeeze" || name == "transpose" || name == "movedim"))
    return Complex{pairs};
  for (const char* key : {"dim", "dim0", "dim1", "dim2", "dims", "dimension", "start_dim",
                          "end_dim", "source", "destination"}) {
    if (c.has(key))
      arguments[key] = from_front(graph, c[key], rank + (name.starts_with("unsqueeze") ? 1 : 0));
  }
  for (const char* key : {"size", "shape"}) {
    if (c[key].find<List>() != nullptr) arguments[key] = followed_by(c[key], Size(2));
  }
  if (name == "permute") arguments["dims"] = followed_by(c["dims"], Size(rank));
  if (name.ends_with("etitem__")) {
    const auto is_ellipsis = [](const Argument& x) { return x.find<std::string>() != nullptr; };
    if (std::ranges::none_of(c.list("index"), is_ellipsis))
      arguments["index"] = followed_by(c["index"], std::string("..."));
    arguments["index"] = followed_by(c["index"], List(3));
  }
  if (c.has("value")) arguments["value"] = parts_of(graph, c["value"], pairs.dtype()).pairs();
  arguments["self"] = pairs;
  if (involves_complex(arguments)) throw CompileError("an index or a size cannot be complex");
  const Argument result = dispatch(graph, name, arguments);
  if (name != "diagonal" && name != "unfold") return as_complex(result);
  // These two put their new axis last.
  const auto& view = result.as<Tensor>();
  return Complex{view.permute(ops::swapping_axes(view.rank(), -1, -2))};
}

List shape_of(const Argument& tensor) {
  const auto* z = tensor.find<Complex>();
  const Shape shape = z != nullptr ? ops::without_axis(z->pairs.shape(), z->pairs.rank() - 1)
                                   : tensor.as<Tensor>().shape();
  return {shape.begin(), shape.end()};
}

/// The last axis is counted in the new type's elements.
Argument view_as_type(const Call& c) {
  const auto* z = c["self"].find<Complex>();
  Tensor flat = z != nullptr ? z->pairs : c.self();
  if (flat.rank() < (z != nullptr ? 2 : 1)) throw CompileError("needs at least one dimension");
  if (z != nullptr) flat = flat.view(ops::merge_axes(flat.shape(), flat.rank() - 2, flat.rank()));
  const std::optional<DType> part = part_type(c["dtype"]);
  const DType dtype = part ? *part : c["dtype"].as<DType>();
  if (dtype != flat.dtype()) flat = flat.view(dtype);
  if (!part) return flat;
  Shape shape = flat.shape();
  shape.back() = floor_div(shape.back(), 2);
  shape.emplace_back(2);
  return Complex{flat.view(shape)};
}

/// Whether `to` or `type_as` has nothing to do, and so gives the tensor itself.
bool keeps_type(const Call& c) {
  const auto* z = c["self"].find<Complex>();
  if (z == nullptr || c.flag("copy")) return false;
  const auto* other = c["other"].find<Complex>();
  if (c.has("other")) return other != nullptr && other->pairs.dtype() == z->pairs.dtype();
  return !c.has("dtype") || part_type(c["dtype"]) == z->pairs.dtype();
}

List broadcast_together(Graph& graph, List tensors) {
  Shape shape;
  for (const Argument& each : tensors)
    shape = ops::broadcast_shapes(graph, shape, Call(graph, {{"of", shape_of(each)}}).sizes("of"));
  for (Argument& each : tensors)
    each = dispatch(graph, "expand", {{"self", each}, {"size", List(shape.begin(), shape.end())}});
  return tensors;
}

}  // namespace

std::optional<Argument> complex_view(Graph& graph, std::string_view name, Arguments arguments) {
  const Call c(graph, arguments);
  const auto instead = [&](std::string_view other, const char* key, const List& list) {
    return dispatch(graph, other, {{"self", c["self"]}, {key, list}});
  };
  if (name == "view" && c.has("dtype")) return view_as_type(c);
  if (name == "view_as") return instead("view", "size", shape_of(c["other"]));
  if (name == "expand_as") return instead("expand", "size", shape_of(c["other"]));
  if (name == "reshape_as") return instead("reshape", "shape", shape_of(c["other"]));
  if (name == "broadcast_tensors") return broadcast_together(graph, c.list("tensors"));
  if ((name == "to" || name == "type_as") && keeps_type(c)) {
    const bool keeps_layout = !c.has("memory_format") || c.text("memory_format").starts_with("pre");
    if (keeps_layout) return c["self"];
    return on_pairs(graph, "contiguous",
                    {{"self", c["self"]}, {"memory_format", c["memory_format"]}});
  }
  const auto* z = c["self"].find<Complex>();
  if (z == nullptr) return std::nullopt;
  if (name == "sym_storage_offset") return floor_div(z->pairs.storage_offset(), 2);
  if (name == "t" || name == "numpy_T" || name == "mT") {
    const int rank = z->pairs.rank() - 1;
    Axes order =
        name == "mT" ? ops::swapping_axes(rank, -1, -2) : build::identity_permutation(rank);
    if (name != "mT") std::ranges::reverse(order);
    order.push_back(rank);
    return Complex{z->pairs.permute(order)};
  }
  if (!applies_to_pairs(name)) return std::nullopt;
  return on_pairs(graph, name, std::move(arguments));
}

}  // namespace supple::aten

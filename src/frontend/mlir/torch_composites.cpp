#include "frontend/mlir/torch_call.h"

namespace supple::mlir {
namespace {

using C = const TorchCall&;
using aten::Tensor;

Argument number(int64_t value) { return Size(value); }
Value value_of(const Argument& tensor) { return tensor.as<Tensor>().read(); }

Argument pointwise(C c, std::string_view name, const Argument& a, const Argument& b) {
  return c.aten(name, {{"self", a}, {"other", b}});
}

Argument from_data(C c, const Argument& data) {
  const auto* items = data.find<List>();
  if (items == nullptr)
    return c.aten("full", {{"size", List()}, {"fill_value", data}, {"dtype", c.dtype(1)}});
  if (items->empty()) return c.aten("zeros", {{"size", List{number(0)}}, {"dtype", c.dtype(1)}});
  List rows;
  for (const Argument& item : *items) rows.push_back(from_data(c, item));
  return c.aten("stack", {{"tensors", rows}, {"dim", number(0)}});
}

Argument iota(C c) {
  const Size start = c[1].size(), step = c[2].size();
  return c.aten("arange", {{"start", start},
                           {"end", start + (c[0].size() * step)},
                           {"step", step},
                           {"dtype", c.dtype(3)}});
}

Argument split_axis(C c) {
  return c.aten("unflatten", {{"self", c[0]}, {"dim", c[1]}, {"sizes", List{c[2], number(-1)}}});
}

Argument tile(C c) {
  List repeats = c.list(1);
  while (std::ssize(repeats) < c.tensor(0).rank()) repeats.insert(repeats.begin(), number(1));
  return c.aten("repeat", {{"self", c[0]}, {"repeats", repeats}});
}

Argument prelu(C c) {
  const Value x = c.tensor(0).read(), weight = c.tensor(1).read();
  const Value slope =
      weight.rank() == 1 && x.rank() > 1 ? ops::along_axis(weight, 1, x.rank()) : weight;
  return ops::where(ops::less(ops::like(x, 0), x), x, x * slope);
}

Argument is_finite(C c) {
  return ops::logical_not(value_of(c.aten("isnan", {{"self", c[0]}})) |
                          value_of(c.aten("isinf", {{"self", c[0]}})));
}

Argument log_add_exp(C c) {
  const Argument both = c.aten("broadcast_tensors", {{"tensors", List{c[0], c[1]}}});
  const Argument stacked = c.aten("stack", {{"tensors", both}, {"dim", number(0)}});
  return c.aten("logsumexp", {{"self", stacked}, {"dim", List{number(0)}}});
}

/// A row in which everything is masked gives zeros.
Argument safe_softmax(C c) {
  const Argument masked =
      pointwise(c, "eq", c[0], real(Real(-std::numeric_limits<double>::infinity())));
  return c.aten(
      "masked_fill",
      {{"self", c.aten("softmax", {{"self", c[0]}, {"dim", c[1]}, {"dtype", c.dtype(2)}})},
       {"mask", c.aten("all", {{"self", masked}, {"dim", c[1]}, {"keepdim", truth(1)}})},
       {"value", number(0)}});
}

Argument index_put(C c) {
  return c.aten("index_put",
                {{"self", c[0]}, {"indices", c[1]}, {"values", c[2]}, {"accumulate", c[3]}});
}

/// torch.nn.functional.interpolate
Argument interpolate(C c) {
  const int rank = c.tensor(0).rank() - 2;
  std::string mode = c[3].as<std::string>();
  if (mode == "linear") mode = rank == 1 ? "linear" : rank == 2 ? "bilinear" : "trilinear";
  const auto is_set = [&](size_t position) {
    return !c[position].is_none() && c[position].size() != 0;
  };
  const std::string name =
      mode == "nearest-exact"
          ? fmt::format("_upsample_nearest_exact{}d", rank)
          : fmt::format(fmt::runtime(is_set(6) ? "_upsample_{}{}d_aa" : "upsample_{}{}d"), mode,
                        rank);
  if (is_set(5) || !aten::is_supported(name))
    throw CompileError("this form of '{}' is not supported", mode);
  return c.aten(
      name,
      {{"self", c[0]}, {"output_size", c[1]}, {"scale_factors", c[2]}, {"align_corners", c[4]}});
}

/// Calls an ATen operator, and gives the first operands these names.
auto same_as(const char* name, std::vector<const char*> parameters) {
  return [name, parameters = std::move(parameters)](C c) {
    aten::Arguments arguments;
    for (size_t i = 0; i < parameters.size(); ++i)
      arguments[parameters[i]] = parameters[i] == std::string_view("dtype") ? c.dtype(i) : c[i];
    return c.aten(name, arguments);
  };
}

}  // namespace

TorchTable torch_composites() {
  TorchTable table = {
      // A value has no layout, so torch-mlir views whatever it likes.
      {"aten.view", same_as("reshape", {"self", "shape"})},
      {"aten._unsafe_view", same_as("reshape", {"self", "shape"})},
      {"aten._reshape_alias", same_as("reshape", {"self", "shape"})},
      {"aten.broadcast_to", same_as("expand", {"self", "size"})},
      {"aten._adaptive_avg_pool3d", same_as("adaptive_avg_pool3d", {"self", "output_size"})},
      {"aten.dot", same_as("matmul", {"self", "other"})},
      {"aten.mv", same_as("matmul", {"self", "other"})},
      {"aten._unsafe_index.Tensor", same_as("index", {"self", "indices"})},
      {"aten._index_put_impl", index_put},
      {"aten._unsafe_index_put.hacked_twin", index_put},
      {"aten._shape_as_tensor", [](C c) { return ops::size_vector(c.graph, c.tensor(0).shape()); }},
      {"aten._safe_softmax", safe_softmax},
      {"aten.__interpolate.size_list_scale_list", interpolate},
      {"aten.isfinite", is_finite},
      {"aten.logaddexp", log_add_exp},
      {"aten.prelu", prelu},
      {"aten.tile", tile},
      {"prims.collapse", same_as("flatten", {"self", "start_dim", "end_dim"})},
      {"prims.convert_element_type", same_as("_to_copy", {"self", "dtype"})},
      {"prims.iota", iota},
      {"prims.split_dim", split_axis},
      {"prims.sqrt", same_as("sqrt", {"self"})},
      {"prims.squeeze", same_as("squeeze", {"self", "dim"})},
      {"prims.sum", same_as("sum", {"self", "dim"})},
      {"prims.var", same_as("var", {"self", "dim", "correction"})},
      {"prims.view_of", same_as("alias", {"self"})},
  };
  for (const char* overload : {"", ".int", ".float", ".bool"})
    table[fmt::format("aten.tensor{}", overload)] = [](C c) { return from_data(c, c[0]); };
  for (const int rank : {1, 2, 3}) {
    for (const auto& [name, mode] :
         {std::pair("reflection", "reflect"), std::pair("replication", "replicate")}) {
      table[fmt::format("aten.{}_pad{}d", name, rank)] = [text = std::string(mode)](C c) {
        return c.aten("pad", {{"self", c[0]}, {"pad", c[1]}, {"mode", text}});
      };
    }
  }
  return table;
}

}  // namespace supple::mlir

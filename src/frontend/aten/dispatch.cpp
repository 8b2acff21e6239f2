#include "frontend/aten/dispatch.h"

#include "frontend/aten/complex.h"

namespace supple::aten {
namespace {

const Table& table() {
  static const Table all = [] {
    Table merged;
    for (const auto part :
         {pointwise_operators, view_operators, creation_operators, indexing_operators,
          reduction_operators, network_operators, normalization_operators, scatter_operators,
          statistics_operators, linear_algebra_operators, gradient_operators, resampling_operators,
          sorting_operators, random_operators, recurrent_operators, complex_operators,
          fourier_operators}) {
      merged.merge(part());
    }
    return merged;
  }();
  return all;
}

/// The view that `name` is a form of, if `name` is that view's followed by `suffix`.
const Table::mapped_type* view_before(std::string_view suffix, std::string_view name) {
  static const Table views = view_operators();
  if (!name.ends_with(suffix)) return nullptr;
  const auto found = views.find(name.substr(0, name.size() - suffix.size()));
  return found == views.end() ? nullptr : &found->second;
}

Argument copy_of(const Argument& view) {
  if (const auto* tensor = view.find<Tensor>())
    return Tensor(tensor->read(), build::identity_permutation(tensor->rank()));
  Argument::List copies = view.as<Argument::List>();
  for (Argument& each : copies) each = copy_of(each);
  return copies;
}

/// Computes an operator that the table has, or the `_copy` or `_scatter` form of a view.
std::optional<Argument> compute(Graph& graph, std::string_view name, const Arguments& arguments) {
  const Call call(graph, arguments);
  if (const auto found = table().find(name); found != table().end()) return found->second(call);
  if (const auto* view = view_before("_copy", name)) return copy_of((*view)(call));
  const auto* view = view_before("_scatter", name);
  if (view == nullptr) return std::nullopt;
  Arguments on_copy = arguments;
  Tensor copy = call.self().copy_with_storage();
  on_copy["self"] = copy;
  (*view)(Call(graph, on_copy)).as<Tensor>().write(call.tensor("src"));
  return copy;
}

/// The operator that an in-place one stands for, if it changes only elements.
std::optional<std::string> plain_form(std::string_view name) {
  std::string plain;
  if (name.starts_with("__i")) {
    plain = "__" + std::string(name.substr(3));
  } else if (name.ends_with('_')) {
    plain = name.substr(0, name.size() - 1);
  }
  return table().contains(plain) ? std::optional(plain) : std::nullopt;
}

Argument write_result(const Tensor& target, const Argument& result) {
  const Value value = result.as<Tensor>().read();
  if ((is_float(value.dtype()) && !is_float(target.dtype())) ||
      (target.dtype() == DType::Bool && value.dtype() != DType::Bool)) {
    throw CompileError("cannot write a {} result to a {} tensor", info(value.dtype()).long_name,
                       info(target.dtype()).long_name);
  }
  target.write(value);
  return target;
}

}  // namespace

bool is_supported(std::string_view name) {
  return table().contains(name) || plain_form(name) || view_before("_copy", name) != nullptr ||
         view_before("_scatter", name) != nullptr;
}

void derive_layout(const Argument& result, const Argument& operands, bool is_modelled) {
  if (const auto* z = result.find<Complex>()) return derive_layout(z->pairs, operands, false);
  if (const auto* z = operands.find<Complex>()) return derive_layout(result, z->pairs, false);
  if (const auto* results = result.find<Argument::List>()) {
    for (const Argument& each : *results) derive_layout(each, operands, is_modelled);
  } else if (const auto* list = operands.find<Argument::List>()) {
    for (const Argument& each : *list) derive_layout(result, each, is_modelled);
  } else if (result.find<Tensor>() != nullptr && operands.find<Tensor>() != nullptr) {
    result.as<Tensor>().derive_layout_from(operands.as<Tensor>(), is_modelled);
  }
}

Argument dispatch(Graph& graph, std::string_view name, const Arguments& arguments) {
  if (involves_complex(arguments)) return dispatch_complex(graph, name, arguments);
  const Call call(graph, arguments);
  if (const std::optional<Argument> computed = compute(graph, name, arguments)) {
    const Argument& result = *computed;
    constexpr auto kUnmodelled = std::to_array<std::string_view>(
        {"__getitem__", "index", "avg_pool1d", "avg_pool3d", "pow", "isclose", "isin", "cummax",
         "cummin", "logcumsumexp", "take_along_dim", "instance_norm"});
    const bool is_modelled =
        std::ranges::count(kUnmodelled, name) == 0 && view_before("_scatter", name) == nullptr;
    // A view has its source's layout, whatever its subscript is.
    const auto* tensor = result.find<Tensor>();
    const bool is_view = tensor != nullptr && call.first().find<Tensor>() != nullptr &&
                         tensor->shares_storage(call.self());
    for (const auto& [key, operand] : arguments) {
      if (!is_view) derive_layout(result, operand, is_modelled);
    }
    // Some backward operators take the forward result as `out`, and return several gradients.
    return call.has("out") && tensor != nullptr ? write_result(call["out"].as<Tensor>(), result)
                                                : result;
  }
  if (const auto* view = view_before("_", name)) {
    if (call.self().is_external()) {
      throw CompileError(
          "changing the shape of an input or a weight in place is not supported; leave out the "
          "trailing underscore");
    }
    return (*view)(call);
  }
  const std::optional<std::string> plain = plain_form(name);
  if (!plain) throw CompileError("the operator is not supported");
  return write_result(call.self(), table().at(*plain)(call));
}

std::vector<std::string_view> supported_operators() {
  std::vector<std::string_view> names;
  for (const auto& entry : table()) names.push_back(entry.first);
  return names;
}

}  // namespace supple::aten

#include "frontend/aten/dispatch.h"

namespace supple::aten {
namespace {

const Table& table() {
  static const Table all = [] {
    Table merged;
    for (const auto part : {pointwise_operators, view_operators, creation_operators,
                            indexing_operators, reduction_operators, network_operators}) {
      merged.merge(part());
    }
    return merged;
  }();
  return all;
}

/// The operator that an in-place one stands for, if it changes only elements.
std::optional<std::string> plain_form(std::string_view name) {
  static const Table views = view_operators();
  std::string plain;
  if (name.starts_with("__i")) {
    plain = "__" + std::string(name.substr(3));
  } else if (name.ends_with('_')) {
    plain = name.substr(0, name.size() - 1);
  }
  return table().contains(plain) && !views.contains(plain) ? std::optional(plain) : std::nullopt;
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

bool is_supported(std::string_view name) { return table().contains(name) || plain_form(name); }

Argument dispatch(Graph& graph, std::string_view name, const Arguments& arguments) {
  const Call call(graph, arguments);
  if (const auto found = table().find(name); found != table().end()) {
    const Argument result = found->second(call);
    return call.has("out") ? write_result(call["out"].as<Tensor>(), result) : result;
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

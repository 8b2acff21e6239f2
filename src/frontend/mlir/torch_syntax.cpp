#include "frontend/mlir/torch_syntax.h"

#include "frontend/mlir/elements.h"

namespace supple::mlir {
namespace {

onnx::Type declare(const Type& type) {
  using enum onnx::Type::Kind;
  static const std::map<std::string_view, std::string_view> numbers = {
      {"!torch.int", "i64"}, {"!torch.float", "f64"}, {"!torch.bool", "i1"}};
  if (const auto found = numbers.find(type.name); found != numbers.end())
    return {.kind = Tensor,
            .element = onnx_element_type(found->second),
            .shape = std::vector<onnx::Dimension>()};
  onnx::Type result;
  if (is_tensor(type)) {
    result = {.kind = Tensor, .element = onnx_element_type(type.element())};
    if (!type.shape) return result;
    std::vector<onnx::Dimension>& shape = result.shape.emplace();
    for (const int64_t size : type.sizes())
      shape.push_back(size == kDynamic ? onnx::Dimension() : size);
  } else if (type.name.ends_with("optional") && !type.parameters.empty()) {
    result = declare(type.parameters[0]);
    result.is_optional = true;
  } else if (type.name.ends_with("list") && !type.parameters.empty() &&
             is_tensor(type.parameters[0])) {
    result = declare(type.parameters[0]);
    result.kind = Sequence;
  }
  return result;
}

}  // namespace

std::string_view operator_name(const Operation& operation) {
  const Attribute* held = operation.name == "torch.operator" ? operation.find("name") : nullptr;
  std::string_view name = held != nullptr ? held->text : operation.name;
  if (name.starts_with("torch.")) name.remove_prefix(std::string_view("torch.").size());
  return name;
}

int64_t onnx_element_type(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"",     "f32",      "u8",         "i8",     "u16",        "i16", "i32", "i64",
       "",     "bool",     "f16",        "f64",    "u32",        "u64", "",    "",
       "bf16", "f8E4M3FN", "f8E4M3FNUZ", "f8E5M2", "f8E5M2FNUZ", "ui4", "si4"});
  const std::optional<ElementType> element = find_element_type(name);
  const auto* const found =
      std::ranges::find(kNames, element && element->dtype ? supple::name(*element->dtype) : name);
  return found == kNames.end() ? 0 : found - kNames.begin();
}

std::vector<onnx::Declaration> declare_arguments(const Module& module, const Region& body) {
  std::vector<onnx::Declaration> all;
  for (std::string& name : module.argument_names(body)) {
    const Type& type = module.values[body.arguments[all.size()]].type;
    all.push_back({std::move(name), declare(type)});
    if (is_tensor(type) && all.back().type.element == 0) {
      throw CompileError("input '{}': {}", all.back().name,
                         type.element().empty() || type.element() == "unk"
                             ? "its element type is not given"
                             : fmt::format("the element type {} is not supported", type.element()));
    }
  }
  return all;
}

void refuse_unsupported(const Module& module, const Operation& function,
                        const std::function<bool(std::string_view)>& is_supported) {
  std::map<std::string_view, std::vector<const Operation*>> missing;
  module.walk(function, [&](const Operation& operation) {
    const std::string_view name = operator_name(operation);
    if (!is_terminator(name) && !is_supported(name)) missing[name].push_back(&operation);
  });
  if (missing.empty()) return;
  std::string list;
  for (const auto& [name, all] : missing)
    list += fmt::format("\n  {} at {}{}", name, module.place_of(*all[0]),
                        all.size() > 1 ? fmt::format(" and {} more", all.size() - 1) : "");
  if (missing.contains("util.global.load"))
    list += "\nThe weights must be in the text, so import the model without externalising them.";
  throw CompileError("these operators are not supported:{}", list);
}

bool is_terminator(std::string_view name) {
  return name == "func.return" || name == "util.return" || name == "operator_terminator" ||
         name == "prim.If.yield" || name == "prim.Loop.condition";
}

const Operation& terminator(const Module& module, const Operation& holder, const Region& region) {
  const auto first = std::ranges::find_if(region.operations, is_terminator, operator_name);
  if (region.operations.end() - first != 1)
    throw CompileError("{}: its region must end with its one return or terminator",
                       module.place_of(holder));
  return *first;
}

}  // namespace supple::mlir

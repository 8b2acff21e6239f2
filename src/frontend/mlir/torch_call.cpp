#include "frontend/mlir/torch_call.h"

#include <sstream>

namespace supple::mlir {
namespace {

/// Words between spaces. A parameter that ends in `?` may be None, or be left off the end.
struct Overloads {
  const char *parameters, *names;
};

constexpr auto kOverloads = std::to_array<Overloads>({
#include "frontend/mlir/aten_parameters.inc"
});

std::vector<std::string> words(const char* text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

/// "add.Tensor", from "aten.add.Tensor".
std::string_view without_namespace(std::string_view name) {
  const size_t dot = name.find('.');
  return name.starts_with("aten.") || name.starts_with("torchvision.") ? name.substr(dot + 1) : "";
}

const char* parameters_of(std::string_view name) {
  static const auto table = [] {
    std::map<std::string, const char*, std::less<>> all;
    for (const Overloads& group : kOverloads) {
      for (const std::string& each : words(group.names)) all[each] = group.parameters;
    }
    return all;
  }();
  const auto found = table.find(without_namespace(name));
  return found == table.end() ? nullptr : found->second;
}

Argument memory_format(const TorchCall& call, size_t position) {
  constexpr std::array kFormats = {"contiguous_format", "preserve_format", "channels_last",
                                   "channels_last_3d"};
  const auto code = static_cast<size_t>(call.graph.pin(call[position].size()));
  if (code >= kFormats.size()) throw CompileError("there is no memory format {}", code);
  return std::string(kFormats[code]);
}

}  // namespace

const Argument& TorchCall::operator[](size_t position) const {
  if (position >= operands.size()) throw CompileError("it has only {} operands", operands.size());
  return operands[position];
}

Argument TorchCall::dtype(size_t position) const {
  using enum DType;
  static const std::map<int64_t, DType> types = {
      {0, U8},  {1, I8},    {2, I16},   {3, I32},  {4, I64},  {5, F16}, {6, F32},
      {7, F64}, {11, Bool}, {15, BF16}, {27, U16}, {28, U32}, {29, U64}};
  const Argument& given = (*this)[position];
  if (given.is_none() || given.find<DType>() != nullptr) return given;
  const int64_t code = graph.pin(given.size());
  if (code == 9 || code == 10) return std::string(code == 9 ? "complex64" : "complex128");
  if (!types.contains(code))
    throw CompileError("PyTorch's element type number {} is not supported", code);
  return types.at(code);
}

bool is_aten_overload(std::string_view name) { return parameters_of(name) != nullptr; }

Argument call_aten_overload(std::string_view name, const TorchCall& call) {
  if (!is_aten_overload(name)) throw CompileError("this form of the operator is not supported");
  const std::vector<std::string> parameters = words(parameters_of(name));
  if (call.operands.size() > parameters.size())
    throw CompileError("it takes {} operands ({}), but is given {}", parameters.size(),
                       fmt::join(parameters, ", "), call.operands.size());
  aten::Arguments arguments;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const std::string key = parameters[i].substr(0, parameters[i].find('?'));
    if (i >= call.operands.size() || call[i].is_none()) {
      if (key == parameters[i]) throw CompileError("its operand '{}' is missing", key);
      continue;
    }
    arguments[key] = key.ends_with("dtype")   ? call.dtype(i)
                     : key == "memory_format" ? memory_format(call, i)
                                              : call[i];
  }
  name = without_namespace(name);
  return call.aten(name.substr(0, name.find('.')), arguments);
}

}  // namespace supple::mlir

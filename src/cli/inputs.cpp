#include "cli/inputs.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <set>

#include "base/file.h"
#include "cli/npy.h"
#include "cli/zip.h"
#include "frontend/mlir/elements.h"
#include "frontend/model_file.h"

namespace supple::cli {
namespace {

using runtime::Tensor;

/// A tensor with no elements yet, from a type like 2x3xf32.
std::optional<Tensor> literal_type(std::string_view text) {
  Tensor tensor;
  while (!text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) != 0) {
    const auto [end, status] =
        std::from_chars(text.begin(), text.end(), tensor.shape.emplace_back());
    if (status != std::errc() || end == text.end() || *end != 'x') return std::nullopt;
    text = {end + 1, text.end()};
  }
  const std::optional<mlir::ElementType> element = mlir::find_element_type(text);
  if (!element || !element->dtype) return std::nullopt;
  tensor.dtype = *element->dtype;
  return tensor;
}

/// As in IREE's tools, brackets and commas only separate. One value, or none for zero, fills it.
Tensor with_values(Tensor tensor, std::string_view text) {
  constexpr std::string_view kSeparators = " \t\r\n,[]";
  const mlir::ElementType element = mlir::element_type(tensor.dtype);
  std::string bytes;
  for (size_t at = 0; (at = text.find_first_not_of(kSeparators, at)) != std::string_view::npos;) {
    const std::string_view value = text.substr(at, text.find_first_of(kSeparators, at) - at);
    if (!mlir::append_element(bytes, value, element))
      throw Error("'{}' is not a value of type {}", value, name(tensor.dtype));
    at += value.size();
  }
  const size_t size = runtime::byte_size(tensor.dtype, tensor.shape), width = element.bytes();
  if (bytes.size() > width && bytes.size() != size)
    throw Error("its shape has {} elements, but it has {} values", size / width,
                bytes.size() / width);
  if (bytes.empty()) bytes.resize(width);
  tensor.bytes = Bytes::allocate(size);
  for (size_t at = 0; at < size; at += bytes.size())
    std::memcpy(tensor.bytes.data() + at, bytes.data(), bytes.size());
  return tensor;
}

Input from_onnx(const Bytes& content, const std::filesystem::path& path) {
  const onnx::Tensor read = onnx::read_tensor(content, path.parent_path());
  Tensor tensor{onnx::element_type(read.type), {}, {}};
  for (const Size size : read.shape) tensor.shape.push_back(size.value());
  tensor.bytes = Bytes::copy_of(read.data->bytes().data(), read.data->bytes().size());
  return {std::move(tensor), read.name, true};
}

std::vector<Input> from_file(const Bytes& content, const std::filesystem::path& path) {
  if (extension_of(path) == ".pb") return {from_onnx(content, path)};
  if (!content.text().starts_with("PK")) return {{parse_npy(content)}};
  std::vector<Input> inputs;
  for (const auto& [file, array] : unzip(content)) {
    const std::string key = file.ends_with(".npy") ? file.substr(0, file.rfind('.')) : file;
    // This is what NumPy calls the arrays that it was given by position.
    inputs.push_back({parse_npy(array), key, key.starts_with("arr_")});
  }
  return inputs;
}

/// IREE's tools write an @ before a path.
std::filesystem::path path_in(std::string_view text) {
  std::error_code unused;
  return text.starts_with('@') && !std::filesystem::exists(text, unused) ? text.substr(1) : text;
}

bool is_file(std::string_view text) {
  std::error_code unused;
  return std::filesystem::exists(path_in(text), unused);
}

std::optional<Tensor> type_in(std::string_view text) {
  return literal_type(text.substr(0, text.find('=')));
}

std::vector<Input> read_unnamed(std::string_view text) {
  const size_t equals = text.find('=');
  const std::optional<Tensor> type = is_file(text) ? std::nullopt : type_in(text);
  const Bytes content = type ? Bytes() : read_file(path_in(text));
  try {
    if (type)
      return {
          {with_values(*type, equals == std::string_view::npos ? "" : text.substr(equals + 1))}};
    return from_file(content, path_in(text));
  } catch (const Error& error) {
    throw InputError("cannot read {}: {}", text, error.what());
  } catch (const std::bad_alloc&) {
    throw InputError("cannot read {}: there is not enough memory", text);
  }
}

/// Names and paths may hold `=` too, so the name ends where something readable starts.
std::vector<Input> read_argument(std::string_view text) {
  size_t equals = text.find('=');
  if (is_file(text) || equals == std::string_view::npos) return read_unnamed(text);
  const size_t first = equals;
  while (equals != std::string_view::npos && !is_file(text.substr(equals + 1)) &&
         !type_in(text.substr(equals + 1)))
    equals = text.find('=', equals + 1);
  if (equals == std::string_view::npos) {
    if (type_in(text)) return read_unnamed(text);
    if (text.find_first_of(" [", first) != std::string_view::npos && extension_of(text).size() < 3)
      throw InputError("cannot read {}: it is no file, and no literal like 2x2xf32=[1 2][3 4]",
                       text);
    equals = first;
  }
  std::vector<Input> inputs = read_unnamed(text.substr(equals + 1));
  if (inputs.size() != 1) throw InputError("{} gives one name to {} arrays", text, inputs.size());
  return {{std::move(inputs[0].tensor), std::string(text.substr(0, equals))}};
}

}  // namespace

std::vector<Input> read_inputs(const std::vector<std::string>& arguments) {
  std::vector<Input> all;
  for (const std::string& argument : arguments)
    std::ranges::move(read_argument(argument), std::back_inserter(all));
  return all;
}

std::vector<Input> name_inputs(std::vector<Input> inputs, const std::vector<std::string>& required,
                               const std::vector<std::string>& optional) {
  const std::string names = fmt::format("its inputs are {}", fmt::join(required, ", "));
  std::set<std::string> given;
  for (Input& input : inputs) {
    const bool is_known =
        std::ranges::count(required, input.name) + std::ranges::count(optional, input.name) > 0;
    if (!is_known && input.is_name_a_hint) input.name.clear();
    if (input.name.empty()) continue;
    if (!is_known) throw InputError("the model has no input '{}'; {}", input.name, names);
    if (!given.insert(input.name).second) throw InputError("input '{}' is given twice", input.name);
  }
  auto next = inputs.begin();
  const auto wrong_count =
      fmt::format("the model takes {} inputs, but was given {}", required.size(), inputs.size());
  for (const std::string& name : required) {
    if (given.contains(name)) continue;
    next = std::ranges::find(next, inputs.end(), "", &Input::name);
    if (next == inputs.end()) throw InputError("input '{}' is missing: {}", name, wrong_count);
    (next++)->name = name;
  }
  if (std::ranges::find(next, inputs.end(), "", &Input::name) != inputs.end())
    throw InputError("{}; {}", wrong_count, names);
  return inputs;
}

}  // namespace supple::cli

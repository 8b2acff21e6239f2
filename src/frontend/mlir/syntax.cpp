#include "frontend/mlir/syntax.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <filesystem>
#include <set>

#include "base/scanner.h"
#include "frontend/mlir/elements.h"

namespace supple::mlir {
namespace {

template <class T>
T number_as(std::string_view text, DType type) {
  std::string bytes;
  if (!append_element(bytes, text, element_type(type)))
    throw CompileError("expected a number of type {}, but found '{}'", name(type), text);
  T value{};
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

/// Elements of less than a byte lie from the low bits up.
Bytes unpacked(const Bytes& packed, size_t count, size_t bits) {
  const Bytes all = Bytes::allocate(count);
  for (size_t i = 0; i < count; ++i)
    all.data()[i] =
        (packed.data()[i * bits / 8] >> (i * bits % 8)) & static_cast<std::byte>((1U << bits) - 1);
  return all;
}

Bytes repeated(const Bytes& element, size_t size) {
  const Bytes all = Bytes::allocate(size);
  for (size_t at = 0; at < size; at += element.size())
    std::memcpy(all.data() + at, element.data(), element.size());
  return all;
}

bool is_private(const Operation& function) {
  const Attribute* visibility = function.find("sym_visibility");
  return visibility != nullptr && visibility->kind != Attribute::Kind::Symbol &&
         visibility->text == "private";
}

}  // namespace

const Attribute* Attribute::find(std::string_view key) const {
  const auto found = std::ranges::find(items, key, &Attribute::name);
  return found == items.end() ? nullptr : &*found;
}

bool Attribute::is_real() const {
  const std::optional<ElementType> element = find_element_type(type.name);
  return element ? element->kind == NumberKind::Float : text.find('.') != std::string::npos;
}

int64_t Attribute::integer() const {
  return text == "true" || text == "false" ? static_cast<int64_t>(text == "true")
                                           : number_as<int64_t>(text, DType::I64);
}

double Attribute::real() const {
  return type.name == "f32" ? number_as<float>(text, DType::F32)
                            : number_as<double>(text, DType::F64);
}

const Attribute* Operation::find(std::string_view key) const {
  if (const Attribute* named = attributes.find(key)) return named;
  return positional.empty() ? nullptr : positional.data();
}

const Attribute& Operation::get(std::string_view key) const {
  const Attribute* found = find(key);
  if (found == nullptr) throw CompileError("{} lacks its {}", name, key);
  return *found;
}

Location Module::resolve(Location location) const {
  constexpr int kMostHops = 64;
  for (int hop = 0; hop < kMostHops && location.kind == Location::Kind::Alias; ++hop) {
    const auto found = locations.find(location.text);
    location = found == locations.end() ? Location() : found->second;
  }
  return location.kind == Location::Kind::Alias ? Location() : location;
}

std::string Module::place_of(const Operation& operation) const {
  const std::string origin = resolve(operation.location).text;
  return fmt::format("{}:{}{}", std::filesystem::path(source_name).filename().string(),
                     operation.line, origin.empty() ? "" : " (" + origin + ")");
}

const Operation& Module::entry(std::string_view name) const {
  std::vector<std::string_view> visible;
  for (const auto& [key, function] : functions) {
    if (!is_private(*function)) visible.push_back(key);
  }
  if (name.empty() && visible.size() == 1) return *functions.find(visible[0])->second;
  if (const auto found = functions.find(name.empty() ? "main" : name); found != functions.end())
    return *found->second;
  if (visible.empty()) throw CompileError("it has no public function");
  if (!name.empty())
    throw CompileError("it has no function '{}', only {}", name, fmt::join(visible, ", "));
  throw CompileError(
      "it has the functions {}; name one main, or choose with `supple compile --function`",
      fmt::join(visible, ", "));
}

const Operation& Module::callee(const Operation& call) const {
  const std::string& name = call.get("callee").text;
  const auto found = functions.find(name);
  if (found == functions.end())
    throw CompileError("{}: the function '{}' has no body in this file", place_of(call), name);
  return *found->second;
}

std::vector<std::string> Module::argument_names(const Region& region) const {
  std::vector<std::string> own, original;
  for (const ValueId id : region.arguments) {
    own.push_back(values[id].name.substr(1));
    const Location location = resolve(values[id].location);
    if (location.kind == Location::Kind::Name && !location.text.empty() &&
        !location.text.starts_with('%'))
      original.push_back(location.text);
  }
  return std::set(original.begin(), original.end()).size() == own.size() ? original : own;
}

Bytes Module::elements(const Attribute& attribute) const {
  const bool is_resource = attribute.kind == Attribute::Kind::Resource;
  if (!is_resource && attribute.kind != Attribute::Kind::Dense)
    fail_at(attribute.position, "expected the elements of a tensor");
  const std::optional<ElementType> element = find_element_type(attribute.type.element());
  if (!element)
    fail_at(attribute.position,
            fmt::format("elements of type {} are not supported", attribute.type.element()));
  const auto found = resources.find(attribute.text);
  if (is_resource && found == resources.end()) {
    fail_at(attribute.position,
            attribute.text == "__elided__"
                ? "this constant was left out when the text was printed; print it in full"
                : fmt::format("the resource '{}' is not in the file, which may be cut short",
                              attribute.text));
  }
  const Bytes& data = is_resource ? found->second : attribute.data;
  const size_t count = element_count(attribute.type.sizes()).value_or(0), width = element->bytes(),
               size = count * width;
  if (data.size() == size) {
    if (element->bits == 1)
      std::ranges::for_each(data.span(),
                            [](std::byte& each) { each = std::min(each, std::byte{1}); });
    return data;
  }
  // Older versions of MLIR pack bools, and ONNX packs its narrow types.
  if (element->bits < 8 && data.size() == (count * element->bits + 7) / 8 &&
      (is_resource || !attribute.text.empty()))
    return unpacked(data, count, element->bits);
  if (is_resource || data.size() != width)
    fail_at(attribute.position,
            fmt::format("this constant needs {} bytes, but has {}", size, data.size()));
  if (size > splat_bytes_left)
    fail_at(attribute.position, "constants written as one value may fill at most 2 GB");
  splat_bytes_left -= size;
  return repeated(element->bits == 1 ? unpacked(data, 1, 1) : data, size);
}

void Module::walk(const Operation& function,
                  const std::function<void(const Operation&)>& visit) const {
  std::set<const Operation*> seen = {&function};
  std::vector<const Operation*> holders = {&function};
  for (size_t next = 0; next < holders.size(); ++next) {
    for (const Region& region : holders[next]->regions) {
      for (const Operation& operation : region.operations) {
        visit(operation);
        if (!operation.regions.empty()) holders.push_back(&operation);
        if (operation.name == "func.call" && seen.insert(&callee(operation)).second)
          holders.push_back(&callee(operation));
      }
    }
  }
}

void Module::fail_at(size_t position, std::string_view problem) const {
  Scanner(text.text(), source_name).fail_at(position, problem);
}

}  // namespace supple::mlir

#include "frontend/onnx/call.h"

#include "graph/index_map.h"
#include "ops/shape.h"

namespace supple::onnx {

Value Call::operator[](size_t position) const {
  const Value value = optional(position);
  if (!value) throw CompileError("input {} is missing", position);
  return value;
}

Values Call::all() const {
  for (size_t i = 0; i < std::max<size_t>(inputs.size(), 1); ++i) (*this)[i];
  return inputs;
}

const Attribute& Call::attribute(std::string_view name) const {
  const auto found = node.attributes.find(name);
  if (found == node.attributes.end()) throw CompileError("the attribute {} is missing", name);
  return found->second;
}

// A writer may leave out a field whose value is zero, so an empty attribute is 0.
int64_t Call::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  if (otherwise && !has(name)) return *otherwise;
  return attribute(name).integers.empty() ? 0 : attribute(name).integers[0];
}

double Call::real(std::string_view name, double otherwise) const {
  if (!has(name)) return otherwise;
  return attribute(name).reals.empty() ? 0 : attribute(name).reals[0];
}

std::string Call::text(std::string_view name, std::string_view otherwise) const {
  return has(name) ? attribute(name).text : std::string(otherwise);
}

Sizes Call::integers(std::string_view name, Sizes otherwise) const {
  if (!has(name)) return otherwise;
  return {attribute(name).integers.begin(), attribute(name).integers.end()};
}

Sizes Call::sizes(size_t position) const {
  const Value x = (*this)[position];
  if (std::optional<Sizes> known = symbolic_elements(x)) return *known;
  constexpr int64_t kMaxReads = int64_t{2} * kMaxRank;
  if (!is_integer(x.dtype()) || !x.count().is_constant() || x.count().value() > kMaxReads) {
    throw CompileError("input {} must be a short list of integers, but is {}", position,
                       type_text(x.dtype(), x.shape()));
  }
  const Value list = build::reshape(x, {x.count()});
  Sizes read;
  for (int64_t i = 0; i < x.count().value(); ++i) {
    read.push_back(ops::size_from(ops::slice(list, 0, {i, 1}), node.inputs[position]));
  }
  return read;
}

std::optional<Sizes> Call::sizes(size_t position, std::string_view old_attribute) const {
  if (optional(position)) return sizes(position);
  return has(old_attribute) ? std::optional(integers(old_attribute, {})) : std::nullopt;
}

std::optional<std::vector<int64_t>> Call::fixed(size_t position,
                                                std::string_view old_attribute) const {
  const std::optional<Sizes> given = sizes(position, old_attribute);
  if (!given) return std::nullopt;
  std::vector<int64_t> values;
  for (const Size size : *given) {
    if (!size.is_constant()) throw CompileError("the {} must be constants", old_attribute);
    values.push_back(size.value());
  }
  return values;
}

}  // namespace supple::onnx

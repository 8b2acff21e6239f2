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

const Attribute& Call::attribute(std::string_view name, Holding holding) const {
  const Attribute& found = attribute(name);
  const std::array has = {!found.integers.empty(), !found.reals.empty(), !found.text.empty(),
                          found.tensor.has_value()};
  constexpr std::array kNames = {"integers", "floats", "text"};
  const auto wanted = static_cast<size_t>(holding);
  if (!has[wanted] && std::ranges::count(has, true) > 0)
    throw CompileError("the attribute {} must hold {}", name, kNames[wanted]);
  return found;
}

// A writer may leave out a field whose value is zero, so an empty attribute is 0.
int64_t Call::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  if (otherwise && !has(name)) return *otherwise;
  const std::vector<int64_t>& values = attribute(name, Holding::Integers).integers;
  return values.empty() ? 0 : values[0];
}

double Call::real(std::string_view name, double otherwise) const {
  if (!has(name)) return otherwise;
  const std::vector<float>& values = attribute(name, Holding::Reals).reals;
  return values.empty() ? 0 : values[0];
}

std::string_view Call::choice(std::string_view name,
                              std::initializer_list<std::string_view> choices) const {
  if (!has(name)) return *choices.begin();
  const std::string& text = attribute(name, Holding::Text).text;
  if (std::ranges::count(choices, text) == 0) {
    throw CompileError("the attribute {} is '{}', but must be one of {}", name, text,
                       fmt::join(choices, ", "));
  }
  return text;
}

Sizes Call::integers(std::string_view name, Sizes otherwise) const {
  if (!has(name)) return otherwise;
  const std::vector<int64_t>& values = attribute(name, Holding::Integers).integers;
  return {values.begin(), values.end()};
}

Size Call::size(size_t position) const {
  const Value x = (*this)[position];
  graph.require(eq(x.count(), 1), "input ", Size(static_cast<int64_t>(position)),
                " must be one integer, but has ", x.count());
  return ops::size_from(x, node.inputs[position]);
}

Sizes Call::sizes(size_t position) const {
  Value x = (*this)[position];
  if (is_integer(x.dtype()) && !x.count().is_constant()) x = build::reshape(x, {pin(x.count())});
  if (std::optional<Sizes> known = symbolic_elements(x)) return *known;
  constexpr int64_t kMaxReads = int64_t{2} * kMaxRank;
  if (!is_integer(x.dtype()) || x.count().value() > kMaxReads) {
    throw CompileError("input {} must be a short list of integers, but is {}", position,
                       type_text(x.dtype(), x.shape()));
  }
  // Models write the limits of int64 for "to the end". No size is near them, and arithmetic on
  // them would overflow.
  const auto limit = [&](int64_t sign) {
    return ops::scalar(graph, DType::I64, sign * (int64_t{1} << 60));
  };
  const Value list =
      ops::clamp(build::convert(build::reshape(x, {x.count()}), DType::I64), limit(-1), limit(1));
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
  for (const Size size : *given) values.push_back(pin(size));
  return values;
}

}  // namespace supple::onnx

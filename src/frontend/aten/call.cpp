#include "frontend/aten/call.h"

namespace supple::aten {
namespace {

int kind_rank(DType dtype) { return is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

DType promote(DType a, DType b) {
  if (a == b) return a;
  if (kind_rank(a) != kind_rank(b)) return kind_rank(a) > kind_rank(b) ? a : b;
  if (byte_width(a) < byte_width(b)) std::swap(a, b);
  if (is_float(a)) return byte_width(a) == byte_width(b) ? DType::F32 : a;
  if (is_signed(a) == is_signed(b) || (is_signed(a) && byte_width(a) > byte_width(b))) return a;
  return dtype_of(NumberKind::Signed, 2 * byte_width(a)).value_or(DType::I64);
}

}  // namespace

Value Argument::value(Graph& graph, DType dtype) const {
  if (const auto* number = find<Number>()) return number->as(graph, dtype);
  return build::convert(as<Tensor>().read(), dtype);
}

Size Argument::size() const {
  if (const auto* tensor = find<Tensor>()) return ops::size_from(tensor->read(), "item");
  const auto& number = as<Number>();
  return number.kind == Number::Kind::Real ? number.real().truncate() : number.value;
}

const Argument& Call::operator[](std::string_view name) const {
  static const Argument none;
  const auto found = arguments_.find(name);
  return found == arguments_.end() ? none : found->second;
}

Sizes Call::sizes(std::string_view name) const {
  if (!has(name)) return {};
  if ((*this)[name].find<Argument::List>() == nullptr) return {size(name)};
  Sizes result;
  for (const Argument& item : list(name)) result.push_back(item.size());
  return graph.simplify(result);
}

Sizes Call::per_axis(std::string_view name, size_t count, const Sizes& otherwise) const {
  Sizes given = sizes(name);
  if (given.empty()) given = otherwise;
  if (given.size() == 1) given.assign(count, Size(given[0]));
  if (given.size() != count)
    throw CompileError("{} must have 1 or {} values, but is {}", name, count, to_string(given));
  return given;
}

std::vector<int64_t> Call::integers(std::string_view name) const {
  std::vector<int64_t> values;
  for (const Size size : sizes(name)) values.push_back(pin(graph, size));
  return values;
}

double Call::real(std::string_view name, double otherwise) const {
  return has(name) ? std::bit_cast<double>(pin(graph, (*this)[name].as<Number>().real().bits()))
                   : otherwise;
}

Axes Call::memory_order(std::string_view otherwise) const {
  const std::string format = has("memory_format") ? text("memory_format") : std::string(otherwise);
  if (format.starts_with("channels_last")) return channels_last(self().rank());
  return format == "preserve_format" ? self().memory_order()
                                     : build::identity_permutation(self().rank());
}

Tensor laid_out_like_input(const Call& c, Value result) {
  const int rank = result.rank();
  return rank >= 4 && c.self().memory_order() == channels_last(rank)
             ? Tensor(result, channels_last(rank))
             : Tensor(result);
}

DType result_type(const std::vector<Argument>& operands) {
  std::array<std::optional<DType>, 3> by_priority;  // tensors, tensors of rank 0, numbers
  for (const Argument& operand : operands) {
    if (operand.is_none()) continue;
    const auto* tensor = operand.find<Tensor>();
    constexpr std::array kNumberTypes = {DType::Bool, DType::I64, DType::F32};
    const DType dtype = tensor != nullptr
                            ? tensor->dtype()
                            : kNumberTypes[static_cast<size_t>(operand.as<Number>().kind)];
    std::optional<DType>& slot = by_priority[tensor == nullptr ? 2 : tensor->rank() == 0 ? 1 : 0];
    slot = slot ? promote(*slot, dtype) : dtype;
  }
  std::optional<DType> result;
  for (const std::optional<DType> dtype : by_priority) {
    if (dtype && (!result || kind_rank(*dtype) > kind_rank(*result))) result = dtype;
  }
  return result.value_or(DType::F32);
}

}  // namespace supple::aten

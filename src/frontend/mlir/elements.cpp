#include "frontend/mlir/elements.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

namespace supple::mlir {
namespace {

template <class T, class... Base>
std::optional<T> parse(std::string_view text, Base... base) {
  T value{};
  const auto [end, status] =
      std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return status == std::errc() && end == text.data() + text.size() ? std::optional(value)
                                                                   : std::nullopt;
}

/// Rounds to the nearest 16-bit float with this many bits of fraction, unless that overflows.
std::optional<uint64_t> narrow_float(double value, int fraction) {
  const uint64_t sign = std::signbit(value) ? 0x8000 : 0, infinity = 0x8000 - (1U << fraction);
  if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7fff : infinity);
  const int lowest = 2 - (1 << (14 - fraction)), exponent = std::max(std::ilogb(value), lowest);
  // The leading one, and any carry out of the fraction, add to the exponent.
  const uint64_t bits =
      (static_cast<uint64_t>(exponent - lowest) << fraction) +
      static_cast<uint64_t>(std::nearbyint(std::ldexp(std::abs(value), fraction - exponent)));
  return bits < infinity ? std::optional(sign | bits) : std::nullopt;
}

std::optional<uint64_t> float_bits(std::string_view text, std::optional<DType> dtype) {
  const std::optional<double> value = parse<double>(text);
  if (!value || !dtype) return std::nullopt;
  if (dtype == DType::F64) return std::bit_cast<uint64_t>(*value);
  if (dtype != DType::F32) return narrow_float(*value, dtype == DType::F16 ? 10 : 7);
  // Rounding once is exact, and only an underflow needs the double.
  const std::optional<float> single = parse<float>(text);
  if (!single && std::abs(*value) > 1) return std::nullopt;
  return std::bit_cast<uint32_t>(single ? *single : static_cast<float>(*value));
}

std::optional<uint64_t> bits_of(std::string_view text, const ElementType& type) {
  if (type.kind == NumberKind::Bool && (text == "true" || text == "false")) return text == "true";
  const uint64_t mask = UINT64_MAX >> (64 - type.bits);
  const bool is_hexadecimal = text.starts_with("0x");
  if (!is_hexadecimal && type.kind == NumberKind::Float) return float_bits(text, type.dtype);
  if (!is_hexadecimal && type.kind == NumberKind::Signed) {
    const std::optional<int64_t> value = parse<int64_t>(text);
    const auto highest = static_cast<int64_t>(mask / 2);
    if (!value || *value > highest || *value < -highest - 1) return std::nullopt;
    return static_cast<uint64_t>(*value) & mask;
  }
  const std::optional<uint64_t> bits =
      is_hexadecimal ? parse<uint64_t>(text.substr(2), 16) : parse<uint64_t>(text);
  return bits && *bits <= mask ? bits : std::nullopt;
}

}  // namespace

ElementType element_type(DType dtype) {
  return {info(dtype).kind, dtype == DType::Bool ? 1 : 8 * static_cast<size_t>(byte_width(dtype)),
          dtype};
}

std::optional<ElementType> find_element_type(std::string_view name) {
  using enum NumberKind;
  if (name == "i1") return element_type(DType::Bool);
  if (name == "index") name = "i64";
  if (name.starts_with("f8E")) return ElementType{Float, 8, std::nullopt};
  if (const std::optional<DType> dtype = dtype_named(name); dtype && info(*dtype).kind <= Float)
    return element_type(*dtype);
  const NumberKind kind = name.starts_with('u') ? Unsigned : Signed;
  if (name.starts_with('u') || name.starts_with('s')) name.remove_prefix(1);
  const std::optional<size_t> bits =
      name.starts_with('i') ? parse<size_t>(name.substr(1)) : std::nullopt;
  if (!bits || !std::has_single_bit(*bits) || *bits > 64) return std::nullopt;
  return ElementType{kind, *bits, dtype_of(kind, static_cast<int64_t>(*bits / 8))};
}

bool append_element(std::string& bytes, std::string_view text, const ElementType& type) {
  if (text.starts_with('+')) text.remove_prefix(1);
  const std::optional<uint64_t> bits = bits_of(text, type);
  if (bits) bytes.append(reinterpret_cast<const char*>(&*bits), type.bytes());
  return bits.has_value();
}

std::optional<size_t> element_count(std::span<const int64_t> shape) {
  constexpr size_t kMost = size_t{1} << 48;
  size_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count) || count > kMost)
      return std::nullopt;
  }
  return count;
}

std::optional<Bytes> from_hexadecimal(std::string_view digits) {
  static constexpr uint8_t kInvalid = 0x80;
  static constexpr std::array<uint8_t, 256> kValues = [] {
    std::array<uint8_t, 256> values{};
    values.fill(kInvalid);
    for (uint8_t i = 0; i < 16; ++i)
      values["0123456789abcdef"[i]] = values["0123456789ABCDEF"[i]] = i;
    return values;
  }();
  const Bytes bytes = Bytes::allocate(digits.size() / 2);
  unsigned seen = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    const unsigned high = kValues[static_cast<uint8_t>(digits[2 * i])],
                   low = kValues[static_cast<uint8_t>(digits[(2 * i) + 1])];
    seen |= high | low;
    bytes.data()[i] = static_cast<std::byte>((high << 4U) | low);
  }
  return (seen & kInvalid) == 0 && digits.size() % 2 == 0 ? std::optional(bytes) : std::nullopt;
}

}  // namespace supple::mlir

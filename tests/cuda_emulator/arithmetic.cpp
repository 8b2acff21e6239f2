#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>

#include "ptx.h"

namespace emulator {
namespace {

using Wide = __int128;

[[noreturn]] void lacks(const Instruction& i) {
  throw std::runtime_error("the emulator lacks " + i.text);
}

Wide as_integer(uint64_t bits, Type type) {
  const int spare = 64 - type.bits;
  return type.kind == 's' ? Wide{static_cast<int64_t>(bits << spare) >> spare}
                          : Wide{bits << spare >> spare};
}

double from_half(uint64_t bits) {
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<double>(bits & 1023);
  const double special = fraction == 0 ? INFINITY : NAN;
  const double magnitude =
      exponent == 31 ? special
                     : std::ldexp(exponent == 0 ? 2 * fraction : 1024 + fraction, exponent - 25);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

uint64_t to_half(double value) {
  if (std::isnan(value)) return 0x7fff;
  const int exponent = std::clamp(std::ilogb(value), -14, 16);
  const double steps = std::min(std::nearbyint(std::ldexp(std::abs(value), 10 - exponent)), 2048.0);
  return (std::signbit(value) ? 0x8000 : 0) |
         std::min((static_cast<uint64_t>(exponent + 14) << 10) + static_cast<uint64_t>(steps),
                  uint64_t{0x7c00});
}

double as_real(uint64_t bits, Type type) {
  if (type.bits == 16) return from_half(bits);
  return type.bits == 32 ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                         : std::bit_cast<double>(bits);
}

uint64_t from_real(double value, Type type) {
  if (type.bits == 16) return to_half(value);
  return type.bits == 32 ? std::bit_cast<uint32_t>(static_cast<float>(value))
                         : std::bit_cast<uint64_t>(value);
}

template <class Number>
bool compare(const Instruction& i, Number a, Number b, bool unordered) {
  const std::string& test = i.modifiers[0];
  if (test == "num" || test == "nan") return unordered == (test == "nan");
  if (unordered) return test.size() == 3;  // equ, ltu and so on
  if (test.starts_with("eq") || test.starts_with("ne")) return (a == b) == (test[0] == 'e');
  if (test[1] != 't' && test[1] != 'e') lacks(i);
  return a == b ? test[1] == 'e' : (a < b) == (test[0] == 'l');
}

uint64_t convert(const Instruction& i, uint64_t bits) {
  const Type to = i.types[0], from = i.types[1];
  if (from.kind != 'f') {
    const Wide value = as_integer(bits, from);
    if (to.kind != 'f') return static_cast<uint64_t>(as_integer(static_cast<uint64_t>(value), to));
    return from_real(to.bits == 32 ? static_cast<float>(value) : static_cast<double>(value), to);
  }
  double value = as_real(bits, from);
  if (i.has("rzi")) value = std::trunc(value);
  if (i.has("rmi")) value = std::floor(value);
  if (i.has("rpi")) value = std::ceil(value);
  if (i.has("rni")) value = std::nearbyint(value);
  if (to.kind == 'f') return from_real(value, to);
  const Wide span = Wide{1} << to.bits, lowest = to.kind == 's' ? -span / 2 : 0;
  const auto whole =
      static_cast<Wide>(std::isnan(value) ? 0 : std::clamp(value, -0x1p100, 0x1p100));
  return static_cast<uint64_t>(std::clamp(whole, lowest, lowest + span - 1));
}

/// Doubles round once more on the way to float, which for these operations changes nothing.
double on_reals(const Instruction& i, double a, double b, double c) {
  const std::string& op = i.name;
  if (op == "fma")
    return i.types[0].bits == 32
               ? std::fma(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c))
               : std::fma(a, b, c);
  if (op == "add") return a + b;
  if (op == "sub") return a - b;
  if (op == "mul") return a * b;
  if (op == "div") return a / b;
  if (op == "rcp") return 1 / a;
  if (op == "neg") return -a;
  if (op == "abs") return std::abs(a);
  if (op == "sqrt") return std::sqrt(a);
  if (op != "min" && op != "max") lacks(i);
  if (i.has("NaN") && std::isunordered(a, b)) return NAN;
  return op == "min" ? std::fmin(a, b) : std::fmax(a, b);
}

Wide on_integers(const Instruction& i, Wide a, Wide b, uint64_t raw_b, uint64_t raw_c) {
  const std::string& op = i.name;
  const int bits = i.types[0].bits;
  if (op == "add") return a + b;
  if (op == "mul" || op == "mad") {
    const auto product = static_cast<unsigned __int128>(a) * static_cast<unsigned __int128>(b);
    return static_cast<Wide>((i.has("hi") ? product >> bits : product) + (op == "mad" ? raw_c : 0));
  }
  const auto shift = static_cast<int>(std::min<uint32_t>(raw_b, bits));
  if (op == "shl") return a << shift;
  if (op == "shr") return a >> shift;
  if (op == "sub") return a - b;
  if (op == "and") return a & b;
  if (op == "or") return a | b;
  if (op == "xor") return a ^ b;
  if (op == "not") return ~a;
  if (op == "neg") return -a;
  if (op == "abs") return a < 0 ? -a : a;
  if (op == "min") return std::min(a, b);
  if (op == "max") return std::max(a, b);
  if (op == "bfe")
    return as_integer(static_cast<uint64_t>(a >> shift),
                      {i.types[0].kind, static_cast<int>(raw_c)});
  if (op != "div" && op != "rem") lacks(i);
  if (b == 0) throw std::runtime_error("division by zero in " + i.text);
  return op == "div" ? a / b : a % b;
}

}  // namespace

uint64_t compute(const Instruction& i, uint64_t a, uint64_t b, uint64_t c) {
  const Type type = i.types.at(0);
  if (i.name == "mov") return a;
  if (i.name == "selp") return (c & 1) != 0 ? a : b;
  if (i.name == "cvt") return convert(i, a);
  if (type.kind == 'f') {
    const double x = as_real(a, type), y = as_real(b, type);
    if (i.name == "setp") return compare(i, x, y, std::isunordered(x, y)) ? 1 : 0;
    return from_real(on_reals(i, x, y, as_real(c, type)), type);
  }
  const Wide x = as_integer(a, type), y = as_integer(b, type);
  if (i.name == "setp") return compare(i, x, y, false) ? 1 : 0;
  return static_cast<uint64_t>(on_integers(i, x, y, b, c));
}

}  // namespace emulator

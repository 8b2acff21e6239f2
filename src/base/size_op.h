#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>

namespace supple {

/// The arithmetic of sizes, shared by the compiler's algebra and the runtime's plan. Truth values
/// are 0 and 1, and a real is the bits of a double. Module files store these numbers.
enum class SizeOp : uint8_t {
  Add,
  Mul,
  FloorDiv,
  Mod,
  Min,
  Max,
  Select,
  IsZero,
  IsNonZero,
  IsNonNegative,
  And,
  Or,
  ToReal,
  RealAdd,
  RealMul,
  RealDiv,
  RealPow,
  RealLessEqual,
  RealFloor,
  RealRound,
  RealToInt,
};
inline constexpr int kSizeOpCount = static_cast<int>(SizeOp::RealToInt) + 1;

/// Returns nothing on overflow. Dividing by zero gives zero: whoever divides must also check.
inline std::optional<int64_t> apply(SizeOp op, int64_t a, int64_t b = 0, int64_t c = 0) {
  const auto real = [](int64_t bits) { return std::bit_cast<double>(bits); };
  const auto bits = [](double value) { return std::bit_cast<int64_t>(value); };
  int64_t result = 0;
  switch (op) {
    case SizeOp::Add:
      return __builtin_add_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case SizeOp::Mul:
      return __builtin_mul_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case SizeOp::FloorDiv:
      if (b == 0) return 0;
      if (b == -1) return a == INT64_MIN ? std::nullopt : std::optional(-a);
      return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    case SizeOp::Mod:
      if (b == 0 || b == -1) return 0;
      return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
    case SizeOp::Min: return std::min(a, b);
    case SizeOp::Max: return std::max(a, b);
    case SizeOp::Select: return a != 0 ? b : c;
    case SizeOp::IsZero: return a == 0;
    case SizeOp::IsNonZero: return a != 0;
    case SizeOp::IsNonNegative: return a >= 0;
    case SizeOp::And: return a != 0 && b != 0;
    case SizeOp::Or: return a != 0 || b != 0;
    case SizeOp::ToReal: return bits(static_cast<double>(a));
    case SizeOp::RealAdd: return bits(real(a) + real(b));
    case SizeOp::RealMul: return bits(real(a) * real(b));
    case SizeOp::RealDiv: return bits(real(a) / real(b));
    case SizeOp::RealPow: return bits(std::pow(real(a), real(b)));
    case SizeOp::RealLessEqual: return real(a) <= real(b);
    case SizeOp::RealFloor: return bits(std::floor(real(a)));
    case SizeOp::RealRound: return bits(std::nearbyint(real(a)));
    case SizeOp::RealToInt:
      if (!(std::abs(real(a)) < 0x1p63)) return std::nullopt;
      return static_cast<int64_t>(real(a));
  }
  return std::nullopt;
}

}  // namespace supple

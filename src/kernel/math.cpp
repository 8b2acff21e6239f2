#include "kernel/math.h"

#include <limits>
#include <numbers>

namespace supple::kernel {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
constexpr double kLn2High = 0x1.62e4p-1, kLn2Low = std::numbers::ln2 - kLn2High;

using Coefficients = std::initializer_list<double>;

/// The constant term comes first. Fitted coefficients are minimax in relative error.
Reg polynomial(Reg x, Coefficients coefficients) {
  Reg sum;
  for (auto at = std::rbegin(coefficients); at != std::rend(coefficients); ++at) {
    sum = sum ? fma(sum, x, constant(x, *at)) : constant(x, *at);
  }
  return sum;
}

Reg abs(Reg x) { return x.builder->instruction(Op::Abs, x); }

/// Keeps NaN.
Reg clamp(Reg x, double low, double high) { return min(max(x, low), high); }

/// For |r| <= ln(2) / 2.
Reg small_expm1(Reg r) {
  return fma(r * r,
             polynomial(r, {0.499999981, 0.166665431, 0.0416672023, 0.00836659589, 0.00138825073}),
             r);
}

Reg power_of_two(Reg exponent) {
  return exponent.builder->reinterpret(exponent.builder->shift_left(exponent + 127, 23),
                                       DType::F32);
}

/// x p(x^2) / q(x^2), for an odd function that rounds to 1 from `limit` on.
Reg saturating_odd(Reg x, double limit, Coefficients p, Coefficients q) {
  const Reg square = x * x;
  const Reg ratio = x * polynomial(square, p) / polynomial(square, q);
  return clamp(select(abs(x) >= limit, x, ratio), -1, 1);
}

}  // namespace

Reg exp(Reg x) {
  Builder& b = *x.builder;
  x = clamp(x, -104, 89);
  // Adding this leaves the nearest integer in the low bits.
  constexpr double kRounder = 0x1.8p23;
  const Reg shifted = fma(x, constant(x, std::numbers::log2e), constant(x, kRounder));
  const Reg n = shifted - kRounder;
  const Reg r = fma(n, constant(x, -kLn2Low), fma(n, constant(x, -kLn2High), x));
  // Scaling in two halves reaches subnormals and infinity.
  const Reg exponent = b.reinterpret(shifted, DType::I32) - 0x4b400000,
            half = b.shift_right(exponent, 1);
  const Reg scale = power_of_two(half);
  return fma(small_expm1(r), scale, scale) * power_of_two(exponent - half);
}

Reg expm1(Reg x) {
  return select(abs(x) < 0x1p-25, x, select(abs(x) < 0.347, small_expm1(x), exp(x) - 1));
}

Reg log(Reg x) {
  Builder& b = *x.builder;
  const Reg subnormal = x < 0x1p-126;
  // Split into m * 2^e with m in [sqrt(1/2), sqrt(2)), where log m = 2 atanh((m - 1) / (m + 1)).
  constexpr int32_t kRootHalf = 0x3f3504f3;
  const Reg bits = b.reinterpret(select(subnormal, x * 0x1p24, x), DType::I32) - kRootHalf;
  const Reg e = b.convert(b.shift_right(bits, 23), DType::F32) -
                select(subnormal, constant(x, 24), constant(x, 0));
  const Reg m = b.reinterpret((bits & 0x7fffff) + kRootHalf, DType::F32);
  const Reg s = (m - 1) / (m + 1);
  const Reg log_m = s * polynomial(s * s, {2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9});
  const Reg result = fma(e, constant(x, kLn2High), fma(e, constant(x, kLn2Low), log_m));
  const Reg special =
      select(x == 0, constant(x, -kInfinity),
             select(x < 0, constant(x, std::numeric_limits<double>::quiet_NaN()), x));
  return select((constant(x, 0) < x) & (x < kInfinity), result, special);
}

Reg log1p(Reg x) {
  // The ratio undoes the rounding of 1 + x.
  const Reg u = x + 1;
  return select((u == 1) | (u == kInfinity), x, log(u) * (x / (u - 1)));
}

Reg tanh(Reg x) {
  return saturating_odd(x, 9.01, {1, 0.133803735, 0.00349481332, 2.05963091e-05, 1.33368926e-08},
                        {1, 0.46713689, 0.0258740355, 0.000328436685, 7.76930214e-07});
}

Reg erf(Reg x) {
  return saturating_odd(
      x, 3.92,
      {1.12837915, 0.190406942, 0.0527487911, 0.0037656387, 0.000284883445, 2.05008665e-06},
      {1, 0.5020765, 0.114109313, 0.01496926, 0.00116254121, 3.80917462e-05});
}

}  // namespace supple::kernel

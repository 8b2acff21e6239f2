#include "kernel/math.h"

#include <limits>
#include <numbers>
#include <ranges>

namespace supple::kernel {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
constexpr double kLn2High = 0x1.62e4p-1, kLn2Low = std::numbers::ln2 - kLn2High;

using Coefficients = std::initializer_list<double>;

/// The constant term comes first. Fitted coefficients are minimax in relative error.
Reg polynomial(Reg x, Coefficients coefficients) {
  Reg sum;
  for (const double c : std::views::reverse(coefficients)) {
    sum = sum ? fma(sum, x, constant(x, c)) : constant(x, c);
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

/// x == mantissa * 2^exponent, with the mantissa in [sqrt(1/2), sqrt(2)).
struct Split {
  Reg mantissa, exponent;
};

Split split(Reg x) {
  Builder& b = *x.builder;
  constexpr int32_t kRootHalf = 0x3f3504f3;
  const Reg subnormal = x < 0x1p-126;
  const Reg bits = b.reinterpret(select(subnormal, x * 0x1p24, x), DType::I32) - kRootHalf;
  return {b.reinterpret((bits & 0x7fffff) + kRootHalf, DType::F32),
          b.convert(b.shift_right(bits, 23), DType::F32) -
              select(subnormal, constant(x, 24), constant(x, 0))};
}

/// The logarithm of a positive finite float32, in the type given.
Reg finite_log(Reg x, DType dtype) {
  const auto [mantissa, exponent] = split(x);
  const Reg m = x.builder->convert(mantissa, dtype), e = x.builder->convert(exponent, dtype);
  // log m = 2 atanh s
  const Reg s = (m - 1) / (m + 1), square = s * s;
  const Reg series =
      dtype == DType::F32
          ? polynomial(square, {2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9})
          : polynomial(square, {2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13});
  return fma(e, constant(e, kLn2High), fma(e, constant(e, kLn2Low), s * series));
}

Reg round(Reg x) { return x.builder->instruction(Op::Round, x); }

/// sin(x + quarters * pi / 2)
Reg shifted_sine(Reg x, int quarters) {
  Builder& b = *x.builder;
  // 2 / pi in parts of 29 bits. Each one's product with a float32 is exact in a double, and so
  // whole turns can be dropped from it, however large x is.
  constexpr std::array kQuartersPerRadian = {0x145f306dp-29,  0x19391054p-58,  0x14fe13abp-87,
                                             0x1d1f534dp-116, 0x1b81b6c5p-145, 0x5664f10p-174,
                                             0x1c820ff2p-203};
  const Reg wide = b.convert(x, DType::F64);
  Reg turned = constant(wide, 0), quadrant = constant(wide, quarters);
  for (const double part : kQuartersPerRadian) {
    const Reg product = wide * part;
    turned = turned + fma(round(product * 0.25), constant(wide, -4), product);
    const Reg whole = round(turned);
    turned = turned - whole;
    quadrant = quadrant + whole;
  }
  const Reg r = turned * (std::numbers::pi / 2), square = r * r;
  const Reg sine =
      fma(r * square, polynomial(square, {-1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880}), r);
  const Reg cosine =
      polynomial(square, {1, -1.0 / 2, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800});
  const Reg n = b.convert(quadrant, DType::I32),
            magnitude = b.convert(select((n & 1) == 0, sine, cosine), DType::F32);
  return select((n & 2) == 0, magnitude, -magnitude);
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
  const Reg result = finite_log(x, DType::F32);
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

Reg pow(Reg x, Reg y) {
  Builder& b = *x.builder;
  // The exponential magnifies the logarithm's error, so that is kept in a double.
  const Reg base = abs(x), is_finite = (constant(x, 0) < base) & (base < kInfinity);
  const Reg special = b.convert(select(base == 0, constant(x, -kInfinity), base), DType::F64);
  const Reg z = select(is_finite, finite_log(base, DType::F64), special) * b.convert(y, DType::F64);
  const Reg high = b.convert(z, DType::F32),
            low = b.convert(z - b.convert(high, DType::F64), DType::F32);
  const Reg rough = exp(high), magnitude = select((abs(high) < 128) & (rough < kInfinity),
                                                  fma(rough, low, rough), rough);

  const Reg is_whole = round(y) == y, is_odd = is_whole & ~(round(y * 0.5) == y * 0.5);
  const Reg is_negative = b.reinterpret(x, DType::I32) < 0;
  const Reg real =
      select((y == 0) | ((base == 1) & ((x == 1) | is_whole)), constant(x, 1), magnitude);
  return select(is_negative & is_finite & ~is_whole,
                constant(x, std::numeric_limits<double>::quiet_NaN()),
                select(is_negative & is_odd, -real, real));
}

Reg sin(Reg x) { return select(x == 0, x, shifted_sine(x, 0)); }
Reg cos(Reg x) { return shifted_sine(x, 1); }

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

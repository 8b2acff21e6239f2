#include <cmath>
#include <complex>
#include <numbers>

#include "ops/approximation.h"
#include "ops/special_functions.h"

namespace supple::ops {
namespace {

using Exact = long double;
using Complex = std::complex<Exact>;
using std::numbers::pi;
constexpr Exact kPi = std::numbers::pi_v<Exact>;

/// Hankel's series is precise from here on, where the library's functions begin not to be.
constexpr Exact kFar = 25;

/// K(z) over sqrt(pi / 2z) exp(-z). The other functions are K along other directions.
Complex hankel_series(int order, Complex z) {
  Complex sum = 0, term = 1;
  for (int k = 1; k < 45; ++k) {
    const Exact factor = (4 * order * order) - (((2 * k) - 1) * ((2 * k) - 1));
    sum += std::exchange(term, term * factor / (z * (8.0L * k)));
  }
  return sum;
}

/// `exact(x) / x^order` for x up to `limit`, which is smooth in x^2.
Value near_zero(int order, Value x, double limit, const std::function<Exact(Exact)>& exact) {
  const Value even = fitted(x * x, 0, limit * limit, [&](Exact square) {
    return exact(std::sqrt(square)) / (order == 0 ? 1 : std::sqrt(square));
  });
  return order == 0 ? even : even * x;
}

/// `exact(x) / sqrt(x)` for x from `limit` on.
Value far_out(Value x, double limit, const std::function<Exact(Exact)>& exact) {
  return fitted(1 / x, 0, 1 / limit, [&](Exact inverse) { return exact(1 / inverse); }) / sqrt(x);
}

constexpr double kFirstWave = 5;

/// J and Y from `kFirstWave` on: the real and the imaginary part of a decaying wave.
Value wave(int order, Value x, bool imaginary) {
  const auto amplitude = [&](Exact t) {
    if (t > kFar) {
      return hankel_series(order, {0, -t}) *
             std::polar(std::sqrt(2 / kPi), -kPi * ((2 * order) + 1) / 4);
    }
    return Complex(std::cyl_bessel_jl(order, t), std::cyl_neumannl(order, t)) *
           std::polar(std::sqrt(t), -t);
  };
  const Value a = far_out(x, kFirstWave, [&](Exact t) { return amplitude(t).real(); });
  const Value b = far_out(x, kFirstWave, [&](Exact t) { return amplitude(t).imag(); });
  const Value cosine = apply(Op::Cos, x), sine = apply(Op::Sin, x);
  return imaginary ? a * sine + b * cosine : a * cosine - b * sine;
}

Value with_parity(int order, Value x, Value of_magnitude) {
  return order == 0 ? of_magnitude : where(less(x, 0), -of_magnitude, of_magnitude);
}

}  // namespace

Value bessel_i(int order, bool scaled, Value x) {
  return in_float64(x, [&](Value y) {
    constexpr double kLimit = 8;
    const Value a = abs(y);
    const Value near = fitted(a, 0, kLimit, [&](Exact t) {
      return std::cyl_bessel_il(order, t) * std::exp(-t) / (order == 0 ? 1 : t);
    });
    const Value far = far_out(a, kLimit, [&](Exact t) {
      return t > kFar ? hankel_series(order, -t).real() / std::sqrt(2 * kPi)
                      : std::cyl_bessel_il(order, t) * std::exp(-t) * std::sqrt(t);
    });
    const Value result = where(less(a, kLimit), order == 0 ? near : near * a, far);
    return with_parity(order, y, scaled ? result : result * exp(a));
  });
}

Value bessel_k(int order, bool scaled, Value x) {
  return in_float64(x, [&](Value y) {
    constexpr double kLimit = 2;
    // What is left after the logarithm and the pole is smooth.
    const double sign = order == 0 ? -1 : 1;
    const auto first_kind = [&](Exact t) { return sign * std::cyl_bessel_il(order, t); };
    Value near =
        log(y) * near_zero(order, y, kLimit, first_kind) +
        near_zero(order, y, kLimit, [&](Exact t) {
          return std::cyl_bessel_kl(order, t) - (std::log(t) * first_kind(t)) - (order / t);
        });
    if (order == 1) near = where(equal(y, 0), INFINITY, near + 1 / y);
    const Value far = far_out(y, kLimit, [&](Exact t) {
      return t > kFar ? hankel_series(order, t).real() * std::sqrt(kPi / 2)
                      : std::cyl_bessel_kl(order, t) * std::exp(t) * std::sqrt(t);
    });
    return where(less(y, kLimit), scaled ? near * exp(y) : near, scaled ? far : far * exp(-y));
  });
}

Value bessel_j(int order, Value x) {
  return in_float64(x, [&](Value y) {
    const Value near =
        near_zero(order, y, kFirstWave, [&](Exact t) { return std::cyl_bessel_jl(order, t); });
    return where(less(abs(y), kFirstWave), near, with_parity(order, y, wave(order, abs(y), false)));
  });
}

Value bessel_y(int order, Value x) {
  return in_float64(x, [&](Value y) {
    const auto first_kind = [&](Exact t) { return 2 / kPi * std::cyl_bessel_jl(order, t); };
    Value near = log(y) * near_zero(order, y, kFirstWave, first_kind) +
                 near_zero(order, y, kFirstWave, [&](Exact t) {
                   return std::cyl_neumannl(order, t) - (std::log(t) * first_kind(t)) +
                          (2 * order / (kPi * t));
                 });
    if (order == 1) near = where(equal(y, 0), -HUGE_VAL, near - (2 / pi) / y);
    return where(less(y, kFirstWave), near, wave(order, y, true));
  });
}

Value spherical_bessel_j0(Value x) {
  return in_float64(x, [](Value y) {
    return where(equal(y, 0), 1, where(is_infinite(y), 0, apply(Op::Sin, y) / y));
  });
}

}  // namespace supple::ops

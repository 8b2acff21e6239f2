#include <cmath>
#include <numbers>

#include "ops/approximation.h"
#include "ops/special_functions.h"

namespace supple::ops {
namespace {

using std::numbers::sqrt2;

long double exact_scaled_erfc(long double x) {
  if (x < 10) return std::exp(x * x) * std::erfc(x);
  long double sum = 0, term = std::numbers::inv_sqrtpi_v<long double> / x;
  for (int k = 1; k < 60; k += 2) sum += std::exchange(term, -term * k / (2 * x * x));
  return sum;
}

Value scaled_erfc_of_magnitude(Value x) {
  const Value t = 3 / (abs(x) + 3);
  return t * fitted(t, 0, 1, [](long double u) { return exact_scaled_erfc((3 / u) - 3) / u; });
}

/// z / erf(z), where w is -log(1 - erf(z)^2).
long double exact_inverse_ratio(long double w) {
  const long double y = std::sqrt(-std::expm1(-w)), rest = std::exp(-w) / (1 + y);
  long double low = 0, high = 32;
  for (int step = 0; step < 80; ++step) {
    const long double z = (low + high) / 2;
    ((y < 0.5 ? std::erf(z) < y : std::erfc(z) > rest) ? low : high) = z;
  }
  return low / y;
}

/// `rest` is 1 - y^2, which the caller can work out without losing the tails.
Value inverse_erf(Value y, Value rest) {
  constexpr double kCentre = 4, kMost = 800;
  const Value w = -log(rest);
  const Value centre = fitted(w, 0, kCentre, exact_inverse_ratio);
  const Value tail =
      sqrt(w) * fitted(log(w), std::log(kCentre), std::log(kMost), [](long double u) {
        return exact_inverse_ratio(std::exp(u)) * std::exp(-u / 2);
      });
  return y * where(less(w, kCentre), centre, where(equal(rest, 0), INFINITY, tail));
}

}  // namespace

Value erfc(Value x) {
  return in_float64(x, [](Value y) {
    const Value tail = exp(-y * y) * scaled_erfc_of_magnitude(y);
    return where(less(y, 0), 2 - tail, tail);
  });
}

Value scaled_erfc(Value x) {
  return in_float64(x, [](Value y) {
    const Value tail = scaled_erfc_of_magnitude(y);
    return where(less(y, 0), exp(y * y) * 2 - tail, tail);
  });
}

Value inverse_erf(Value x) {
  return widened(x, [](Value y) { return inverse_erf(y, (1 - y) * (y + 1)); });
}

Value normal_quantile(Value p) {
  return widened(p, [](Value q) { return inverse_erf(q * 2 - 1, q * 4 * (1 - q)) * sqrt2; });
}

Value log_normal_cdf(Value x) {
  return in_float64(x, [](Value y) {
    const Value t = y / sqrt2, half = scaled_erfc_of_magnitude(t) / 2;
    return where(less(y, 0), log(half) - t * t, apply(Op::Log1p, -exp(-t * t) * half));
  });
}

}  // namespace supple::ops

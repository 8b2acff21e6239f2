#include <cmath>
#include <numbers>

#include "ops/approximation.h"
#include "ops/special_functions.h"

namespace supple::ops {
namespace {

using std::numbers::pi;

/// The asymptotic series reach float64's precision from here on.
constexpr int kFar = 10;
/// B2, B4 and so on.
constexpr std::array kBernoulli = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

/// The sum of B(n) / (divisor(n) x^n) over even n.
template <class Divisor>
Value bernoulli_series(Value x, Divisor divisor) {
  const Value step = 1 / (x * x);
  Value sum = like(x, 0);
  for (auto i = std::ssize(kBernoulli); i > 0; --i)
    sum = (sum + kBernoulli[i - 1] / divisor(2 * static_cast<double>(i))) * step;
  return sum;
}

Value is_whole(Value x) { return equal(apply(Op::Floor, x), x); }
/// pi x, less whole half turns.
Value half_turns(Value x) { return (x - apply(Op::Round, x)) * pi; }

Value positive_log_gamma(Value x) {
  // Taking the zeros at 1 and 2 out as factors keeps the result precise near them.
  const Value is_small = less(x, 1);
  const Value smooth = fitted(where(is_small, x + 1, x), 1, 3,
                              [](long double t) { return std::lgamma(t) / ((t - 1) * (t - 2)); });
  const Value near = (x - 1) * where(is_small, x, x - 2) * smooth;

  const Value is_far = greater(x, kFar), z = where(is_far, x, x + (kFar - 3));
  Value skipped = x;
  for (int k = 1; k < kFar - 3; ++k) skipped = skipped * (x + k);
  const Value stirling = (z - 0.5) * (log(z) - 1) + ((std::log(2 * pi) - 1) / 2) +
                         z * bernoulli_series(z, [](double n) { return n * (n - 1); });
  const Value divisor = where(is_small, x, where(less(x, 3) | is_far, 1, skipped));
  return where(less(x, 3), near, stirling) - log(divisor);
}

Value digamma(Value x) {
  const Value y = where(less(x, 0), 1 - x, x), z = y + kFar;
  Value result = log(z) - 0.5 / z - bernoulli_series(z, [](double n) { return n; });
  for (int k = kFar - 1; k >= 0; --k) result = result - 1 / (k == 0 ? y : y + k);
  const Value cotangent = apply(Op::Cos, half_turns(x)) / apply(Op::Sin, half_turns(x));
  return where(less(x, 0), where(is_whole(x), NAN, result - cotangent * pi), result);
}

/// By the formula of Euler and Maclaurin.
Value positive_zeta(Value s, Value q) {
  const Value z = q + kFar, first = power(z, -s);
  Value sum = power(z, 1 - s) / (s - 1) + first / 2, term = first * s / z / 2;
  for (int i = 0; i < std::ssize(kBernoulli); ++i) {
    const double n = 2 * (i + 1);
    sum = sum + term * kBernoulli[i];
    term = term * (s + (n - 1)) / z * (s + n) / z / ((n + 1) * (n + 2));
  }
  for (int k = kFar - 1; k >= 0; --k) sum = sum + power(q + k, -s);
  return sum;
}

}  // namespace

Value log_gamma(Value x) {
  return in_float64(x, [](Value y) {
    const Value mirrored = positive_log_gamma(abs(y));
    const Value reflected = std::log(pi) - log(-y) - log(abs(apply(Op::Sin, half_turns(y))));
    return where(is_infinite(y), INFINITY, where(less(y, 0), reflected - mirrored, mirrored));
  });
}

Value polygamma(int64_t n, Value x) {
  if (n < 0) throw CompileError("the order must not be negative, but is {}", n);
  if (n == 0) return in_float64(x, digamma);
  const double s = static_cast<double>(n) + 1;
  return in_float64(
      x, [&](Value y) { return zeta(like(y, s), y) * (std::tgamma(s) * (n % 2 == 0 ? -1 : 1)); });
}

Value zeta(Value s, Value q) {
  return in_float64(q, [&](Value start) {
    const Value order = build::convert(s, DType::F64), is_negative = less(start, 0);
    // The terms with a negative base are the difference of two further sums.
    const Value fraction = start - apply(Op::Floor, start);
    const Value below = positive_zeta(order, 1 - fraction) - positive_zeta(order, 1 - start);
    const Value above = positive_zeta(order, where(is_negative, fraction, start));
    const Value across = where(is_whole(order / 2), above + below,
                               where(is_whole(order), above - below, like(below, NAN)));
    const Value is_pole = equal(order, 1) | (logical_not(greater(start, 0)) & is_whole(start));
    return where(less(order, 1), NAN, where(is_pole, INFINITY, where(is_negative, across, above)));
  });
}

}  // namespace supple::ops

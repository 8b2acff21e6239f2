#include "ops/trigonometry.h"

#include <cmath>
#include <numbers>

#include "ops/approximation.h"
#include "ops/bits.h"

namespace supple::ops {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

/// From here on, adding 1 to a square changes nothing.
constexpr double kHuge = 1e9;

/// The smaller magnitude over the larger: 0 for two zeros, and 1 for two infinities.
Value ratio_of(Value a, Value b) {
  const Value small = minimum(abs(a), abs(b)), large = maximum(abs(a), abs(b));
  return where(equal(large, 0), 0, where(equal(small, large), 1, small / large));
}

Value other_leg(Value x) { return sqrt((1 - x) * (x + 1)); }

Value second_kind(Value x, Value degree) {
  const Value a = abs(x), count = degree + 1, angle = acos(a), area = acosh(a);
  const Value magnitude = where(less(a, 1), apply(Op::Sin, count * angle) / other_leg(a),
                                where(equal(a, 1), count, sinh(count * area) / sinh(area)));
  const Value is_odd = equal(apply(Op::Floor, count / 2), count / 2);
  return where(less(x, 0) & is_odd, -magnitude, magnitude);
}

}  // namespace

Value tan(Value x) { return apply(Op::Sin, x) / apply(Op::Cos, x); }

Value atan2(Value y, Value x) {
  const Value t = ratio_of(y, x);
  const Value octant = t * fitted(t * t, 0, 1, [](long double square) {
                         return std::atan(std::sqrt(square)) / std::sqrt(square);
                       });
  const Value quadrant = where(less(abs(x), abs(y)), (pi / 2) - octant, octant);
  return copy_sign(where(sign_bit(x), pi - quadrant, quadrant), y);
}

Value atan(Value x) { return atan2(x, like(x, 1)); }
Value asin(Value x) { return atan2(x, other_leg(x)); }
Value acos(Value x) { return atan2(other_leg(x), x); }

Value sinh(Value x) {
  const Value a = abs(x), grown = apply(Op::Expm1, a);
  return copy_sign(where(less(a, 20), (grown + grown / (grown + 1)) * 0.5, cosh(a)), x);
}

Value cosh(Value x) {
  // exp(x) itself would overflow a little too soon.
  const Value root = exp(abs(x) * 0.5), half = root * 0.5 * root;
  return half + 0.25 / half;
}

Value asinh(Value x) {
  const Value a = abs(x), is_huge = greater(a, kHuge);
  const Value excess = where(is_huge, a - 1, a + a * a / (sqrt(a * a + 1) + 1));
  return copy_sign(apply(Op::Log1p, excess) + where(is_huge, ln2, like(x, 0)), x);
}

Value acosh(Value x) {
  const Value t = x - 1, is_huge = greater(x, kHuge);
  const Value excess = where(is_huge, t, t + sqrt(t) * sqrt(t + 2));
  return apply(Op::Log1p, excess) + where(is_huge, ln2, like(x, 0));
}

Value atanh(Value x) { return copy_sign(apply(Op::Log1p, abs(x) * 2 / (1 - abs(x))) * 0.5, x); }

Value hypot(Value a, Value b) {
  const Value t = ratio_of(a, b);
  return where(is_infinite(a) | is_infinite(b), INFINITY,
               maximum(abs(a), abs(b)) * sqrt(t * t + 1));
}

Value chebyshev(Chebyshev kind, Value x, Value degree) {
  return in_float64(x, [&](Value y) {
    const Value n = apply(Op::Trunc, build::convert(degree, DType::F64));
    Value result = second_kind(y, n);
    if (kind != Chebyshev::U) {
      const Value weight = kind == Chebyshev::T ? -y : like(y, kind == Chebyshev::V ? -1 : 1);
      result = result + weight * second_kind(y, n - 1);
    }
    return where(less(n, 0), 0, where(equal(n, 0), 1, result));
  });
}

}  // namespace supple::ops

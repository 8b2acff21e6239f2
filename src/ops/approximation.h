#pragma once

#include <functional>

#include "ops/elementwise.h"

/// What the special functions are built from.
namespace supple::ops {

/// A polynomial in `x` that equals `exact` on [low, high] to the precision of x's type. `exact`
/// must be smooth there, and of one magnitude. It runs while compiling, so there are no tables.
Value fitted(Value x, double low, double high,
             const std::function<long double(long double)>& exact);

/// Computes `function` in float64, and rounds once at the end.
template <class Function>
Value in_float64(Value x, Function function) {
  return build::convert(function(build::convert(x, DType::F64)), x.dtype());
}

inline Value abs(Value x) { return apply(Op::Abs, x); }
inline Value sqrt(Value x) { return apply(Op::Sqrt, x); }
inline Value exp(Value x) { return apply(Op::Exp, x); }
inline Value log(Value x) { return apply(Op::Log, x); }
inline Value less(Value a, double b) { return less(a, like(a, b)); }
inline Value greater(Value a, double b) { return less(like(a, b), a); }
inline Value equal(Value a, double b) { return equal(a, like(a, b)); }
inline Value where(Value condition, double a, Value b) { return where(condition, like(b, a), b); }
inline Value operator-(double a, Value b) { return like(b, a) - b; }
using supple::operator-;

}  // namespace supple::ops

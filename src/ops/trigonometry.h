#pragma once

#include "ops/elementwise.h"

/// These take float32 or float64.
namespace supple::ops {

Value tan(Value x);
Value atan2(Value y, Value x);
Value atan(Value x);
Value asin(Value x);
Value acos(Value x);
Value sinh(Value x);
Value cosh(Value x);
Value asinh(Value x);
Value acosh(Value x);
Value atanh(Value x);
Value hypot(Value a, Value b);

/// Chebyshev's polynomials of the first to the fourth kind. The degree is cut to an integer, and
/// a negative one gives 0.
enum class Chebyshev : uint8_t { T, U, V, W };
Value chebyshev(Chebyshev kind, Value x, Value degree);

}  // namespace supple::ops

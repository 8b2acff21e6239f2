#pragma once

#include "ops/elementwise.h"

namespace supple::ops {

/// The same bytes as another type. If the widths differ, the last axis grows or shrinks.
Value reinterpret(Value x, DType dtype);

/// These take floats.
Value sign_bit(Value x);
Value copy_sign(Value magnitude, Value sign);
Value next_after(Value x, Value toward);

struct FloatParts {
  Value mantissa, exponent;
};
/// As C's `frexp`: the mantissa is in [0.5, 1), and the exponent is an i32.
FloatParts split_float(Value x);

}  // namespace supple::ops

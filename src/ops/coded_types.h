#pragma once

#include "ops/elementwise.h"

/// The meaning of the floats and integers that are narrower than any arithmetic.
namespace supple::ops {

/// How many bits of its byte an element of a coded type uses.
int code_bits(DType dtype);
/// The plain type that holds every value of `dtype`: i8, u8 or f32, or `dtype` if it is not coded.
DType decoded_type(DType dtype);
/// The least and greatest values of an integer type of at most 32 bits, coded or not.
Interval integer_range(DType dtype);

struct Narrowing {
  /// Whether an 8-bit float takes its greatest value, rather than infinity or NaN, on overflow.
  bool saturate = true;
  /// For f8e8m0. Other floats round to the nearest, and ties go to even.
  enum class Rounding : uint8_t { Up, Down, Nearest } rounding = Rounding::Up;
};
/// Converts between any two types. Into a coded integer, integers wrap around, and floats that do
/// not fit give 0, as in ml_dtypes.
Value cast(Value x, DType dtype, const Narrowing& narrowing = {});

}  // namespace supple::ops

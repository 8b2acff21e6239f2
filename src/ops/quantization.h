#pragma once

#include "ops/coded_types.h"

/// A zero point is optional throughout. It and the scale broadcast against their tensor.
namespace supple::ops {

/// Rounds `scaled`, which has been divided by its scale, and saturates it.
Value quantize(Value scaled, Value zero, DType dtype, const Narrowing& narrowing = {});
Value dequantize(Value x, Value scale, Value zero, DType dtype);

struct Quantized {
  Value values, scale, zero;
};
/// To u8, with the scale that just covers zero and every element.
Quantized quantize_to_fit(Value x);

/// Exact i32 products of 8-bit operands, less their zero points.
Value integer_matmul(Value a, Value a_zero, Value b, Value b_zero);
Value integer_convolution(Value x, Value x_zero, Value weights, Value weights_zero,
                          build::Sliding sliding, int64_t groups);

/// Splits `axis` into [count, length], with zeros at the end or without what is left over.
Value in_rows(Value x, int axis, Size count, Size length);
/// Reads the last axis as a stream of `from`-bit fields, lowest bit first, and gives its first
/// `count` fields of `to` bits, as `dtype`. Zeros follow the end of the stream.
Value regroup_bits(Value x, int64_t from, int64_t to, Size count, DType dtype);

}  // namespace supple::ops

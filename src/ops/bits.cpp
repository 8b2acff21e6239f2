#include "ops/bits.h"

#include "ops/reduction.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

using build::bitcast;
using build::convert;

DType bits_type(DType dtype) {
  return dtype_of(NumberKind::Unsigned, byte_width(dtype)).value_or(DType::U64);
}

Value word(Value like_this, uint64_t bits) {
  return scalar(like_this.graph(), like_this.dtype(), static_cast<int64_t>(bits));
}
Value shift_left(Value x, int count) { return apply(Op::ShiftLeft, {x, word(x, count)}); }
Value shift_right(Value x, int count) { return apply(Op::ShiftRight, {x, word(x, count)}); }
Value top_bit(Value bits) { return word(bits, uint64_t{1} << (8 * byte_width(bits.dtype()) - 1)); }

// Kernels hold 16-bit floats as float32, so their bits are worked out from that. A float16's
// fields line up with those of a float32 that is smaller by this factor, subnormals included.
constexpr double kHalfScale = 0x1p112;

Value to_bits(Value x) {
  if (x.dtype() == DType::Bool) return convert(x, DType::U8);
  if (compute_type(x.dtype()) == x.dtype()) return bitcast(x, bits_type(x.dtype()));
  const Value wide = convert(x, DType::F32), upper = shift_right(to_bits(wide), 16);
  if (x.dtype() == DType::BF16) return convert(upper, DType::U16);
  const Value fields = shift_right(to_bits(wide * (1 / kHalfScale)), 13) & word(upper, 0x7fff);
  return convert(fields | (upper & word(upper, 0x8000)), DType::U16);
}

Value from_bits(Value bits, DType dtype) {
  if (dtype == DType::Bool) return convert(bits, dtype);
  if (compute_type(dtype) == dtype) return bitcast(bits, dtype);
  const Value wide = convert(bits, DType::U32), upper = shift_left(wide, 16);
  if (dtype == DType::BF16) return convert(bitcast(upper, DType::F32), dtype);
  const Value magnitude = wide & word(wide, 0x7fff);
  const Value not_finite =
      where(less(magnitude, word(wide, 0x7c00)), word(wide, 0), word(wide, 0x7f800000));
  const Value fields = shift_left(magnitude, 13) | not_finite | (upper & top_bit(upper));
  return convert(bitcast(fields, DType::F32) * kHalfScale, dtype);
}

/// Where each narrow part lies in a wide word. Every target is little-endian.
Value part_shifts(Graph& graph, DType wide, DType narrow) {
  return convert(build::iota(graph, {byte_width(wide) / byte_width(narrow)},
                             build::axis_variable(0) * 8 * byte_width(narrow)),
                 wide);
}

}  // namespace

Value reinterpret(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  Graph& graph = x.graph();
  const DType from = bits_type(x.dtype()), to = bits_type(dtype);
  Value bits = to_bits(x);
  if (from != to && x.rank() == 0)
    throw CompileError("cannot view a scalar as a type of another width");
  if (byte_width(from) > byte_width(to)) {
    bits = convert(apply(Op::ShiftRight, {unsqueeze(bits, -1), part_shifts(graph, from, to)}), to);
    bits = build::reshape(bits, merge_axes(bits.shape(), x.rank() - 1, x.rank() + 1));
  } else if (from != to) {
    const Value shifts = part_shifts(graph, to, from);
    graph.require(eq(mod(x.size(-1), shifts.count()), 0), "the last dimension of ", x.shape(),
                  " must be a multiple of ", shifts.count());
    Shape shape = with_axis(x.shape(), x.rank(), shifts.count());
    shape[x.rank() - 1] = floor_div(x.size(-1), shifts.count());
    bits =
        sum(apply(Op::ShiftLeft, {convert(build::reshape(bits, shape), to), shifts}), {{x.rank()}});
  }
  return from_bits(bits, dtype);
}

Value sign_bit(Value x) {
  const Value bits = to_bits(x);
  return logical_not(less(bits, top_bit(bits)));
}

Value copy_sign(Value magnitude, Value sign) {
  const Value positive = apply(Op::Abs, magnitude);
  return where(sign_bit(sign), -positive, positive);
}

Value next_after(Value x, Value toward) {
  const Value bits = to_bits(x), one = word(bits, 1), zero = like(x, 0);
  const Value grows = equal(less(x, toward), less(zero, x));
  const Value next = where(equal(x, zero), (to_bits(toward) & top_bit(bits)) | one,
                           where(grows, bits + one, bits - one));
  return where(is_nan(x) | is_nan(toward), x + toward,
               where(equal(x, toward), toward, from_bits(next, x.dtype())));
}

FloatParts split_float(Value x) {
  // After this scaling nothing is subnormal.
  const Value wide = convert(x, DType::F64),
              is_tiny = less(apply(Op::Abs, wide), like(wide, 1e-300));
  const Value bits = to_bits(where(is_tiny, wide * 0x1p64, wide));
  const Value field = word(bits, uint64_t{0x7ff} << 52);
  const Value mantissa =
      from_bits((bits & logical_not(field)) | to_bits(like(wide, 0.5)), DType::F64);
  const Value biased = convert(shift_right(bits & field, 52), DType::I32);
  const Value stays = equal(x, like(x, 0)) | is_infinite(x) | is_nan(x);
  return {where(stays, x, convert(mantissa, x.dtype())),
          where(stays, like(biased, 0), biased - 1022 - convert(is_tiny, DType::I32) * 64)};
}

}  // namespace supple::ops

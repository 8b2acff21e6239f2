#include "ops/coded_types.h"

#include <cmath>
#include <limits>

namespace supple::ops {
namespace {

using build::bitcast;
using build::convert;
using enum DType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// A float with a sign bit and subnormals.
struct Format {
  int exponent_bits, fraction_bits, bias;
  int greatest;  // the code of the greatest finite value
  /// 0 if there is none. A NaN with the code of negative zero leaves the type just one zero.
  int infinity = 0, nan = 0;

  int sign() const { return 1 << (exponent_bits + fraction_bits); }
};

Format format_of(DType dtype) {
  switch (dtype) {
    case F8E4M3FN: return {4, 3, 7, 0x7e, 0, 0x7f};
    case F8E4M3FNUZ: return {4, 3, 8, 0x7f, 0, 0x80};
    case F8E5M2: return {5, 2, 15, 0x7b, 0x7c, 0x7e};
    case F8E5M2FNUZ: return {5, 2, 16, 0x7f, 0, 0x80};
    case F6E2M3: return {2, 3, 1, 0x1f};
    case F6E3M2: return {3, 2, 3, 0x1f};
    case F4E2M1: return {2, 1, 1, 0x7};
    default: throw InternalError("{} is no coded float with a sign", name(dtype));
  }
}

Value masked(Value x, int64_t mask) { return x & scalar(x.graph(), x.dtype(), mask); }
Value shift_left(Value x, int count) { return apply(Op::ShiftLeft, {x, like(x, count)}); }
Value shift_right(Value x, int count) { return apply(Op::ShiftRight, {x, like(x, count)}); }
Value is(Value x, int number) { return equal(x, like(x, number)); }
Value exceeds(Value x, int number) { return less(like(x, number), x); }

Value decode_float(Value code, const Format& format) {
  const Value fields = masked(code, format.sign() - 1);
  const Value normal =
      bitcast(shift_left(fields, 23 - format.fraction_bits) + ((127 - format.bias) << 23), F32);
  const Value subnormal =
      convert(fields, F32) * std::ldexp(1, 1 - format.bias - format.fraction_bits);
  Value value = where(is(shift_right(fields, format.fraction_bits), 0), subnormal, normal);
  if (format.nan != 0) {
    value =
        where(format.nan == format.sign() ? is(code, format.nan) : exceeds(fields, format.greatest),
              like(value, kNan), value);
  }
  if (format.infinity != 0)
    value = where(is(fields, format.infinity), like(value, kInfinity), value);
  return where(is(masked(code, format.sign()), 0), value, -value);
}

Value decode(Value x) {
  const DType dtype = x.dtype(), plain = decoded_type(dtype);
  if (plain == dtype) return x;
  if (is_integer(plain)) {
    const int unused = 8 - code_bits(dtype);
    return shift_right(shift_left(bitcast(x, plain), unused), unused);
  }
  const Value code = convert(bitcast(x, U8), I32);
  if (dtype != F8E8M0) return decode_float(code, format_of(dtype));
  const Value power = bitcast(maximum(shift_left(code, 23), like(code, 1 << 22)), F32);
  return where(is(code, 0xff), like(power, kNan), power);
}

/// The layout of f32 or f64.
struct Wide {
  DType bits;
  int fraction_bits, bias;
};
Wide layout_of(Value x) { return x.dtype() == F32 ? Wide{I32, 23, 127} : Wide{I64, 52, 1023}; }

Value encode_float(Value x, const Format& format, bool saturate) {
  const Wide wide = layout_of(x);
  // Every format has overflowed by this limit.
  const Value size = minimum(apply(Op::Abs, x), like(x, 0x1p20));
  const Value bits = bitcast(size, wide.bits);
  const int least = 1 - format.bias;
  const Value exponent =
      maximum(shift_right(bits, wide.fraction_bits) - wide.bias, like(bits, least));
  const Value per_step = bitcast(
      shift_left(like(bits, wide.bias + format.fraction_bits) - exponent, wide.fraction_bits),
      x.dtype());
  // The steps include the leading one, so a fraction that rounds up carries into the exponent.
  Value code = shift_left(exponent - least, format.fraction_bits) +
               convert(apply(Op::Round, size * per_step), wide.bits);
  const int beyond = format.infinity != 0 ? format.infinity : format.nan;
  code = where(exceeds(code, format.greatest),
               like(code, saturate || beyond == 0 ? format.greatest : beyond), code);
  code = where(is_nan(x), like(code, format.nan), code);
  Value negative = less(bitcast(x, wide.bits), like(bits, 0));
  if (format.nan == format.sign()) negative = negative & exceeds(code, 0);
  return where(negative, code | like(code, format.sign()), code);
}

Value encode_power_of_two(Value x, const Narrowing& narrowing) {
  // In f64, the subnormals of f32 are normal.
  const Value size = apply(Op::Abs, convert(x, F64));
  const Wide wide = layout_of(size);
  const int64_t unit = int64_t{1} << wide.fraction_bits;
  const int64_t nudge = narrowing.rounding == Narrowing::Rounding::Up        ? unit - 1
                        : narrowing.rounding == Narrowing::Rounding::Nearest ? unit / 2
                                                                             : 0;
  const Value nudged = bitcast(size, wide.bits) + scalar(x.graph(), wide.bits, nudge);
  const Value code = clamp(shift_right(nudged, wide.fraction_bits) - (wide.bias - 127),
                           like(nudged, 0), like(nudged, narrowing.saturate ? 0xfe : 0xff));
  return where(less(size, like(size, kInfinity)), code, like(code, 0xff));
}

Value encode_integer(Value x, DType dtype) {
  if (is_float(x.dtype())) {
    const Interval range = integer_range(dtype);
    const auto bound = [&](int64_t number) { return scalar(x.graph(), x.dtype(), number); };
    x = where(less(bound(range.low - 1), x) & less(x, bound(range.high + 1)), x, bound(0));
  }
  return masked(convert(x, I32), (1 << code_bits(dtype)) - 1);
}

Value encode(Value x, DType dtype, const Narrowing& narrowing) {
  if (is_integer(decoded_type(dtype))) return encode_integer(x, dtype);
  if (dtype == F8E8M0) return encode_power_of_two(x, narrowing);
  return encode_float(x.dtype() == F64 ? x : convert(x, F32), format_of(dtype), narrowing.saturate);
}

}  // namespace

int code_bits(DType dtype) {
  if (dtype == I2 || dtype == U2) return 2;
  if (dtype == I4 || dtype == U4 || dtype == F4E2M1) return 4;
  return dtype == F6E2M3 || dtype == F6E3M2 ? 6 : static_cast<int>(8 * byte_width(dtype));
}

DType decoded_type(DType dtype) {
  if (dtype == I2 || dtype == I4) return I8;
  if (dtype == U2 || dtype == U4) return U8;
  return is_coded(dtype) ? F32 : dtype;
}

Interval integer_range(DType dtype) {
  if (!is_integer(decoded_type(dtype)) || code_bits(dtype) > 32)
    throw CompileError("needs integers of at most 32 bits, but has {}", name(dtype));
  const int64_t count = int64_t{1} << code_bits(dtype);
  return is_signed(decoded_type(dtype)) ? Interval{-count / 2, count / 2 - 1}
                                        : Interval{0, count - 1};
}

Value cast(Value x, DType dtype, const Narrowing& narrowing) {
  if (x.dtype() == dtype) return x;
  if (!is_coded(dtype)) return convert(decode(x), dtype);
  return bitcast(convert(encode(decode(x), dtype, narrowing), U8), dtype);
}

}  // namespace supple::ops

#include "kernel/elementwise.h"

#include <limits>

#include "kernel/math.h"

namespace supple::kernel {
namespace {

struct MathFunction {
  Op op;
  HostFunction library;
  Reg (*float32)(Reg);
};

constexpr auto kFunctions = std::to_array<MathFunction>({
    {Op::Exp, HostFunction::Exp, exp},
    {Op::Expm1, HostFunction::Expm1, expm1},
    {Op::Log, HostFunction::Log, log},
    {Op::Log1p, HostFunction::Log1p, log1p},
    {Op::Tanh, HostFunction::Tanh, tanh},
    {Op::Erf, HostFunction::Erf, erf},
    {Op::Sin, HostFunction::Sin, sin},
    {Op::Cos, HostFunction::Cos, cos},
    {Op::Pow, HostFunction::Pow, nullptr},
    {Op::Rem, HostFunction::Fmod, nullptr},
});

/// Steers round the two divisions that trap: by zero, and of the least integer by -1.
Reg safe_division(Op op, Reg a, Reg b) {
  const Reg by_zero = b == 0, by_minus_one = is_signed(b.dtype) ? b == -1 : by_zero;
  const Reg result =
      a.builder->instruction(op, a, select(by_zero | by_minus_one, constant(b, 1), b));
  return op == Op::Rem ? result
                       : select(by_zero, constant(a, 0), select(by_minus_one, -result, result));
}

/// The instructions are undefined for a count outside the width.
Reg safe_shift(Op op, Reg x, Reg count) {
  const int64_t last = (8 * byte_width(x.dtype)) - 1;
  const Reg fits = (count & ~last) == 0;
  const Reg shifted = x.builder->instruction(op, x, select(fits, count, constant(count, last)));
  const bool keeps_sign = op == Op::ShiftRight && is_signed(x.dtype);
  return keeps_sign ? shifted : select(fits, shifted, constant(x, 0));
}

}  // namespace

Reg elementwise(Op op, DType result, std::span<const Reg> x, const LibraryFunction& library) {
  Builder& b = *x[0].builder;
  if (op == Op::Convert) return b.convert(x[0], result);
  if (op == Op::Bitcast) return b.reinterpret(x[0], result);
  if (op == Op::ShiftLeft || op == Op::ShiftRight) return safe_shift(op, x[0], x[1]);
  if (op == Op::Select) return select(x[0], x[1], x[2]);
  if (op == Op::Min || op == Op::Max) return combine(op, x[0], x[1]);
  if ((op == Op::Div || op == Op::Rem) && !is_float(result)) return safe_division(op, x[0], x[1]);
  if (op == Op::Pow && x[0].dtype == DType::F32) return pow(x[0], x[1]);
  for (const MathFunction& function : kFunctions) {
    if (function.op != op) continue;
    if (function.float32 != nullptr && x[0].dtype == DType::F32) return function.float32(x[0]);
    return library(op, function.library, x[0], x.back());
  }
  return b.instruction(op, x[0], x.size() > 1 ? x[1] : Reg());
}

Reg combine(Op op, Reg a, Reg b) {
  const bool must_keep_nan = is_float(a.dtype) && (op == Op::Min || op == Op::Max);
  // The instruction keeps a NaN in its second operand. For a constant `b` the test folds away.
  const Reg result =
      must_keep_nan ? a.builder->instruction(op, b, a) : a.builder->instruction(op, a, b);
  return must_keep_nan ? select(b == b, result, b) : result;
}

Reg identity(Builder& builder, Op op, DType dtype) {
  const bool is_one = op == Op::Mul || op == Op::And, is_extreme = op == Op::Min || op == Op::Max;
  if (is_float(dtype)) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    return builder.real(is_extreme ? (op == Op::Min ? kInfinity : -kInfinity) : (is_one ? 1 : 0),
                        compute_type(dtype));
  }
  const int64_t lowest = is_signed(dtype) ? INT64_MIN >> (64 - 8 * byte_width(dtype)) : 0;
  return builder.integer(is_extreme ? (op == Op::Min ? ~lowest : lowest) : (is_one ? 1 : 0), dtype);
}

Reg combine_lanes(Op op, Reg vector) {
  Builder& b = *vector.builder;
  for (int width = vector.lanes / 2; width > 1; width /= 2) {
    std::vector<int> low, high;
    for (int i = 0; i < width; ++i) {
      low.push_back(i);
      high.push_back(width + i);
    }
    vector = combine(op, b.shuffle(vector, vector, low), b.shuffle(vector, vector, high));
  }
  return vector.lanes == 1
             ? vector
             : combine(op, b.lane(vector, b.integer(0)), b.lane(vector, b.integer(1)));
}

std::vector<Reg> transpose(std::vector<Reg> rows) {
  const auto count = static_cast<int>(rows.size());
  // Each round swaps the off-diagonal blocks of one size.
  for (int block = 1; block < count; block *= 2) {
    std::vector<int> upper, lower;
    for (int i = 0; i < count; ++i) {
      upper.push_back((i & block) == 0 ? i : count + i - block);
      lower.push_back((i & block) == 0 ? i + block : count + i);
    }
    for (int i = 0; i < count; ++i) {
      if ((i & block) != 0) continue;
      const Reg a = rows[i], b = rows[i + block];
      rows[i] = a.builder->shuffle(a, b, upper);
      rows[i + block] = a.builder->shuffle(a, b, lower);
    }
  }
  return rows;
}

}  // namespace supple::kernel

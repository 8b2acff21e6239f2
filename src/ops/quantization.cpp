#include "ops/quantization.h"

#include <numeric>

#include "ops/convolution.h"
#include "ops/linear.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

using build::convert;
using enum DType;

/// The difference is exact, except from an i32.
Value centered(Value x, Value zero, DType dtype = F32) {
  return zero ? cast(x, dtype) - broadcast_to(cast(zero, dtype), x.shape()) : cast(x, dtype);
}

/// How far an element can be from its zero point.
int64_t reach(Value x, Value zero) {
  if ((x.dtype() != I8 && x.dtype() != U8) || (zero && zero.dtype() != x.dtype())) {
    throw CompileError("needs i8 or u8 with a zero point of that type, but has {} and {}",
                       name(x.dtype()), zero ? name(zero.dtype()) : "none");
  }
  const Interval range = integer_range(x.dtype());
  if (!zero) return std::max(range.high, -range.low);
  while (has(zero->op, kView)) zero = zero.operand(0);
  if (!zero.is(Op::Constant)) return range.high - range.low;
  int64_t most = 1;
  for (const char byte : zero->data->bytes().text()) {
    const int64_t point = (static_cast<uint8_t>(byte) ^ -range.low) + range.low;
    most = std::max({most, range.high - point, point - range.low});
  }
  return most;
}

/// How many products float32 can sum with no rounding, in any order.
int64_t exact_depth(Value a, Value a_zero, Value b, Value b_zero) {
  return (int64_t{1} << 24) / (reach(a, a_zero) * reach(b, b_zero));
}

/// Sums `product` over even pieces of `depth`, none of which is longer than `limit`.
template <class Product>
Value sum_in_pieces(int64_t depth, int64_t limit, Product product) {
  const int64_t pieces = std::max<int64_t>((depth + limit - 1) / limit, 1);
  Value total;
  for (int64_t i = 0; i < pieces; ++i) {
    const int64_t start = depth * i / pieces, end = depth * (i + 1) / pieces;
    const Value part = convert(product(Range{start, end - start}), I32);
    total = total ? total + part : part;
  }
  return total;
}

constexpr int64_t kMaxPieces = 32;

}  // namespace

Value quantize(Value scaled, Value zero, DType dtype, const Narrowing& narrowing) {
  Value x = convert(scaled, compute_type(scaled.dtype()));
  const auto shifted = [&](Value y) {
    return zero ? y + broadcast_to(cast(zero, y.dtype()), y.shape()) : y;
  };
  if (is_float(decoded_type(dtype))) return cast(shifted(x), dtype, narrowing);
  const Interval range = integer_range(dtype);
  if (code_bits(dtype) > 16) x = convert(x, F64);
  x = clamp(shifted(apply(Op::Round, x)), scalar(x.graph(), x.dtype(), range.low),
            scalar(x.graph(), x.dtype(), range.high));
  return cast(x, dtype);
}

Value dequantize(Value x, Value scale, Value zero, DType dtype) {
  if (!is_float(dtype)) throw CompileError("it gives floats, not {}", name(dtype));
  const DType wide = compute_type(dtype);
  return convert(centered(x, zero, wide) * broadcast_to(cast(scale, wide), x.shape()), dtype);
}

Quantized quantize_to_fit(Value x) {
  const Over all{build::identity_permutation(x.rank())};
  const Value low = minimum(extreme(x, Op::Min, all), like(x, 0));
  const Value high = maximum(extreme(x, Op::Max, all), like(x, 0));
  const Value scale = where(equal(low, high), like(x, 1), (high - low) / 255);
  const Value zero = quantize(-low / scale, {}, U8);
  return {quantize(x / scale, zero, U8), scale, zero};
}

Value integer_matmul(Value a, Value a_zero, Value b, Value b_zero) {
  const int64_t limit = exact_depth(a, a_zero, b, b_zero);
  if (a.rank() < 2 || b.rank() < 2)
    return matmul(centered(a, a_zero, I32), centered(b, b_zero, I32));
  a.graph().require(eq(a.size(-1), b.size(-2)), "cannot multiply matrices of shapes ", a.shape(),
                    " and ", b.shape());
  a = centered(a, a_zero);
  b = centered(b, b_zero);
  const Size depth = b.size(-2);
  if (depth.is_constant() && depth.value() <= kMaxPieces * limit) {
    return sum_in_pieces(depth.value(), limit, [&](const Range& piece) {
      return matmul(slice(a, a.rank() - 1, piece), slice(b, b.rank() - 2, piece));
    });
  }
  // The pieces become a batch.
  const Size pieces = max(ceil_div(depth, limit), 1), length = min(depth, limit);
  const Value parts = matmul(swap_axes(in_rows(a, a.rank() - 1, pieces, length), -2, -3),
                             in_rows(b, b.rank() - 2, pieces, length));
  return sum(convert(parts, I32), {{parts.rank() - 3}});
}

Value integer_convolution(Value x, Value x_zero, Value weights, Value weights_zero,
                          build::Sliding sliding, int64_t groups) {
  const int64_t limit = exact_depth(x, x_zero, weights, weights_zero);
  const Sizes window = part_of(weights.shape(), std::min(weights.rank(), 2), weights.rank());
  if (window.empty() || x.rank() != weights.rank() || groups <= 0 ||
      !weights.count().is_constant() || weights.count() == 0 || product(window).value() > limit) {
    return convolution(centered(x, x_zero, I32), centered(weights, weights_zero, I32), {}, sliding,
                       groups);
  }
  const Size depth = weights.size(1);
  x.graph().require(eq(x.size(1), depth * groups), "the input of shape ", x.shape(), " must have ",
                    depth * groups, " channels");
  x = centered(x, x_zero);
  weights = centered(weights, weights_zero);
  // Winograd's method rounds. A third axis in space keeps it away.
  const bool is_lifted = window == Sizes{3, 3};
  if (is_lifted) {
    x = unsqueeze(x, 2);
    weights = unsqueeze(weights, 2);
    for (Sizes* each : {&sliding.strides, &sliding.dilations}) each->insert(each->begin(), 1);
    for (Sizes* each : {&sliding.before, &sliding.after}) each->insert(each->begin(), 0);
  }
  const Value total =
      sum_in_pieces(depth.value(), limit / product(window).value(), [&](const Range& piece) {
        const Value part = slice(in_rows(x, 1, groups, depth), 2, piece);
        return convolution(build::reshape(part, merge_axes(part.shape(), 1, 3)),
                           slice(weights, 1, piece), {}, sliding, groups);
      });
  return is_lifted ? build::reshape(total, without_axis(total.shape(), 2)) : total;
}

Value in_rows(Value x, int axis, Size count, Size length) {
  Sizes after(x.rank());
  after[axis] = count * length - x.size(axis);
  Shape shape = with_axis(x.shape(), axis, count);
  shape[axis + 1] = length;
  return build::reshape(build::pad(x, like(x, 0), Sizes(x.rank()), after), shape);
}

Value regroup_bits(Value x, int64_t from, int64_t to, Size count, DType dtype) {
  const int64_t unit = std::gcd(from, to);
  const int axis = x.rank() - 1;
  const auto shifts = [&](int64_t width, DType type) {
    return convert(build::iota(x.graph(), {width / unit}, build::axis_variable(0) * unit), type);
  };
  const Value units = apply(Op::ShiftRight, {unsqueeze(x, -1), shifts(from, x.dtype())}) &
                      scalar(x.graph(), x.dtype(), INT64_MAX >> (63 - unit));
  const Value stream = build::reshape(units, merge_axes(units.shape(), axis, axis + 2));
  const Value rows = convert(in_rows(stream, axis, count, to / unit), dtype);
  if (to == unit) return build::reshape(rows, without_axis(rows.shape(), axis + 1));
  return sum(apply(Op::ShiftLeft, {rows, shifts(to, dtype)}), {{axis + 1}});
}

}  // namespace supple::ops

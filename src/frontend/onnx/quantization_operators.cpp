#include <bit>

#include "frontend/onnx/call.h"
#include "frontend/onnx/windows.h"
#include "ops/linear.h"
#include "ops/quantization.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace supple::onnx {
namespace {

using C = const Call&;
using build::convert;
using ops::cast;
using enum DType;

ops::Narrowing narrowing(C c) {
  using enum ops::Narrowing::Rounding;
  const std::string_view mode = c.choice("round_mode", {"up", "down", "nearest"});
  return {c.integer("saturate", 1) != 0, mode == "up" ? Up : mode == "down" ? Down : Nearest};
}

DType type_from(C c, std::string_view attribute, DType otherwise) {
  const int64_t code = c.integer(attribute, 0);
  return code != 0 ? element_type(code) : otherwise;
}

/// A scale or a zero point that is one number, or one for each position along `axis`.
Value per_axis(Value parameter, int64_t axis, int rank) {
  if (!parameter) return parameter;
  if (parameter.count() == 1) return build::reshape(parameter, {});
  if (parameter.rank() != 1) return parameter;
  return rank == 0 ? build::reshape(parameter, {})
                   : ops::along_axis(parameter, rank == 1 ? 0 : normalize_axis(axis, rank), rank);
}

/// Repeats each of its elements along `axis` for a block of `x`. The last block may be short.
Value per_block(Value parameter, Value x, int axis, int64_t block) {
  if (block <= 0 || parameter.rank() != x.rank()) {
    throw CompileError("the scale or zero point {} does not suit blocks of {} in {}",
                       to_string(parameter.shape()), block, to_string(x.shape()));
  }
  x.graph().require(eq(parameter.size(axis), ceil_div(x.size(axis), block)),
                    "the scale or zero point ", parameter.shape(), " does not suit blocks of ",
                    Size(block), " in ", x.shape());
  return ops::slice(ops::repeat_each(parameter, axis, block), axis, {0, x.size(axis)});
}

/// An input of QuantizeLinear or DequantizeLinear, made to broadcast against the first.
Value parameter(C c, size_t position) {
  const Value given = c.optional(position);
  const int64_t block = c.integer("block_size", 0);
  if (!given || block == 0 || given.count() == 1)
    return per_axis(given, c.integer("axis", 1), c[0].rank());
  return per_block(given, c[0], c.axis(1), block);
}

Value quantize(C c) {
  const DType dtype = type_from(c, "output_dtype", c.optional(2) ? c[2].dtype() : U8);
  if (c.optional(2) && c[2].dtype() != dtype)
    throw CompileError("output_dtype is {}, but the zero point is {}", name(dtype),
                       name(c[2].dtype()));
  DType precision = type_from(c, "precision", c[1].dtype());
  if (!is_float(precision) || (!c.has("precision") && c[0].dtype() != precision)) precision = F32;
  const Value scale = ops::broadcast_to(cast(parameter(c, 1), precision), c[0].shape());
  return ops::quantize(cast(c[0], precision) / scale, parameter(c, 2), dtype, narrowing(c));
}

Value dequantize(C c) {
  const DType dtype = type_from(c, "output_dtype", ops::decoded_type(c[1].dtype()));
  return ops::dequantize(c[0], parameter(c, 1), parameter(c, 2), dtype);
}

Value per_row(Value parameter) { return per_axis(parameter, 0, 2); }
Value per_column(Value parameter) { return per_axis(parameter, 0, 1); }

/// The sum of products `total` has the scale `first * second`. The last inputs give its new one.
Value requantize(C c, Value total, Value first, Value second) {
  const Value factor = cast(first, F32) * cast(second, F32) / cast(per_row(c[6]), F32);
  return ops::quantize(convert(total, F32) * ops::broadcast_to(factor, total.shape()),
                       per_row(c[7]), c[7].dtype());
}

Value quantized_matmul(C c) {
  const Value a_zero = per_row(c[2]), b_zero = per_column(c[5]);
  const auto real = [&](Value x, Value zero) {
    return ops::dequantize(x, ops::scalar(c.graph, F32, 1), zero, F32);
  };
  const Value total = is_coded(c[0].dtype()) || is_coded(c[3].dtype())
                          ? ops::matmul(real(c[0], a_zero), real(c[3], b_zero))
                          : ops::integer_matmul(c[0], a_zero, c[3], b_zero);
  return requantize(c, total, per_row(c[1]), per_column(c[4]));
}

Value matmul_to_float(const ops::Quantized& a, const ops::Quantized& b, Value bias) {
  const Value total = ops::integer_matmul(a.values, per_row(a.zero), b.values, per_column(b.zero));
  const Value scale = cast(per_row(a.scale), F32) * cast(per_column(b.scale), F32);
  const Value result = ops::dequantize(total, scale, {}, a.scale.dtype());
  return bias ? result + bias : result;
}

Value integer_convolution(C c, Value x_zero, Value weights, Value weights_zero) {
  const Sizes window = part_of(weights.shape(), std::min(weights.rank(), 2), weights.rank());
  return ops::integer_convolution(c[0], per_axis(x_zero, 0, 0), weights,
                                  per_axis(weights_zero, 0, weights.rank()),
                                  sliding(c, c[0], window), c.integer("group", 1));
}

Value quantized_convolution(C c) {
  Value total = integer_convolution(c, c[2], c[3], c[5]);
  if (c.optional(8))
    total = total + ops::broadcast_to(per_axis(c[8], 1, total.rank()), total.shape());
  return requantize(c, total, per_axis(c[1], 0, 0), per_axis(c[4], 1, total.rank()));
}

/// `group` digits in base `radix` make one field of `width` bits.
struct Packing {
  int64_t radix, group, width = 0;
  int64_t fields = 1;  // how many different ones there are
  Value weights{};     // of the digits, in u64
};

Packing packing(C c) {
  if (c.has("bits") == c.has("radix") || c.has("radix") != c.has("group_size"))
    throw CompileError("needs either bits, or radix and group_size");
  const int64_t bits = c.integer("bits", 1);
  if (bits < 1 || bits > 8) throw CompileError("bits is {}, but must be from 1 to 8", bits);
  Packing result{c.integer("radix", 1 << bits), c.integer("group_size", 1)};
  Sizes weights;
  for (int64_t i = 0; i < std::max<int64_t>(result.group, 1); ++i) {
    if (result.radix < 2 || result.radix > 256 || result.group < 1 ||
        result.fields > INT64_MAX / result.radix)
      throw CompileError("cannot pack groups of {} in radix {}", result.group, result.radix);
    weights.emplace_back(std::exchange(result.fields, result.fields * result.radix));
  }
  result.width = static_cast<int>(std::bit_width(static_cast<uint64_t>(result.fields - 1)));
  result.weights = convert(ops::size_vector(c.graph, weights), U64);
  return result;
}

void require_below(Value x, int64_t limit, std::string_view what) {
  const Value most = ops::extreme(x, Op::Max, {build::identity_permutation(x.rank())});
  const Size greatest = ops::size_from(most, what);
  x.graph().require(lt(greatest, limit), "the code ", greatest, " must be less than ", Size(limit));
}

int64_t word_bits(DType dtype) {
  if (dtype != U8 && dtype != U32) throw CompileError("words are u8 or u32, not {}", name(dtype));
  return 8 * byte_width(dtype);
}

Value pack(C c) {
  if (c[0].dtype() != U8) throw CompileError("needs u8 codes, but has {}", name(c[0].dtype()));
  const Packing p = packing(c);
  const DType dtype = type_from(c, "output_type", U8);
  require_below(c[0], p.radix, "code");
  const Value x = ops::move_axis(c[0], c.axis(-1), -1);
  const Size groups = ceil_div(x.size(-1), p.group);
  const Value digits = ops::in_rows(convert(x, U64), x.rank() - 1, groups, p.group);
  const Value words =
      ops::regroup_bits(ops::sum(digits * p.weights, {{x.rank()}}), p.width, word_bits(dtype),
                        ceil_div(groups * p.width, word_bits(dtype)), dtype);
  return ops::move_axis(words, -1, c.axis(-1));
}

Value unpack(C c) {
  const Packing p = packing(c);
  const Value x = ops::move_axis(c[0], c.axis(-1), -1);
  const Size count = ops::size_from(c[1], "count");
  c.graph.require(ge(count, 0), "the count ", count, " must not be negative");
  const Size groups = ceil_div(count, p.group);
  const Size words = ceil_div(groups * p.width, word_bits(x.dtype()));
  c.graph.require(eq(x.size(-1), words), count, " codes take ", words, " words, not ", x.size(-1));
  const Value fields = ops::regroup_bits(x, word_bits(x.dtype()), p.width, groups, U64);
  if (!std::has_single_bit(static_cast<uint64_t>(p.radix))) require_below(fields, p.fields, "code");
  const Value digits = ops::apply(
      Op::Rem, {ops::unsqueeze(fields, -1) / p.weights, ops::scalar(c.graph, U64, p.radix)});
  const int last = x.rank() - 1;
  const Value codes = build::reshape(digits, ops::merge_axes(digits.shape(), last, last + 2));
  return ops::move_axis(convert(ops::slice(codes, last, {0, count}), U8), -1, c.axis(-1));
}

/// The weights are [columns, blocks, bytes], with a scale and a zero point for each block.
Value matmul_of_packed_weights(C c) {
  if (c.optional(4)) throw CompileError("the input g_idx is not supported");
  if (c.integer("weight_prepacked", 0) != 0)
    throw CompileError("the attribute weight_prepacked is not supported");
  const int64_t depth = c.integer("K"), columns = c.integer("N");
  const int64_t bits = c.integer("bits", 4), block = c.integer("block_size");
  if ((bits != 2 && bits != 4 && bits != 8) || block <= 0 || c[1].dtype() != U8) {
    throw CompileError("needs u8 weights with 2, 4 or 8 bits in blocks, but has {} with {} in {}",
                       name(c[1].dtype()), bits, block);
  }
  const Size blocks = ceil_div(Size(depth), block);
  const auto unpacked = [&](Value bytes, Size count) {
    return ops::regroup_bits(build::reshape(bytes, {columns, ceil_div(count * bits, 8)}), 8, bits,
                             count, U8);
  };
  const Value codes = ops::slice(unpacked(c[1], blocks * block), 1, {0, depth});
  const auto spread = [&](Value x) {
    return per_block(build::reshape(x, {columns, blocks}), codes, 1, block);
  };
  const Value zero = c.optional(3) ? spread(c[3].dtype() == U8 ? unpacked(c[3], blocks) : c[3])
                                   : ops::scalar(c.graph, U8, 1 << (bits - 1));
  const Value weights = ops::dequantize(codes, spread(c[2]), zero, c[0].dtype());
  const Value result = ops::matmul(c[0], ops::swap_axes(weights, 0, 1));
  return c.optional(5) ? result + c[5] : result;
}

}  // namespace

Table quantization_operators() {
  return {
      {"Cast", [](C c) { return cast(c[0], element_type(c.integer("to")), narrowing(c)); }},
      {"CastLike", [](C c) { return cast(c[0], c[1].dtype(), narrowing(c)); }},
      {"ConvInteger",
       [](C c) { return integer_convolution(c, c.optional(2), c[1], c.optional(3)); }},
      {"DequantizeLinear", dequantize},
      {"DynamicQuantizeLinear",
       [](C c) {
         const ops::Quantized result = ops::quantize_to_fit(c[0]);
         return Values{result.values, result.scale, result.zero};
       }},
      {"MatMulInteger",
       [](C c) {
         return ops::integer_matmul(c[0], per_row(c.optional(2)), c[1], per_column(c.optional(3)));
       }},
      {"Pack", pack},
      {"QLinearConv", quantized_convolution},
      {"QLinearMatMul", quantized_matmul},
      {"QuantizeLinear", quantize},
      {"Unpack", unpack},
      {"com.microsoft.DequantizeLinear", dequantize},
      {"com.microsoft.DynamicQuantizeMatMul",
       [](C c) {
         return matmul_to_float(ops::quantize_to_fit(c[0]), {c[1], c[2], c.optional(3)},
                                c.optional(4));
       }},
      {"com.microsoft.MatMulIntegerToFloat",
       [](C c) {
         return matmul_to_float({c[0], c[2], c.optional(4)}, {c[1], c[3], c.optional(5)},
                                c.optional(6));
       }},
      {"com.microsoft.MatMulNBits", matmul_of_packed_weights},
      {"com.microsoft.QuantizeLinear", quantize},
  };
}

}  // namespace supple::onnx

#include "frontend/onnx/call.h"
#include "ops/bits.h"
#include "ops/quantization.h"
#include "ops/shape.h"

/// GGUF's formats, in which each block of weights holds its own scales.
namespace supple::onnx {
namespace {

using build::convert;
using enum DType;

/// Reads the same place in every block. Everything that it gives is [blocks, count].
struct Blocks {
  Value all;

  Value bytes(int64_t start, int64_t count) const { return ops::slice(all, 1, {start, count}); }
  Value numbers(int64_t start, int64_t count, DType dtype) const {
    return convert(ops::reinterpret(bytes(start, count * byte_width(dtype)), dtype), F32);
  }
  Value half(int64_t start) const { return numbers(start, 1, F16); }
  /// Of each `run` of bytes, the lowest fields come first, then the next lowest, and so on.
  Value fields(int64_t start, int64_t count, int64_t bits, int64_t run) const {
    const Size blocks = all.size(0);
    const Value adjacent = ops::regroup_bits(bytes(start, count * bits / 8), 8, bits, count, U8);
    const Value runs = build::reshape(adjacent, {blocks, count * bits / 8 / run, run, 8 / bits});
    return convert(build::reshape(ops::swap_axes(runs, 2, 3), {blocks, count}), F32);
  }
};
using B = const Blocks&;

/// Gives each of the parts of a block to an equal share of its `count` elements.
Value over(Value parts, int64_t count) {
  return ops::repeat_each(parts, 1, count / parts.size(1).value());
}

Value look_up(const Sizes& levels, Value codes) {
  const Value table = convert(ops::size_vector(codes.graph(), levels), F32);
  return build::gather(table, {convert(codes, I64)}, {0});
}

Value nonlinear(Value codes) {
  return look_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, codes);
}

/// Four-bit floats, doubled.
Value doubled_floats(Value codes) {
  return ops::cast(build::bitcast(convert(codes, U8), F4E2M1), F32) * 2;
}

Value five_bits(B b, int64_t start) {
  return b.fields(start + 4, 32, 4, 16) + b.fields(start, 32, 1, 1) * 16;
}

/// Q4_K and Q5_K pack eight scales and eight offsets, of six bits each, into twelve bytes.
Value with_six_bit_scales(B b, Value codes) {
  const auto eight = [&](int64_t which) {
    const Value top = ops::slice(b.fields(4 + 4 * which, 16, 2, 4), 1, {12, 4});
    const Value low = ops::slice(b.fields(12, 8, 4, 4), 1, {4 * which, 4});
    const Value parts =
        build::concat({b.numbers(4 + 4 * which, 4, U8) - top * 64, low + top * 16}, 1);
    return over(b.half(2 * which) * parts, 256);
  };
  return eight(0) * codes - eight(1);
}

Value q2_k(B b) {
  const auto parts = [&](int64_t which) {
    return over(b.half(80 + 2 * which) * ops::slice(b.fields(0, 32, 4, 16), 1, {16 * which, 16}),
                256);
  };
  return parts(0) * b.fields(16, 256, 2, 32) - parts(1);
}

Value q3_k(B b) {
  const Value scales = b.fields(96, 16, 4, 8) + b.fields(104, 16, 2, 4) * 16 - 32;
  return over(b.half(108) * scales, 256) *
         (b.fields(32, 256, 2, 32) + b.fields(0, 256, 1, 32) * 4 - 4);
}

Value q6_k(B b) {
  return over(b.half(208) * b.numbers(192, 16, I8), 256) *
         (b.fields(0, 256, 4, 64) + b.fields(128, 256, 2, 32) * 16 - 32);
}

Value iq4_xs(B b) {
  const Value scales = b.fields(4, 8, 4, 1) + b.fields(2, 8, 2, 1) * 16 - 32;
  return over(b.half(0) * scales, 256) * nonlinear(b.fields(8, 256, 4, 16));
}

/// Half of the power of two, since the greatest code is a number here.
Value mxfp4(B b) {
  const Value exponent = convert(b.bytes(0, 1), I64) + (1023 - 128);
  return convert(build::bitcast(exponent * 0x1p52, F64), F32) *
         doubled_floats(b.fields(1, 32, 4, 16));
}

struct Format {
  int64_t elements, bytes;
  Value (*decode)(B);
};

const std::map<std::string_view, Format>& formats() {
  static const std::map<std::string_view, Format> all = {
      {"gguf:iq4_nl", {32, 18, [](B b) { return b.half(0) * nonlinear(b.fields(2, 32, 4, 16)); }}},
      {"gguf:iq4_xs", {256, 136, iq4_xs}},
      {"gguf:mxfp4", {32, 17, mxfp4}},
      {"gguf:q1_0", {128, 18, [](B b) { return b.half(0) * (b.fields(2, 128, 1, 1) * 2 - 1); }}},
      {"gguf:q2_0", {64, 18, [](B b) { return b.half(0) * (b.fields(2, 64, 2, 1) - 1); }}},
      {"gguf:q2_k", {256, 84, q2_k}},
      {"gguf:q3_k", {256, 110, q3_k}},
      {"gguf:q4_0", {32, 18, [](B b) { return b.half(0) * (b.fields(2, 32, 4, 16) - 8); }}},
      {"gguf:q4_1", {32, 20, [](B b) { return b.half(0) * b.fields(4, 32, 4, 16) + b.half(2); }}},
      {"gguf:q4_k",
       {256, 144, [](B b) { return with_six_bit_scales(b, b.fields(16, 256, 4, 32)); }}},
      {"gguf:q5_0", {32, 22, [](B b) { return b.half(0) * (five_bits(b, 2) - 16); }}},
      {"gguf:q5_1", {32, 24, [](B b) { return b.half(0) * five_bits(b, 4) + b.half(2); }}},
      {"gguf:q5_k",
       {256, 176,
        [](B b) {
          return with_six_bit_scales(b, b.fields(48, 256, 4, 32) + b.fields(16, 256, 1, 32) * 16);
        }}},
      {"gguf:q6_k", {256, 210, q6_k}},
      {"gguf:q8_0", {32, 34, [](B b) { return b.half(0) * b.numbers(2, 32, I8); }}},
      {"gguf:q8_1", {32, 36, [](B b) { return b.half(0) * b.numbers(4, 32, I8); }}},
      {"gguf:q8_k", {256, 292, [](B b) { return b.numbers(0, 1, F32) * b.numbers(4, 256, I8); }}},
      {"gguf:tq2_0", {256, 66, [](B b) { return b.half(64) * (b.fields(0, 256, 2, 32) - 1); }}},
  };
  return all;
}

Value dequantize_packed(const Call& c) {
  const std::string& name = c.attribute("format").text;
  const auto found = formats().find(name);
  if (found == formats().end()) throw CompileError("the format '{}' is not supported", name);
  const Format& format = found->second;
  const Shape shape = c.integers("shape", {});
  if (c[0].dtype() != U8 || shape.empty() || mod(shape.back(), format.elements) != 0) {
    throw CompileError("needs bytes and a shape of whole blocks of {}, but has {} and {}",
                       format.elements, type_text(c[0].dtype(), c[0].shape()), to_string(shape));
  }
  const Value blocks =
      build::reshape(c[0], {floor_div(product(shape), format.elements), format.bytes});
  return convert(build::reshape(format.decode({blocks}), shape),
                 element_type(c.integer("output_dtype", 1)));
}

}  // namespace

Table block_format_operators() { return {{"DequantizePacked", dequantize_packed}}; }

}  // namespace supple::onnx

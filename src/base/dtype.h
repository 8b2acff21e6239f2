#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace supple {

/// Element types. Module files store these numbers, so new types go at the end.
// clang-format off
enum class DType : uint8_t {
  Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64,
  F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, F8E8M0, F6E2M3, F6E3M2, F4E2M1, I4, U4, I2, U2,
};
// clang-format on

/// A coded type takes one byte, with its code in the low bits. It can be moved and bit-cast, but
/// takes no arithmetic; `ops/coded_types.h` gives its meaning.
enum class NumberKind : uint8_t { Bool, Signed, Unsigned, Float, Coded };

struct DTypeInfo {
  std::string_view name;       // in IR text and signatures
  std::string_view long_name;  // in NumPy, ml_dtypes and PyTorch
  NumberKind kind;
  int bytes;
};

inline constexpr auto kDTypes = std::to_array<DTypeInfo>({
    {"bool", "bool", NumberKind::Bool, 1},
    {"i8", "int8", NumberKind::Signed, 1},
    {"i16", "int16", NumberKind::Signed, 2},
    {"i32", "int32", NumberKind::Signed, 4},
    {"i64", "int64", NumberKind::Signed, 8},
    {"u8", "uint8", NumberKind::Unsigned, 1},
    {"u16", "uint16", NumberKind::Unsigned, 2},
    {"u32", "uint32", NumberKind::Unsigned, 4},
    {"u64", "uint64", NumberKind::Unsigned, 8},
    {"f16", "float16", NumberKind::Float, 2},
    {"bf16", "bfloat16", NumberKind::Float, 2},
    {"f32", "float32", NumberKind::Float, 4},
    {"f64", "float64", NumberKind::Float, 8},
    {"f8e4m3fn", "float8_e4m3fn", NumberKind::Coded, 1},
    {"f8e4m3fnuz", "float8_e4m3fnuz", NumberKind::Coded, 1},
    {"f8e5m2", "float8_e5m2", NumberKind::Coded, 1},
    {"f8e5m2fnuz", "float8_e5m2fnuz", NumberKind::Coded, 1},
    {"f8e8m0", "float8_e8m0fnu", NumberKind::Coded, 1},
    {"f6e2m3", "float6_e2m3fn", NumberKind::Coded, 1},
    {"f6e3m2", "float6_e3m2fn", NumberKind::Coded, 1},
    {"f4e2m1", "float4_e2m1fn", NumberKind::Coded, 1},
    {"i4", "int4", NumberKind::Coded, 1},
    {"u4", "uint4", NumberKind::Coded, 1},
    {"i2", "int2", NumberKind::Coded, 1},
    {"u2", "uint2", NumberKind::Coded, 1},
});

constexpr const DTypeInfo& info(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }
constexpr std::string_view name(DType dtype) { return info(dtype).name; }
constexpr int64_t byte_width(DType dtype) { return info(dtype).bytes; }
constexpr bool is_float(DType dtype) { return info(dtype).kind == NumberKind::Float; }
constexpr bool is_signed(DType dtype) { return info(dtype).kind == NumberKind::Signed; }
constexpr bool is_coded(DType dtype) { return info(dtype).kind == NumberKind::Coded; }
constexpr bool is_integer(DType dtype) {
  return is_signed(dtype) || info(dtype).kind == NumberKind::Unsigned;
}

/// The type in which arithmetic on `dtype` is done: 16-bit floats are for storage only.
constexpr DType compute_type(DType dtype) {
  return is_float(dtype) && byte_width(dtype) < 4 ? DType::F32 : dtype;
}

/// Accepts the short and the long name.
constexpr std::optional<DType> dtype_named(std::string_view text) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (kDTypes[i].name == text || kDTypes[i].long_name == text) return static_cast<DType>(i);
  }
  return std::nullopt;
}

/// The first type of this kind and width, so float16 rather than bfloat16.
constexpr std::optional<DType> dtype_of(NumberKind kind, int64_t bytes) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (kDTypes[i].kind == kind && kDTypes[i].bytes == bytes) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace supple

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace supple {

/// Element types. Module files store these numbers, so new types go at the end.
enum class DType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64 };

enum class NumberKind : uint8_t { Bool, Signed, Unsigned, Float };

struct DTypeInfo {
  std::string_view name;       // in IR text and signatures
  std::string_view long_name;  // in NumPy and PyTorch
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
});

constexpr const DTypeInfo& info(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }
constexpr std::string_view name(DType dtype) { return info(dtype).name; }
constexpr int64_t byte_width(DType dtype) { return info(dtype).bytes; }
constexpr bool is_float(DType dtype) { return info(dtype).kind == NumberKind::Float; }
constexpr bool is_signed(DType dtype) { return info(dtype).kind == NumberKind::Signed; }
constexpr bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::Bool; }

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

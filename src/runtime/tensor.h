#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "base/dtype.h"

namespace supple::runtime {

/// Where a tensor's elements are: this, or the number of a CUDA device.
inline constexpr int kHost = -1;

/// The caller's tensor, borrowed for one call.
struct TensorView {
  void* data = nullptr;
  DType dtype = DType::F32;
  std::span<const int64_t> shape{};
  /// In bytes. Empty means row-major.
  std::span<const int64_t> strides{};
  bool writable = true;
  int device = kHost;

  int64_t count() const;
  bool is_contiguous() const;
};

/// A row-major tensor that owns its elements.
struct Tensor {
  DType dtype = DType::F32;
  std::vector<int64_t> shape;
  Bytes bytes;
  int device = kHost;

  TensorView view() const { return {bytes.data(), dtype, shape, {}, true, device}; }
};

/// The bytes that a row-major tensor takes. Throws InputError on overflow.
size_t byte_size(DType dtype, std::span<const int64_t> shape);

/// Copies between a view and row-major memory.
Bytes pack(const TensorView& view);
void unpack(const std::byte* packed, const TensorView& view);

/// Whether the ranges of memory that two views span intersect.
bool may_overlap(const TensorView& a, const TensorView& b);

}  // namespace supple::runtime

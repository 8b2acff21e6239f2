#include "runtime/tensor.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace supple::runtime {
namespace {

/// Calls `copy(element, packed, bytes)` over the view in row-major order, a dense row at a time.
template <class Byte, class Copy>
void walk(const TensorView& view, size_t axis, std::byte* element, Byte*& packed, Copy copy) {
  const int64_t width = byte_width(view.dtype);
  const bool dense_row = axis + 1 == view.shape.size() && view.strides[axis] == width;
  if (axis == view.shape.size() || dense_row) {
    const int64_t bytes = dense_row ? view.shape[axis] * width : width;
    copy(element, packed, bytes);
    packed += bytes;
    return;
  }
  for (int64_t i = 0; i < view.shape[axis]; ++i)
    walk(view, axis + 1, element + (i * view.strides[axis]), packed, copy);
}

template <class Byte, class Copy>
void transfer(const TensorView& view, Byte* packed, Copy copy) {
  auto* first = static_cast<std::byte*>(view.data);
  if (view.count() == 0) return;
  if (view.is_contiguous()) return copy(first, packed, view.count() * byte_width(view.dtype));
  walk(view, 0, first, packed, copy);
}

/// Copies of a fixed size compile to one move.
void copy_bytes(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else {
    std::memcpy(to, from, bytes);
  }
}

std::pair<intptr_t, intptr_t> address_range(const TensorView& view) {
  intptr_t low = reinterpret_cast<intptr_t>(view.data), high = low + byte_width(view.dtype);
  if (view.strides.empty()) return {low, low + (view.count() * byte_width(view.dtype))};
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    (view.strides[axis] < 0 ? low : high) += (view.shape[axis] - 1) * view.strides[axis];
  }
  return {low, high};
}

}  // namespace

int64_t TensorView::count() const {
  uint64_t result = 1;
  for (const int64_t size : shape) result *= size;
  return static_cast<int64_t>(result);
}

bool TensorView::is_contiguous() const {
  int64_t expected = byte_width(dtype);
  for (size_t axis = strides.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != expected) return count() == 0;
    expected *= shape[axis];
  }
  return true;
}

size_t byte_size(DType dtype, std::span<const int64_t> shape) {
  if (std::ranges::count(shape, 0) > 0) return 0;
  int64_t bytes = byte_width(dtype);
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) {
      throw InputError("no tensor can have the shape [{}]", fmt::join(shape, ", "));
    }
  }
  return bytes;
}

Bytes pack(const TensorView& view) {
  Bytes packed = Bytes::allocate(byte_size(view.dtype, view.shape));
  transfer(view, packed.data(), [](const std::byte* element, std::byte* to, int64_t bytes) {
    copy_bytes(to, element, bytes);
  });
  return packed;
}

void unpack(const std::byte* packed, const TensorView& view) {
  transfer(view, packed, [](std::byte* element, const std::byte* from, int64_t bytes) {
    copy_bytes(element, from, bytes);
  });
}

bool may_overlap(const TensorView& a, const TensorView& b) {
  if (a.count() == 0 || b.count() == 0) return false;
  const auto [a_low, a_high] = address_range(a);
  const auto [b_low, b_high] = address_range(b);
  return a_low < b_high && b_low < a_high;
}

}  // namespace supple::runtime

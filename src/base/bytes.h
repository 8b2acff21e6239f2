#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace supple {

inline constexpr size_t kAlignment = 64;

constexpr size_t align_up(size_t count, size_t alignment = kAlignment) {
  return (count + alignment - 1) / alignment * alignment;
}

struct Digest {
  uint64_t low = 0, high = 0;
  auto operator<=>(const Digest&) const = default;
};

Digest digest(std::span<const std::byte> bytes);

/// A shared run of bytes, and whatever keeps it alive.
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::shared_ptr<const void> owner, const void* data, size_t size);

  /// Uninitialised and aligned, on huge pages if large. Throws std::bad_alloc.
  static Bytes allocate(size_t size);
  static Bytes copy_of(const void* data, size_t size);

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  std::span<std::byte> span() const { return {data_, size_}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data_), size_}; }
  Bytes slice(size_t offset, size_t size) const { return {owner_, data_ + offset, size}; }

 private:
  std::shared_ptr<const void> owner_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace supple

#include "base/bytes.h"

#include <sys/mman.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstdlib>
#include <cstring>
#include <new>

namespace supple {

Digest digest(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.low64, hash.high64};
}

Bytes::Bytes(std::shared_ptr<const void> owner, const void* data, size_t size)
    : owner_(std::move(owner)),
      data_(static_cast<std::byte*>(const_cast<void*>(data))),
      size_(size) {}

Bytes Bytes::allocate(size_t size) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (size > (size_t{1} << 60)) throw std::bad_alloc();
  if (size < kHugePage) {
    // Aligning by hand keeps malloc's fast path, which aligned_alloc leaves.
    void* block = std::malloc(size + kAlignment);
    if (block == nullptr) throw std::bad_alloc();
    const auto address = reinterpret_cast<uintptr_t>(block);
    return {std::shared_ptr<void>(block, std::free),
            static_cast<char*>(block) + (align_up(address) - address), size};
  }
  const size_t mapped = size + kHugePage;
  void* block = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) throw std::bad_alloc();
  madvise(block, mapped, MADV_HUGEPAGE);
  const auto address = reinterpret_cast<uintptr_t>(block);
  return {std::shared_ptr<void>(block, [mapped](void* start) { munmap(start, mapped); }),
          static_cast<char*>(block) + (align_up(address, kHugePage) - address), size};
}

Bytes Bytes::copy_of(const void* data, size_t size) {
  Bytes copy = allocate(size);
  if (size > 0) std::memcpy(copy.data(), data, size);
  return copy;
}

}  // namespace supple

#include "runtime/block_pool.h"

#include <algorithm>

namespace supple::runtime {
namespace {

/// malloc keeps smaller blocks by itself.
constexpr size_t kLeastSize = size_t{128} << 10;
constexpr size_t kMostIdleBlocks = 4;

}  // namespace

Bytes BlockPool::take(size_t size) {
  if (size < kLeastSize) return Bytes::allocate(size);
  Bytes block;
  // Never waiting for the lock is what lets a forked child, in which it may be held, go on.
  if (const std::unique_lock lock(idle_->mutex, std::try_to_lock); lock) {
    // A small output that the caller keeps must not hold on to a large block.
    const auto found = std::ranges::find_if(idle_->blocks, [&](const Bytes& idle) {
      return idle.size() >= size && idle.size() / 2 <= size;
    });
    if (found != idle_->blocks.end()) {
      block = std::move(*found);
      idle_->blocks.erase(found);
    }
  }
  if (block.size() == 0) block = Bytes::allocate(size + (size / 8));
  const auto give_back = [pool = std::weak_ptr(idle_)](Bytes* dropped) {
    const std::unique_ptr<Bytes> owned(dropped);
    const std::shared_ptr<Idle> idle = pool.lock();
    if (!idle) return;
    const std::unique_lock lock(idle->mutex, std::try_to_lock);
    if (!lock) return;
    if (idle->blocks.size() == kMostIdleBlocks) idle->blocks.erase(idle->blocks.begin());
    idle->blocks.push_back(std::move(*owned));
  };
  return {std::shared_ptr<Bytes>(new Bytes(block), give_back), block.data(), size};
}

}  // namespace supple::runtime

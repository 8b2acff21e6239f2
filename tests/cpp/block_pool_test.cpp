#include "runtime/block_pool.h"

#include <gtest/gtest.h>

namespace supple::runtime {
namespace {

constexpr size_t kLarge = size_t{4} << 20;

TEST(BlockPool, ReusesABlockOnlyAfterItsLastHolderDropsIt) {
  BlockPool pool;
  Bytes first = pool.take(kLarge);
  const std::byte* address = first.data();
  Bytes view = first.slice(1, 1);
  first = {};
  const Bytes second = pool.take(kLarge);
  EXPECT_NE(second.data(), address);
  view = {};
  EXPECT_NE(pool.take(kLarge / 8).data(), address);
  EXPECT_EQ(pool.take(kLarge - 1).data(), address);
}

TEST(BlockPool, ABlockOutlivesItsPool) {
  const Bytes block = BlockPool().take(kLarge);
  block.span().back() = std::byte{7};
  EXPECT_EQ(block.span().back(), std::byte{7});
}

}  // namespace
}  // namespace supple::runtime

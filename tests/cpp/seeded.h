#pragma once

#include <gtest/gtest.h>

#include <random>
#include <string>

namespace supple {

/// A test that draws the same numbers in every run, and names its seed when it fails.
/// `--gtest_shuffle --gtest_repeat=100` tries other seeds, and `--gtest_random_seed` repeats one.
class Seeded : public testing::Test {
 protected:
  const int seed_ = GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed()
                                            : GTEST_FLAG_GET(random_seed);
  std::mt19937_64 random_{static_cast<uint64_t>(seed_)};

 private:
  testing::ScopedTrace trace_{__FILE__, __LINE__, "--gtest_random_seed=" + std::to_string(seed_)};
};

/// Both ends are included.
inline int64_t draw(std::mt19937_64& random, int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random() % static_cast<uint64_t>(high - low + 1));
}

template <class Items>
auto pick(std::mt19937_64& random, const Items& items) {
  return items[random() % std::size(items)];
}

}  // namespace supple

#include "schedule/target.h"

#include <gtest/gtest.h>

namespace supple {
namespace {

TEST(Target, EveryTileFitsInTheRegisters) {
  for (const char* name : {"avx512", "avx2", "neon"}) {
    const Target& target = find_target(name);
    for (int64_t columns = 1; columns < 1000; ++columns) {
      const int vectors = target.tile_vectors(columns), rows = target.tile_rows(vectors);
      EXPECT_GE(rows, 1);
      EXPECT_LE((rows * vectors) + vectors + 1, target.registers) << name << " " << columns;
    }
  }
}

}  // namespace
}  // namespace supple

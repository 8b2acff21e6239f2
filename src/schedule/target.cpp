#include "schedule/target.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/instruction_set.h"

namespace supple {
namespace {

constexpr std::array<Target, 4> kTargets = {{
    {"avx512", "x86_64-unknown-linux-gnu", "x86-64-v4", 16, 32, 1 << 20},
    {"avx2", "x86_64-unknown-linux-gnu", "x86-64-v3", 8, 16, 1 << 19},
    {"neon", "aarch64-unknown-linux-gnu", "generic", 4, 32, 1 << 20},
    // Newer GPUs run this PTX too. The other figures are not used.
    {"cuda", "nvptx64-nvidia-cuda", "sm_80", 1, 32, 0},
}};

}  // namespace

int Target::tile_rows(int vectors) const {
  // Each row's address takes a general register, and x86 has few.
  constexpr int kMaxRows = 10;
  return std::min(kMaxRows, (registers - vectors - 1) / vectors);
}

int Target::tile_vectors(int64_t columns) const {
  int best = 1;
  double least = 0;
  for (int vectors = 1; vectors <= wide_tile_vectors() + 1; ++vectors) {
    const int64_t width = int64_t{vectors} * lanes, padded = (columns + width - 1) / width * width;
    const double rows = tile_rows(vectors), loads_per_product = (rows + vectors) / (rows * vectors);
    const double cost = static_cast<double>(padded) * (1 + 0.2 * std::max(loads_per_product, 0.42));
    if (vectors == 1 || cost < least) {
      best = vectors;
      least = cost;
    }
  }
  return best;
}

const Target& find_target(std::string_view name) {
  const bool native = name.empty() || name == "cpu";
  for (const Target& target : kTargets) {
    if (native ? host_supports(target.name) : target.name == name) return target;
  }
  if (native) throw CompileError("this processor has neither AVX2 nor NEON");
  throw CompileError("there is no target '{}'; the targets are cpu, avx512, avx2, neon and cuda",
                     name);
}

}  // namespace supple

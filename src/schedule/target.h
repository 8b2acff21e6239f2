#pragma once

#include <cstdint>
#include <string_view>

namespace supple {

/// All that scheduling and code generation know of a processor.
struct Target {
  std::string_view name;
  std::string_view triple, cpu;  // for LLVM
  int lanes;                     // float32 values in a vector register
  int registers;
  int64_t cache_bytes;  // the private cache that a block of weights should fit in

  bool is_gpu() const { return name == "cuda"; }

  /// The rows of a register tile that is `vectors` wide.
  int tile_rows(int vectors) const;
  /// The width, in vectors, of the tile that best covers this many columns.
  int tile_vectors(int64_t columns) const;
  /// The width of the tile for a count of columns that is not known.
  int wide_tile_vectors() const { return registers / 8; }
};

/// An empty name or "cpu" means the best that this machine runs. Throws CompileError.
const Target& find_target(std::string_view name);

}  // namespace supple

#pragma once

#include <map>

#include "kernel/unit.h"
#include "schedule/target.h"

namespace supple::cpu {

/// The entries between one tap's row addresses and the next's, and so the most rows in a block.
inline constexpr int64_t kTableRows = 192;

/// One call of a register tile, which adds up
///
///     sums[i][j] (+)= left(i, k) * panel[k][j]      for i < rows and j < the panel's width.
///
/// The left operand is read in place, through a table of row addresses. By runs, k covers `taps`
/// runs of `depth` adjacent floats, and run t of row i starts `skip` floats after
/// table[t * kTableRows + i]. By offsets, element k of row i is `offsets[k]` floats after table[i].
struct TileCall {
  kernel::Reg rows;
  kernel::Pointer table;
  kernel::Reg taps{}, skip{};
  kernel::Pointer offsets{};
  kernel::Reg depth;
  kernel::Pointer panel;
  kernel::Pointer sums;
  kernel::Reg sums_stride;
  /// Whether to add to `sums`, rather than start from zero.
  kernel::Reg resumes{};
  /// Memory to bring near for later: one address for each k, `ahead_step` bytes apart.
  kernel::Pointer ahead{};
  kernel::Reg ahead_step{};
};

/// The register tiles of one module. Every matrix product, convolution and attention shares them.
class Tiles {
 public:
  Tiles(kernel::Unit& unit, const Target& target) : unit_(unit), target_(target) {}

  /// `call.rows` is from 1 to the target's `tile_rows(vectors)`.
  void call(int vectors, const TileCall& call);

 private:
  kernel::Unit& unit_;
  const Target& target_;
  std::map<std::pair<int, bool>, kernel::Function> functions_;
};

}  // namespace supple::cpu

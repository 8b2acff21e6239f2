#pragma once

#include "codegen/analysis.h"
#include "codegen/scope.h"
#include "cpu/tile.h"

namespace supple::cpu {

using codegen::Builder;
using codegen::Lanes;
using codegen::Pointer;
using codegen::Reg;
using codegen::Scope;
using codegen::Variable;

/// A CPU kernel, whose parameters are (arguments, first task, end task, scratch).
class Frame : public codegen::Frame {
 public:
  Frame(Builder& builder, const Kernel& kernel, const Target& target, Tiles& tiles)
      : codegen::Frame(builder, kernel), target(target), tiles(tiles) {}

  /// Memory of this thread's own, valid until the function returns.
  Pointer scratch(DType dtype, Size count);

  /// Makes one task of each point of a grid, and loops over this call's share, last axis fastest.
  /// `work` is roughly the cycles that all tasks take.
  void for_each_task(const Sizes& grid, Size work,
                     const std::function<void(std::span<const Reg>)>& body);

  /// Loops over [begin, end) a vector at a time. Unless the length is known to be a multiple of
  /// the vector's, a last, masked step follows.
  void for_each_vector(Reg begin, Reg end, bool whole_vectors,
                       const std::function<void(Reg, Lanes)>& body);
  /// The first `count` lanes of a vector, or all if there are more.
  Lanes first_lanes(Reg count);
  Lanes all_lanes() const { return {target.lanes}; }
  bool is_whole_vectors(Size extent) const { return mod(extent, target.lanes) == 0; }

  Reg reduce(const Scope& scope, const Term& reduction) override;
  Reg library_call(Op op, HostFunction function, Reg x, Reg y) override;

  const Target& target;
  Tiles& tiles;

 private:
  Reg read_argument(int position) override;
};

}  // namespace supple::cpu

#pragma once

#include "cpu/codegen.h"
#include "cpu/tile.h"
#include "kernel/builder.h"

namespace supple::cpu {

using kernel::Builder;
using kernel::Lanes;
using kernel::Pointer;
using kernel::Reg;
using kernel::Variable;

/// A kernel function being written: its arguments, its tasks and its scratch memory.
class Frame {
 public:
  Frame(Builder& builder, const Kernel& kernel, const Target& target, Tiles& tiles)
      : b(builder), kernel(kernel), target(target), tiles(tiles) {}

  /// A size with no loop index in it.
  Reg size(Size size);
  Pointer buffer(Value stored) { return b.pointer(argument(stored), stored.dtype()); }
  Pointer destination() { return b.pointer(argument(Destination()), kernel.result.dtype()); }
  Reg library_function(HostFunction function) { return argument(function); }
  /// Memory of this thread's own, valid until the function returns.
  Pointer scratch(DType dtype, Size count);

  /// Makes one task of each point of a grid, and loops over this call's share, last axis fastest.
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

  Builder& b;
  const Kernel& kernel;
  const Target& target;
  Tiles& tiles;
  Launch launch;

 private:
  Reg argument(const Argument& argument);

  std::vector<Reg> arguments_;
};

}  // namespace supple::cpu

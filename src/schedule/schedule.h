#pragma once

#include "schedule/kernel.h"

namespace supple {

/// A kernel to launch, or else a ReadSize node.
struct Step {
  std::unique_ptr<Kernel> kernel;
  Value read_size{};
  /// The output that the kernel writes, or -1 if it writes a temporary.
  int output = -1;
};

/// The work of a graph in order, for any target.
std::vector<Step> schedule(const Graph& graph);

/// The buffer behind a value that a step reads whole. A reshape needs none of its own.
inline Value storage_of(Value value) { return value.is(Op::Reshape) ? value.operand(0) : value; }

}  // namespace supple

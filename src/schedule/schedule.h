#pragma once

#include "schedule/kernel.h"

namespace supple {

/// A kernel to launch, or else a node that the plan itself carries out.
struct Step {
  std::unique_ptr<Kernel> kernel;
  Value node{};
  std::vector<std::vector<Step>> regions{};
  /// The output that the kernel writes, or -1 if it writes a temporary.
  int output = -1;
};

/// The work of a graph in order, for any target.
std::vector<Step> schedule(const Graph& graph);

/// In the order of the steps, with those of regions in their places.
std::vector<const Kernel*> kernels_of(const std::vector<Step>& steps);

/// The buffer behind a value that a step reads whole. A reshape needs none of its own.
inline Value storage_of(Value value) { return value.is(Op::Reshape) ? value.operand(0) : value; }

}  // namespace supple

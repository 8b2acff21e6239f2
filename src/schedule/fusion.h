#pragma once

#include "schedule/kernel.h"

namespace supple {

/// Which values go through memory. Every other node is computed inside the kernels that use it.
struct Fusion {
  explicit Fusion(const Graph& graph) : stored(graph), kernel_of(graph) {}

  NodeMap<bool> stored;
  /// For each stored value that is computed. The terms are not built yet.
  NodeMap<std::unique_ptr<Kernel>> kernel_of;
};

/// `required` must be stored whatever else is. A node is fused when that computes none of its
/// elements more than a few times; a contraction takes the elementwise nodes that follow it.
Fusion fuse(const Graph& graph, const Values& required);

/// A kernel with one loop for each axis of `result`.
std::unique_ptr<Kernel> map_kernel(Value result);

}  // namespace supple

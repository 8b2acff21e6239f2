#pragma once

#include "schedule/schedule.h"

namespace supple {

/// Where the temporaries lie in the arena. Stage 0 holds those whose sizes the inputs settle, and
/// stage n those that must wait for the n-th size read from data.
struct MemoryPlan {
  struct Place {
    int stage = 0;
    Size offset;
  };
  /// By node id.
  std::unordered_map<int, Place> places;
  Sizes stage_bytes;
  size_t slots = 0;
};

/// Temporaries whose lives do not overlap share a slot, which is as large as the largest of them.
MemoryPlan plan_memory(const std::vector<Step>& steps);

}  // namespace supple

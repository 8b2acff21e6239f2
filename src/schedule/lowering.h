#pragma once

#include "schedule/kernel.h"

namespace supple {

/// Builds the kernel's terms from the nodes that are not `stored`, and merges loops that walk
/// memory as one. A kernel that `copies` reads its result rather than computing it.
void lower(Kernel& kernel, const NodeMap<bool>& stored, bool copies = false);

}  // namespace supple

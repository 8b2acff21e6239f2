#pragma once

#include "schedule/kernel.h"

namespace supple {

/// Sets the kernel's loops, index and form from its anchor. The values that the form reads from
/// memory are added to `kernel.reads`.
void describe_contraction(Kernel& kernel);

/// Where Attention reads its bias.
Index bias_index(const Kernel& kernel);

}  // namespace supple

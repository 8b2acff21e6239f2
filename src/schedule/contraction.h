#pragma once

#include "schedule/kernel.h"

namespace supple {

/// Sets the kernel's loops, index and form from its anchor. The values that the form reads from
/// memory are added to `kernel.reads`.
void describe_contraction(Kernel& kernel);

/// Whether elementwise work can be done on the sums of this contraction before they are stored.
inline bool takes_epilogue(Value anchor) {
  return anchor.is(Op::PackedMatMul) || anchor.is(Op::PackedConv) || anchor.is(Op::Conv);
}

/// Where Attention reads its bias.
Index bias_index(const Kernel& kernel);

}  // namespace supple

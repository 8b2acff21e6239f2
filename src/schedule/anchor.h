#pragma once

#include "schedule/kernel.h"

namespace supple {

/// An anchor is a node that has a loop nest of its own.
inline bool is_anchor(Value value) { return has(value->op, kContraction | kSequence); }

/// Sets the kernel's loops, index and form from its anchor. The values that the form reads from
/// memory are added to `kernel.reads`.
void describe_anchor(Kernel& kernel);

/// Whether elementwise work can be done on this anchor's results before they are stored.
inline bool takes_epilogue(Value anchor) {
  return anchor.is(Op::PackedMatMul) || anchor.is(Op::PackedConv) || anchor.is(Op::Conv) ||
         anchor.is(Op::Scan);
}

}  // namespace supple

#pragma once

#include "kernel/builder.h"
#include "size/size.h"

namespace supple::kernel {

/// Computes a size expression in a kernel, with one value or with one in each lane.
///
/// `leaf` gives the value of each loop index, and of each largest part that has no index. Those
/// parts are the plan's to compute, so kernels that differ only in them are the same code.
Reg emit_size(Builder& builder, Size size, const std::function<Reg(Size)>& leaf);

/// The same for a condition, as a bool.
Reg emit_condition(Builder& builder, Size condition, const std::function<Reg(Size)>& leaf);

}  // namespace supple::kernel

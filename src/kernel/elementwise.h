#pragma once

#include "base/host_function.h"
#include "kernel/builder.h"

namespace supple::kernel {

/// How a target computes the functions that have no code of ours.
using LibraryFunction = std::function<Reg(Op op, HostFunction function, Reg a, Reg b)>;

/// The graph's elementwise primitives, for any lane count and any target.
Reg elementwise(Op op, DType result, std::span<const Reg> operands, const LibraryFunction& library);

/// One step of a reduction, and the value that it starts from.
Reg combine(Op op, Reg a, Reg b);
Reg identity(Builder& builder, Op op, DType dtype);
/// Combines the lanes of a vector, pairwise.
Reg combine_lanes(Op op, Reg vector);

/// Transposes as many vectors as each has lanes.
std::vector<Reg> transpose(std::vector<Reg> rows);

}  // namespace supple::kernel

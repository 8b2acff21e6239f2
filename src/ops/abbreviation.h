#pragma once

#include "ops/elementwise.h"
#include "ops/shape.h"

/// Proofs about a long size are slow, and every later size would repeat it. These give such a size
/// a symbol of its own, which is bound at run time.
namespace supple::ops {

/// `size` must not be negative.
Size abbreviate(Graph& graph, Size size, std::string_view name);

/// Abbreviates the start and the count if they are long.
Range abbreviate_if_long(Graph& graph, Range range);

/// Concatenates, and abbreviates the length if it is a sum of many unrelated sizes.
Value join(const Values& parts, int axis);

}  // namespace supple::ops

#pragma once

#include "size/size.h"

namespace supple {

/// Interval arithmetic over a node's operands.
Interval bounds_of(const SizeNode& node);

/// Whether size >= 0 for all values. It knows more than intervals do: that an index is below its
/// symbolic extent, for instance. False means unproved.
bool proves_non_negative(Size size);

/// Whether a <= b for all values.
bool proves_at_most(Size a, Size b);

}  // namespace supple

#pragma once

#include "ops/elementwise.h"

/// Running totals, and the sizes that come from data.
namespace supple::ops {

/// Inclusive, with Add or Mul. Floats are accumulated in float64, as PyTorch does.
Value cumulative(Value x, int axis, Op combiner);

/// The row-major positions of a mask's true elements. Their count is a new size, the same one for
/// every use of the same mask.
Value true_positions(Value mask);
/// The same positions as coordinates, a vector for each axis.
Values true_coordinates(Value mask);

/// 0, 1, 2 and so on, each as many times as `counts` says.
Value repeated_positions(Value counts);

}  // namespace supple::ops

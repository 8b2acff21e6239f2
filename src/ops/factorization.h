#pragma once

#include "ops/elementwise.h"

/// Dense factorizations of batches of small matrices. Each step of the elimination is a few nodes
/// of the graph, so the number of steps must be a constant. The batch may be any size.
namespace supple::ops {

inline constexpr int64_t kMaxEliminationSteps = 64;

struct Factors {
  Value matrix;
  /// As LAPACK gives it: 0, or the number, from 1, of the first step that had no usable pivot.
  Value failure;
  /// For LU, the row that each step swapped with its own.
  Value pivots{};
};

/// With partial pivoting. L, less its unit diagonal, and U share the matrix.
Factors lu_factor(Value x);
/// For square matrices. Their product along the last axis is the determinant.
Value signed_pivots(const Factors& lu);
/// Reads only the lower triangle, and gives L.
Factors cholesky(Value x);
/// Makes the swaps that `pivots` lists in the rows of `x`, or undoes them.
Value swap_rows(Value x, Value pivots, bool undoes = false);

enum class Triangle : uint8_t { Lower, Upper };
/// Solves a x = b. It reads only that triangle of `a`, and if `is_unit` not its diagonal.
Value solve_triangular(Value a, Value b, Triangle triangle, bool is_unit = false);
/// Solves a x = b, or the same with a's transpose, from a's factors.
Value lu_solve(const Factors& lu, Value b, bool transposed = false);

}  // namespace supple::ops

#include "ops/factorization.h"

#include "ops/reduction.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

int64_t step_count(Graph& graph, Size size) {
  size = graph.simplify(size);
  const std::optional<int64_t> count = graph.observed_value(size);
  if (!count || *count > kMaxEliminationSteps) {
    throw CompileError("supports matrices of up to {} rows, but has {}", kMaxEliminationSteps,
                       to_string(count ? Size(*count) : size));
  }
  graph.assume(eq(size, *count), "a matrix has ", size, " rows, unlike the example's");
  return *count;
}

int64_t side_of(Value x) {
  x.graph().require(eq(x.size(-2), x.size(-1)), "the matrices of ", x.shape(), " must be square");
  return step_count(x.graph(), x.size(-1));
}

// Rows, columns and elements stay matrices, so that they broadcast.
Value row(Value x, int64_t i) { return slice(x, x.rank() - 2, {i, 1}); }
Value column(Value x, int64_t j) { return slice(x, x.rank() - 1, {j, 1}); }
Value row_numbers(Value x) { return positions(x.graph(), {x.size(-2), 1}, 0); }
Value column_numbers(Value x) { return positions(x.graph(), {x.size(-1)}, 0); }
Value is_at(Value numbers, int64_t k) {
  return equal(numbers, like(numbers, static_cast<double>(k)));
}
Value is_past(Value numbers, int64_t k) {
  return less(like(numbers, static_cast<double>(k)), numbers);
}

Shape batch_of(Value x) { return part_of(x.shape(), 0, normalize_axis(-2, x.rank())); }

Value swap_two_rows(Value x, int64_t k, Value other) {
  const Value is_other = equal(row_numbers(x), other), chosen = where(is_other, x, like(x, 0));
  return where(is_at(row_numbers(x), k), sum(chosen, {{chosen.rank() - 2}, true}),
               where(is_other, row(x, k), x));
}

Value no_failure(Value x) { return broadcast_to(scalar(x.graph(), DType::I64, 0), batch_of(x)); }

Value with_failure(Value failure, Value fails, int64_t step) {
  return where(is_at(failure, 0) & build::reshape(fails, failure.shape()),
               like(failure, static_cast<double>(step + 1)), failure);
}

}  // namespace

Factors lu_factor(Value x) {
  Graph& graph = x.graph();
  Value failure = no_failure(x);
  const int64_t steps = step_count(graph, min(x.size(-2), x.size(-1)));
  const int axis = x.rank() - 2;
  Values pivots = {broadcast_to(like(failure, 0), with_axis(batch_of(x), axis, 0))};
  for (int64_t k = 0; k < steps; ++k) {
    const Value candidates =
        where(is_past(row_numbers(x), k - 1), apply(Op::Abs, column(x, k)), like(x, -1));
    const Value chosen = position_of_extreme(candidates, Op::Max, axis, true);
    pivots.push_back(build::reshape(chosen, without_axis(chosen.shape(), axis)));
    x = swap_two_rows(x, k, chosen);
    const Value pivot = column(row(x, k), k), is_zero = equal(pivot, like(x, 0));
    failure = with_failure(failure, is_zero, k);
    const Value factors = column(x, k) / where(is_zero, like(x, 1), pivot);
    const Value below = where(is_past(column_numbers(x), k), x - factors * row(x, k),
                              where(is_at(column_numbers(x), k), factors, x));
    x = where(is_past(row_numbers(x), k), below, x);
  }
  return {x, failure, build::concat(pivots, axis)};
}

Value signed_pivots(const Factors& lu) {
  const int rank = lu.matrix.rank();
  const Value at = positions(lu.matrix.graph(), {lu.pivots.size(-1)}, 0);
  const Value diagonal = move_axis(build::gather(lu.matrix, {at, at}, {rank - 2, rank - 1}), 0, -1);
  return where(equal(lu.pivots, at), diagonal, -diagonal);
}

Factors cholesky(Value x) {
  Value failure = no_failure(x);
  for (int64_t k = 0, steps = side_of(x); k < steps; ++k) {
    const Value pivot = column(row(x, k), k), factors = column(x, k) / apply(Op::Sqrt, pivot);
    failure = with_failure(failure, logical_not(less(like(x, 0), pivot)), k);
    x = where(is_past(column_numbers(x), k), x - factors * swap_axes(factors, -1, -2),
              where(is_at(column_numbers(x), k), factors, x));
  }
  return {triangle(x, 0, false), failure};
}

Value swap_rows(Value x, Value pivots, bool undoes) {
  const int64_t steps = step_count(x.graph(), pivots.size(-1));
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t k = undoes ? steps - 1 - i : i;
    x = swap_two_rows(x, k, unsqueeze(column(pivots, k), -1));
  }
  return x;
}

Value solve_triangular(Value a, Value b, Triangle triangle, bool is_unit) {
  Graph& graph = a.graph();
  const int64_t steps = side_of(a);
  graph.require(eq(b.size(-2), steps), "cannot solve ", a.shape(), " for ", b.shape());
  Shape shape = broadcast_shapes(graph, batch_of(a), batch_of(b));
  shape.insert(shape.end(), {steps, b.size(-1)});
  b = broadcast_to(b, shape);
  const bool is_lower = triangle == Triangle::Lower;
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t k = is_lower ? i : steps - 1 - i;
    const Value solved = is_unit ? row(b, k) : row(b, k) / column(row(a, k), k);
    const Value is_below = is_past(row_numbers(b), k);
    b = where(is_at(row_numbers(b), k), solved,
              where(is_lower ? is_below : logical_not(is_below), b - column(a, k) * solved, b));
  }
  return b;
}

Value lu_solve(const Factors& lu, Value b, bool transposed) {
  using enum Triangle;
  b.graph().require(eq(b.size(-2), lu.matrix.size(-1)), "cannot solve ", lu.matrix.shape(), " for ",
                    b.shape());
  if (!transposed)
    return solve_triangular(
        lu.matrix, solve_triangular(lu.matrix, swap_rows(b, lu.pivots), Lower, true), Upper);
  const Value ul = swap_axes(lu.matrix, -1, -2);
  return swap_rows(solve_triangular(ul, solve_triangular(ul, b, Lower), Upper, true), lu.pivots,
                   true);
}

}  // namespace supple::ops

#include "frontend/aten/call.h"
#include "ops/factorization.h"
#include "ops/reduction.h"

namespace supple::aten {
namespace {

using C = const Call&;
using List = Argument::List;
using ops::Factors;
using ops::Triangle;

/// The matrices are small, so all is done in float64.
Value matrices(C c, std::string_view name) {
  const Value x = c.tensor(name);
  if (!is_float(x.dtype()))
    throw CompileError("needs floats, but has {}", info(x.dtype()).long_name);
  return build::convert(x, DType::F64);
}

Value transposed(Value x, bool is_wanted = true) {
  return is_wanted ? ops::swap_axes(x, -1, -2) : x;
}

/// In the type of the argument `like`. PyTorch mostly lays these matrices out by columns.
Tensor result(C c, std::string_view like, Value x, bool are_matrices = true) {
  x = build::convert(x, c[like].as<Tensor>().dtype());
  return are_matrices ? Tensor(x, ops::swapping_axes(x.rank(), -1, -2)).with_guessed_layout()
                      : Tensor(x);
}

Value identity(Graph& graph, Size rows, Size columns) {
  return build::convert(
      build::iota(graph, {rows, columns}, eq(build::axis_variable(0), build::axis_variable(1))),
      DType::F64);
}
Value identity_for(Value x) { return identity(x.graph(), x.size(-2), x.size(-2)); }

// LAPACK's integers are 32 bits wide, and it counts rows from 1.
Value pivots_out(const Factors& lu) { return build::convert(lu.pivots + 1, DType::I32); }
Value pivots_in(C c, std::string_view name) {
  return build::convert(c.tensor(name), DType::I64) - 1;
}

void require_success(Value failure) {
  const Value any = ops::reduce(build::convert(failure, DType::Bool), Op::Or,
                                {build::identity_permutation(failure.rank())});
  failure.graph().require(eq(ops::size_from(any, "failed"), 0),
                          "a matrix is singular, or is not positive-definite where it must be");
}

Value status(C c, const Factors& factors) {
  if (c.flag("check_errors")) require_success(factors.failure);
  return build::convert(factors.failure, DType::I32);
}

Factors factor_square(C c) {
  const Value a = matrices(c, "A");
  c.graph.require(eq(a.size(-2), a.size(-1)), "the matrices of ", a.shape(), " must be square");
  return ops::lu_factor(a);
}

List determinant(C c) {
  const Factors lu = factor_square(c);
  const Value terms = ops::signed_pivots(lu);
  return {result(c, "A", ops::reduce(terms, Op::Mul, {{terms.rank() - 1}}), false),
          result(c, "A", lu.matrix), pivots_out(lu)};
}

List log_determinant(C c) {
  const Factors lu = factor_square(c);
  const Value terms = ops::signed_pivots(lu);
  const ops::Over over{{terms.rank() - 1}};
  return {result(c, "A", ops::reduce(ops::sign(terms), Op::Mul, over), false),
          result(c, "A", ops::sum(ops::apply(Op::Log, ops::apply(Op::Abs, terms)), over), false),
          result(c, "A", lu.matrix), pivots_out(lu)};
}

List inverse(C c) {
  const Factors lu = factor_square(c);
  return {result(c, "A", ops::lu_solve(lu, identity_for(lu.matrix))), status(c, lu)};
}

/// With `left` false, it solves x a = b.
Value solve_on_side(C c, const Factors& lu, Value b) {
  const bool right = !c.flag("left");
  return transposed(ops::lu_solve(lu, transposed(b, right), right != c.flag("adjoint")), right);
}

List solve(C c) {
  const Factors lu = factor_square(c);
  const Value b = matrices(c, "B");
  Size fits = b.rank() == lu.matrix.rank() - 1 ? 1 : 0;
  for (int i = 0; fits != 0 && i < b.rank(); ++i)
    fits = both(fits, eq(b.size(i), lu.matrix.size(i)));
  const bool are_vectors = b.rank() == 1 || Call::pin(c.graph, fits) != 0;
  Value x = solve_on_side(c, lu, are_vectors ? ops::unsqueeze(b, -1) : b);
  if (are_vectors) x = build::reshape(x, ops::without_axis(x.shape(), x.rank() - 1));
  return {result(c, "A", x, !are_vectors), result(c, "A", lu.matrix), pivots_out(lu),
          status(c, lu)};
}

Value solve_triangle(C c, Value a, Value b, bool transposes) {
  return ops::solve_triangular(transposed(a, transposes), b,
                               c.flag("upper") != transposes ? Triangle::Upper : Triangle::Lower,
                               c.flag("unitriangular"));
}

Tensor solve_triangular(C c) {
  const bool right = !c.flag("left");
  const Value x =
      solve_triangle(c, matrices(c, "self"), transposed(matrices(c, "B"), right), right);
  return result(c, "B", transposed(x, right));
}

List triangular_solve(C c) {
  const Value a = matrices(c, "A"),
              x = solve_triangle(c, a, matrices(c, "self"), c.flag("transpose"));
  Shape shape = x.shape();
  shape.back() = a.size(-1);
  return {result(c, "A", x), result(c, "A", ops::broadcast_to(a, shape))};
}

List cholesky(C c) {
  const Factors factors = ops::cholesky(transposed(matrices(c, "self"), c.flag("upper")));
  return {result(c, "self", transposed(factors.matrix, c.flag("upper"))), status(c, factors)};
}

Tensor cholesky_solve(C c, Value factor, Value b) {
  const bool upper = c.flag("upper");
  return result(c, "self", solve_triangle(c, factor, solve_triangle(c, factor, b, upper), !upper));
}

Factors factor_with_pivoting(C c) {
  if (!c.flag("pivot")) throw CompileError("LU without pivoting is not supported");
  return ops::lu_factor(matrices(c, "A"));
}

List lu_factor(C c) {
  const Factors lu = factor_with_pivoting(c);
  return {result(c, "A", lu.matrix), pivots_out(lu), status(c, lu)};
}

/// P, L and U.
List unpack(C c, std::string_view like, Value lu, Value pivots) {
  const int rows = lu.rank() - 2;
  const Size steps = min(lu.size(-2), lu.size(-1));
  Shape square = lu.shape();
  square.back() = lu.size(-2);
  const Value lower = ops::triangle(ops::slice(lu, rows + 1, {0, steps}), -1, false);
  return {
      result(c, like, ops::swap_rows(ops::broadcast_to(identity_for(lu), square), pivots, true)),
      result(c, like, lower + identity(c.graph, lu.size(-2), steps)),
      result(c, like, ops::triangle(ops::slice(lu, rows, {0, steps}), 0, true))};
}

List lu_unpack(C c) {
  List parts = unpack(c, "LU_data", matrices(c, "LU_data"), pivots_in(c, "LU_pivots"));
  const Tensor none = result(c, "LU_data", ops::positions(c.graph, {0}, 0), false);
  if (!c.flag("unpack_pivots")) parts[0] = none;
  if (!c.flag("unpack_data")) parts[1] = parts[2] = none;
  return parts;
}

}  // namespace

Table linear_algebra_operators() {
  return {
      {"_linalg_check_errors",
       [](C c) {
         require_success(c.tensor("info"));
         return Argument();
       }},
      {"_linalg_det", determinant},
      {"_linalg_slogdet", log_determinant},
      {"_linalg_solve_ex", solve},
      {"cholesky",
       [](C c) {
         const List results = cholesky(c);
         require_success(results[1].as<Tensor>().read());
         return results[0];
       }},
      {"cholesky_inverse",
       [](C c) { return cholesky_solve(c, matrices(c, "self"), identity_for(c.x())); }},
      {"cholesky_solve",
       [](C c) { return cholesky_solve(c, matrices(c, "input2"), matrices(c, "self")); }},
      {"linalg_cholesky_ex", cholesky},
      {"linalg_inv_ex", inverse},
      {"linalg_lu",
       [](C c) {
         const Factors lu = factor_with_pivoting(c);
         return unpack(c, "A", lu.matrix, lu.pivots);
       }},
      {"linalg_lu_factor_ex", lu_factor},
      {"linalg_lu_solve",
       [](C c) {
         const Factors lu{matrices(c, "LU"), {}, pivots_in(c, "pivots")};
         return result(c, "B", solve_on_side(c, lu, matrices(c, "B")));
       }},
      {"linalg_solve_triangular", solve_triangular},
      {"lu_unpack", lu_unpack},
      {"triangular_solve", triangular_solve},
  };
}

}  // namespace supple::aten

#include "frontend/aten/dispatch.h"
#include "ops/reduction.h"
#include "ops/selection.h"

namespace supple::aten {
namespace {

using C = const Call&;
using ops::Over;

/// No dimensions means all of them.
Over over(C c) {
  std::vector<int64_t> axes = c.integers("dim");
  if (axes.empty()) {
    for (int axis = 0; axis < c.self().rank(); ++axis) axes.push_back(axis);
  }
  return ops::over(c.x(), axes, c.flag("keepdim"));
}

/// Integers and bools are summed as int64.
Value to_accumulate(C c) {
  return build::convert(c.x(), c.dtype(is_float(c.self().dtype()) ? c.self().dtype() : DType::I64));
}

Value to_float(C c) {
  const Value x = build::convert(c.x(), c.dtype(c.self().dtype()));
  if (!is_float(x.dtype()))
    throw CompileError("needs a float tensor, but has {}", info(x.dtype()).long_name);
  return x;
}

Value extreme(C c, Op combiner) {
  ops::require_elements(c.x(), over(c));
  return ops::extreme(c.x(), combiner, over(c));
}

Value position(C c, Op combiner) {
  const Value x = c.x();
  if (c.has("dim") && x.rank() > 0)
    return ops::position_of_extreme(x, combiner, c.axis("dim"), c.flag("keepdim"));
  const Value flat = ops::position_of_extreme(build::reshape(x, {x.count()}), combiner, 0, false);
  return build::reshape(flat, Shape(c.flag("keepdim") ? x.rank() : 0, 1));
}

auto max_or_min(Op combiner) {
  return [combiner](C c) -> Argument {
    if (c.has("other"))
      return dispatch(c.graph, combiner == Op::Max ? "maximum" : "minimum",
                      {{"self", c["self"]}, {"other", c["other"]}});
    if (!c.has("dim")) return extreme(c, combiner);
    return Argument::List{extreme(c, combiner), position(c, combiner)};
  };
}

auto logical(Op combiner) {
  return [combiner](C c) {
    const bool no_axes = c.has("dim") && c.sizes("dim").empty();
    const Value result =
        ops::reduce(build::convert(c.x(), DType::Bool), combiner, no_axes ? Over() : over(c));
    return build::convert(result, c.self().dtype() == DType::U8 ? DType::U8 : DType::Bool);
  };
}

Value variance(C c) {
  return ops::variance(to_float(c), over(c),
                       c.has("unbiased") ? c.real("unbiased", 1) : c.real("correction", 1));
}

Value deviation(C c) { return ops::apply(Op::Sqrt, variance(c)); }
Value mean(C c) { return ops::mean(to_float(c), over(c)); }

Value norm(C c) {
  return ops::vector_norm(to_float(c), c.real(c.has("p") ? "p" : "ord", 2), over(c));
}

Value distances(C c, Value a, Value b) {
  c.graph.require(eq(a.size(-1), b.size(-1)), "the points of ", a.shape(), " and ", b.shape(),
                  " differ in length");
  const Value steps = ops::unsqueeze(a, -2) - ops::unsqueeze(b, -3);
  // A zero changes no distance, and gives points with no coordinates a largest difference.
  const Sizes none(steps.rank());
  Sizes after = none;
  after.back() = std::isinf(c.real("p", 2)) ? eq(steps.size(-1), 0) : 0;
  return ops::vector_norm(build::pad(steps, ops::like(steps, 0), none, after), c.real("p", 2),
                          {{steps.rank() - 1}});
}

Value cdist(C c) { return distances(c, c.tensor("x1"), c.tensor("x2")); }

Value pdist(C c) {
  const Value x = c.x();
  if (x.rank() != 2) throw CompileError("needs a matrix, but has rank {}", x.rank());
  const Value all = distances(c, x, x);
  const Value is_pair =
      ops::triangle(ops::broadcast_to(ops::scalar(c.graph, DType::Bool, 1), all.shape()), 1, true);
  return build::gather(all, ops::true_coordinates(is_pair), {0, 1});
}

Number all_true(Value mask) {
  const Value all = ops::reduce(mask, Op::And, {build::identity_permutation(mask.rank())});
  return {Number::Kind::Bool, ne(ops::size_from(all, "all"), 0)};
}

Number equal(C c) {
  const Shape a = c.self().shape(), b = c["other"].as<Tensor>().shape();
  Size same = a.size() == b.size() ? 1 : 0;
  for (size_t i = 0; same != 0 && i < a.size(); ++i) same = both(same, eq(a[i], b[i]));
  if (Call::pin(c.graph, same) == 0) return {Number::Kind::Bool, 0};
  return all_true(
      dispatch(c.graph, "eq", {{"self", c["self"]}, {"other", c["other"]}}).as<Tensor>().read());
}

Value isclose(C c) {
  const DType dtype = result_type({c["self"], c["other"]});
  const Value a = c["self"].value(c.graph, dtype), b = c["other"].value(c.graph, dtype);
  const Value x = build::convert(a, float_type(dtype)), y = build::convert(b, x.dtype());
  const Value error = ops::apply(Op::Abs, x - y),
              allowed = ops::widened(y, [&](Value wide) {
                return c["atol"].value(c.graph, wide.dtype()) +
                       ops::apply(Op::Abs, wide * c["rtol"].value(c.graph, wide.dtype()));
              });
  const Value close = ops::equal(a, b) | (ops::apply(Op::LessEqual, {error, allowed}) &
                                          ops::logical_not(ops::is_infinite(error)));
  return c.flag("equal_nan") ? close | (ops::is_nan(a) & ops::is_nan(b)) : close;
}

auto cumulative(Op combiner) {
  return [combiner](C c) {
    const Value x = to_accumulate(c);
    return x.rank() == 0 ? x : ops::cumulative(x, c.axis("dim"), combiner);
  };
}

auto along_dim(Value (*function)(Value, int)) {
  return [function](C c) {
    const Value x = to_float(c);
    return x.rank() > 0 ? function(x, c.axis("dim"))
                        : build::reshape(function(build::reshape(x, {1}), 0), {});
  };
}

}  // namespace

Table reduction_operators() {
  return {
      {"_cdist_forward", cdist},
      {"_log_softmax", along_dim(ops::log_softmax)},
      {"_pdist_forward", pdist},
      {"_softmax", along_dim(ops::softmax)},
      {"all", logical(Op::And)},
      {"allclose", [](C c) { return all_true(isclose(c)); }},
      {"amax", [](C c) { return extreme(c, Op::Max); }},
      {"amin", [](C c) { return extreme(c, Op::Min); }},
      {"any", logical(Op::Or)},
      {"argmax", [](C c) { return position(c, Op::Max); }},
      {"argmin", [](C c) { return position(c, Op::Min); }},
      {"cdist", cdist},
      {"cumprod", cumulative(Op::Mul)},
      {"cumsum", cumulative(Op::Add)},
      {"equal", equal},
      {"isclose", isclose},
      {"linalg_vector_norm", norm},
      {"log_softmax", along_dim(ops::log_softmax)},
      {"logsumexp",
       [](C c) {
         return ops::log_sum_exp(build::convert(c.x(), float_type(c.self().dtype())), over(c));
       }},
      {"max", max_or_min(Op::Max)},
      {"mean", mean},
      {"min", max_or_min(Op::Min)},
      {"norm", norm},
      {"pdist", pdist},
      {"prod", [](C c) { return ops::reduce(to_accumulate(c), Op::Mul, over(c)); }},
      {"softmax", along_dim(ops::softmax)},
      {"std", deviation},
      {"std_mean", [](C c) { return Argument::List{deviation(c), mean(c)}; }},
      {"sum", [](C c) { return ops::sum(to_accumulate(c), over(c)); }},
      {"var", variance},
      {"var_mean", [](C c) { return Argument::List{variance(c), mean(c)}; }},
  };
}

}  // namespace supple::aten

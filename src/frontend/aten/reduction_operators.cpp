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
      {"_log_softmax", along_dim(ops::log_softmax)},
      {"_softmax", along_dim(ops::softmax)},
      {"all", logical(Op::And)},
      {"amax", [](C c) { return extreme(c, Op::Max); }},
      {"amin", [](C c) { return extreme(c, Op::Min); }},
      {"any", logical(Op::Or)},
      {"argmax", [](C c) { return position(c, Op::Max); }},
      {"argmin", [](C c) { return position(c, Op::Min); }},
      {"cumprod", cumulative(Op::Mul)},
      {"cumsum", cumulative(Op::Add)},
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

#include "ops/reduction.h"

namespace supple::ops {
namespace {

Size count_over(Value x, const Over& over) {
  return product(build::permuted(x.shape(), over.axes));
}

Value minus_maximum(Value x, int axis) { return x - reduce(x, Op::Max, {{axis}, true}); }

}  // namespace

Over over(Value x, const std::vector<int64_t>& axes, bool keep) {
  Over result{{}, keep};
  // A scalar accepts axes 0 and -1, and has nothing to reduce.
  for (const int64_t axis : axes)
    result.axes.push_back(normalize_axis(axis, std::max(x.rank(), 1)));
  std::ranges::sort(result.axes);
  if (std::ranges::adjacent_find(result.axes) != result.axes.end()) {
    throw CompileError("the dimensions {} name one twice", axes);
  }
  if (x.rank() == 0) result.axes.clear();
  return result;
}

Value reduce(Value x, Op combiner, const Over& over) {
  if (x.dtype() == DType::Bool && combiner == Op::Mul) combiner = Op::And;
  const Value result = widened(x, [&](Value y) { return build::reduce(y, combiner, over.axes); });
  if (!over.keep) return result;
  Shape shape = x.shape();
  for (const int axis : over.axes) shape[axis] = 1;
  return build::reshape(result, shape);
}

Value sum(Value x, const Over& over) {
  return reduce(x, x.dtype() == DType::Bool ? Op::Or : Op::Add, over);
}

Value mean(Value x, const Over& over) {
  return widened(
      x, [&](Value y) { return sum(y, over) / scalar(y.graph(), y.dtype(), count_over(y, over)); });
}

Value variance(Value x, const Over& over, double correction) {
  return widened(x, [&](Value y) {
    const Value centred = y - mean(y, {over.axes, true});
    Value count = scalar(y.graph(), y.dtype(), count_over(y, over));
    if (correction != 0) count = maximum(count - correction, like(y, 0));
    return sum(centred * centred, over) / count;
  });
}

Value extreme(Value x, Op combiner, const Over& over) {
  if (x.dtype() == DType::Bool) combiner = combiner == Op::Max ? Op::Or : Op::And;
  return reduce(x, combiner, over);
}

Value position_of_extreme(Value x, Op combiner, int axis, bool keep) {
  require_elements(x, {{axis}});
  const Value found = equal(x, extreme(x, combiner, {{axis}, true})) | is_nan(x);
  const Value none = scalar(x.graph(), DType::I64, x.size(axis));
  return reduce(where(found, positions(x.graph(), x.shape(), axis), none), Op::Min, {{axis}, keep});
}

Value vector_norm(Value x, double order, const Over& over) {
  return widened(x, [&](Value y) {
    if (order == 2) return apply(Op::Sqrt, sum(y * y, over));
    if (order == 0) return sum(build::convert(logical_not(equal(y, like(y, 0))), y.dtype()), over);
    const Value magnitude = apply(Op::Abs, y);
    if (std::isinf(order)) {
      require_elements(y, over);
      return extreme(magnitude, order > 0 ? Op::Max : Op::Min, over);
    }
    return power(sum(power(magnitude, like(y, order)), over), like(y, 1 / order));
  });
}

Value log_sum_exp(Value x, const Over& over) {
  return widened(x, [&](Value y) {
    const Value largest = reduce(y, Op::Max, {over.axes, true});
    const Value shift = where(is_infinite(largest), like(y, 0), largest);
    const Value total = sum(apply(Op::Exp, y - shift), over);
    return apply(Op::Log, total) + build::reshape(shift, total.shape());
  });
}

Value softmax(Value x, int axis) {
  return widened(x, [&](Value y) {
    const Value weights = apply(Op::Exp, minus_maximum(y, axis));
    return weights / sum(weights, {{axis}, true});
  });
}

Value log_softmax(Value x, int axis) {
  return widened(x, [&](Value y) {
    const Value shifted = minus_maximum(y, axis);
    // The largest term is exactly 1. Kept out of the sum, it cannot swamp the small ones.
    const Over over{{axis}, true};
    const Value is_largest = equal(shifted, like(y, 0));
    const Value others = sum(where(is_largest, like(y, 0), apply(Op::Exp, shifted)), over);
    const Value ties = sum(build::convert(is_largest, y.dtype()), over) - 1;
    return shifted - apply(Op::Log1p, others + ties);
  });
}

void require_elements(Value x, const Over& over) {
  for (const int axis : over.axes) {
    x.graph().require(gt(x.size(axis), 0), "cannot reduce the empty dimension ", Size(axis),
                      " of the shape ", x.shape());
  }
}

}  // namespace supple::ops

#pragma once

#include "ops/elementwise.h"

namespace supple::ops {

/// Which axes to reduce, and whether they stay, with size 1.
struct Over {
  Axes axes;
  bool keep = false;
};
/// Wraps negative axes, sorts them, and refuses repeats.
Over over(Value x, const std::vector<int64_t>& axes, bool keep);

Value reduce(Value x, Op combiner, const Over& over);
Value sum(Value x, const Over& over);
Value mean(Value x, const Over& over);
Value variance(Value x, const Over& over, double correction = 0);
/// `combiner` is Min or Max. An empty range gives its identity.
Value extreme(Value x, Op combiner, const Over& over);
/// The first position of the extreme, or of a NaN.
Value position_of_extreme(Value x, Op combiner, int axis, bool keep);
Value vector_norm(Value x, double order, const Over& over);
Value log_sum_exp(Value x, const Over& over);
Value softmax(Value x, int axis);
Value log_softmax(Value x, int axis);

/// Refuses calls in which a reduction with no identity would be empty.
void require_elements(Value x, const Over& over);

}  // namespace supple::ops

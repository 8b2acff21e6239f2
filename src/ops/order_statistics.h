#pragma once

#include "ops/sorting.h"

/// What follows from an order. A reduction keeps its axis, with size 1.
namespace supple::ops {

/// The element that `rank` others come before.
Sorted smallest_at(Value x, int axis, Size rank);
/// The lower of the two middle elements. Unless NaN is skipped, any NaN is the result.
Sorted median(Value x, int axis, bool skips_nan);
/// The least of the most frequent values, at its last position.
Sorted mode(Value x, int axis);

struct Neighbours {
  Value below, above, fraction;
};
/// The elements on either side of each quantile of the last axis, which the vector `q` replaces.
/// `rounding` is Floor, Ceil or Round to choose one of them.
Neighbours quantile_neighbours(Value x, Value q, bool skips_nan, std::optional<Op> rounding);

/// How many elements of `sorted`'s last axis are less than each of `x`, or if `right` not greater.
/// Unless `sorted` is a vector, their leading axes are the same.
Value search_sorted(Value sorted, Value x, bool right);
Value is_in(Value x, Value set);

/// The extreme so far along `axis`, and its last position. `combiner` is Min or Max.
Sorted running_extreme(Value x, int axis, Op combiner);
Value running_log_sum_exp(Value x, int axis);

}  // namespace supple::ops

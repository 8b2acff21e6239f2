#pragma once

#include "ops/indexing.h"

/// Writes at positions that come from data. `combiner` is Add, Mul, Min or Max, or `kReplace`, with
/// which the last update of a position wins.
namespace supple::ops {

inline constexpr Op kReplace = Op::Select;

/// The counterparts of `index`, `take` and `take_along`. The updates broadcast to what those give.
Value put(Value x, const Values& indices, const Axes& axes, Value updates, Op combiner,
          Negative negative = Negative::Wraps);
Value put_along(Value x, Value indices, int axis, Value updates, Op combiner, Negative negative);

/// The sum of the weights that fall in each bin. `bins` is a vector.
Value histogram(Value bins, Value weights, Size bin_count);

}  // namespace supple::ops

#pragma once

#include "ops/elementwise.h"

/// These work on the trailing axes, as many as the window has.
namespace supple::ops {

struct Pooling {
  Sizes window;
  build::Sliding sliding;
  /// Also takes a last window that overhangs the padding, unless it starts in the padding.
  bool ceil_mode = false;
};

Value max_pool(Value x, const Pooling& pooling);
/// The offset, within the pooled axes, of each window's first maximum or last NaN. The window and
/// the strides must be constants.
Value max_pool_positions(Value x, const Pooling& pooling);
/// `divisor` overrides the count of elements, if it is not zero.
Value average_pool(Value x, const Pooling& pooling, bool count_padding, int64_t divisor = 0);
Value adaptive_average_pool(Value x, const Sizes& output);
/// The maxima, and their offsets as `max_pool_positions` gives them.
std::pair<Value, Value> adaptive_max_pool(Value x, const Sizes& output);

}  // namespace supple::ops

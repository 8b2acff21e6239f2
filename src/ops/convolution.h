#pragma once

#include "ops/elementwise.h"

namespace supple::ops {

/// On [batch, channel, space...] with weights [out, channel / groups, window...].
Value convolution(Value x, Value weights, Value bias, const build::Sliding& sliding,
                  int64_t groups);
/// Weights are [in, out / groups, window...], and the padding is what to crop from the result.
Value transposed_convolution(Value x, Value weights, Value bias, const build::Sliding& sliding,
                             int64_t groups);

/// Sets the padding so that the output has ceil(size / stride) positions. The odd element goes
/// after, unless `extra_before`.
void pad_to_same(build::Sliding& sliding, Value x, const Sizes& window, bool extra_before = false);

}  // namespace supple::ops

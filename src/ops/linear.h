#pragma once

#include "ops/elementwise.h"

namespace supple::ops {

/// NumPy's `matmul`, for any numeric type.
Value matmul(Value a, Value b);

struct AttentionOptions {
  Value mask{};   // bool for the positions to keep, or a float to add
  Value scale{};  // by default 1 / sqrt(features)
  bool causal = false;
  bool grouped = false;  // several query heads may share one key and value head
  double dropout = 0;    // the probability of dropping each weight
};
/// Scaled dot-product attention on [..., head, position, feature]. A row with every position
/// masked gives zeros, as in PyTorch.
Value attention(Value q, Value k, Value v, const AttentionOptions& options);

/// The same from products and a softmax, for types and sizes that have no tiled kernel.
Value attention_in_steps(Value q, Value k, Value v, Value scale, Value bias, NanRows nan_rows);

/// The Attention primitive on [..., position, feature] operands with equal leading axes.
Value attention_over_batches(Value q, Value k, Value v, Value scale, Value bias, NanRows nan_rows);

}  // namespace supple::ops

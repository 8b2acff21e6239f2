#pragma once

#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/normalization.h"
#include "ops/pooling.h"
#include "ops/reduction.h"

/// The backward forms of operators. Each takes `grad`, the gradient of the operator's result, and
/// then what the operator took.
namespace supple::ops {

/// The axes along which a bias, or another value for each channel, is shared.
Axes all_but_channels(int rank);

/// Of `convolution` and of `transposed_convolution`. `input` and `weights` are shapes where only
/// the shape matters.
Value convolution_input_gradient(Value grad, const Shape& input, Value weights,
                                 build::Sliding sliding, int64_t groups);
Value transposed_convolution_input_gradient(Value grad, const Shape& input, Value weights,
                                            const build::Sliding& sliding, int64_t groups);
/// For a transposed convolution, exchange `grad` and `x`.
Value convolution_weight_gradient(Value grad, Value x, const Shape& weights,
                                  const build::Sliding& sliding, int64_t groups);

/// `positions` are those of the maxima, within the last `rank` axes.
Value max_pool_gradient(Value grad, const Shape& input, Value positions, int rank);
Value average_pool_gradient(Value grad, const Shape& input, const Pooling& pooling,
                            bool count_padding, int64_t divisor);
Value adaptive_average_pool_gradient(Value grad, const Shape& input, int rank);

/// Of `pad_from_self`.
Value padding_gradient(Value grad, int axis, Size before, Size after, Border border);

/// Of `(x - mean) * inverse_deviation`, which is `standard`, where both are taken from `x` itself.
Value standardization_gradient(Value grad, Value standard, Value inverse_deviation,
                               const Axes& axes);

/// These take the result of the forward operator.
Value softmax_gradient(Value grad, Value result, int axis);
Value log_softmax_gradient(Value grad, Value result, int axis);

/// The logarithm of each row's softmax denominator in `attention`, or 0 for a row that is all
/// masked. It lets the backward pass recover the weights. The mask must be one to add.
Value attention_normalizers(Value q, Value k, const AttentionOptions& options);
struct AttentionGradients {
  Value q, k, v;
};
AttentionGradients attention_gradients(Value grad, Value q, Value k, Value v, Value result,
                                       Value normalizers, const AttentionOptions& options);

/// Of a table with `rows` rows. The row `padding` gets none.
Value embedding_gradient(Value grad, Value indices, Size rows, Size padding,
                         bool scale_by_frequency);

}  // namespace supple::ops

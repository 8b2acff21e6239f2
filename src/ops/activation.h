#pragma once

#include "ops/elementwise.h"

namespace supple::ops {

Value relu(Value x);
Value leaky_relu(Value x, Value slope);
Value elu(Value x, double alpha, double scale = 1, double input_scale = 1);
Value sigmoid(Value x);
Value silu(Value x);
Value gelu(Value x, bool tanh_form);
Value hard_sigmoid(Value x, double slope = 1.0 / 6, double offset = 0.5);
Value hard_swish(Value x);
Value softplus(Value x, double beta = 1, double threshold = 20);
Value mish(Value x);
Value softsign(Value x);
Value thresholded_relu(Value x, double threshold);

}  // namespace supple::ops

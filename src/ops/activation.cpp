#include "ops/activation.h"

#include <numbers>

namespace supple::ops {

Value relu(Value x) { return maximum(x, like(x, 0)); }

Value leaky_relu(Value x, Value slope) { return where(less(like(x, 0), x), x, x * slope); }

Value elu(Value x, double alpha, double scale, double input_scale) {
  return widened(x, [&](Value y) {
    return where(less(like(y, 0), y), y * scale,
                 apply(Op::Expm1, y * input_scale) * (alpha * scale));
  });
}

Value sigmoid(Value x) {
  return widened(x, [](Value y) { return 1 / (apply(Op::Exp, -y) + 1); });
}

Value silu(Value x) {
  return widened(x, [](Value y) { return y / (apply(Op::Exp, -y) + 1); });
}

Value gelu(Value x, bool tanh_form) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  return widened(x, [&](Value y) {
    const Value odd = tanh_form ? apply(Op::Tanh, (y + y * y * y * 0.044715) * (sqrt2 * inv_sqrtpi))
                                : apply(Op::Erf, y * (1 / sqrt2));
    return y * 0.5 * (odd + 1);
  });
}

Value hard_sigmoid(Value x, double slope, double offset) {
  return widened(x, [&](Value y) { return clamp(y * slope + offset, like(y, 0), like(y, 1)); });
}

Value hard_swish(Value x) {
  return widened(x, [](Value y) { return y * hard_sigmoid(y); });
}

Value softplus(Value x, double beta, double threshold) {
  return widened(x, [&](Value y) {
    return where(less(like(y, threshold), y * beta), y,
                 apply(Op::Log1p, apply(Op::Exp, y * beta)) / beta);
  });
}

Value mish(Value x) {
  return widened(x, [](Value y) { return y * apply(Op::Tanh, softplus(y)); });
}

Value softsign(Value x) { return x / (apply(Op::Abs, x) + 1); }

Value thresholded_relu(Value x, double threshold) {
  return where(less(like(x, threshold), x), x, like(x, 0));
}

}  // namespace supple::ops

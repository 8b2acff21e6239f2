#pragma once

#include "ops/elementwise.h"

/// These take any float type, and all but the inverses compute in float64.
namespace supple::ops {

// In error_function.cpp.
Value erfc(Value x);
/// exp(x^2) erfc(x)
Value scaled_erfc(Value x);
Value inverse_erf(Value x);
Value normal_quantile(Value p);
Value log_normal_cdf(Value x);

// In gamma.cpp.
Value log_gamma(Value x);
/// The derivative of `log_gamma` of order `n` + 1.
Value polygamma(int64_t n, Value x);
/// Hurwitz's: the sum of (q + k)^-s over k from 0.
Value zeta(Value s, Value q);

// In bessel.cpp. The order is 0 or 1. Scaling leaves out the factor that grows or decays.
Value bessel_i(int order, bool scaled, Value x);
Value bessel_k(int order, bool scaled, Value x);
Value bessel_j(int order, Value x);
Value bessel_y(int order, Value x);
Value spherical_bessel_j0(Value x);

}  // namespace supple::ops

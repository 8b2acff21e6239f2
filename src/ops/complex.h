#pragma once

#include "ops/elementwise.h"

namespace supple::ops {

/// The parts of a complex tensor, both float32 or both float64. The graph has no complex type: in
/// memory, such a tensor is a real one with a last axis of 2, called its pairs.
struct Complex {
  Value re, im;

  static Complex of_real(Value x) { return {x, broadcast_to(like(x, 0), x.shape())}; }
  static Complex of_pairs(Value pairs);
  Value pairs() const;

  /// Applies to both parts something that is linear over the reals.
  template <class Function>
  Complex map(const Function& function) const {
    return {function(re), function(im)};
  }
};

inline Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
Complex operator*(Complex a, Complex b);
Complex operator/(Complex a, Complex b);
inline Complex conjugate(Complex z) { return {z.re, -z.im}; }
inline Value equal(Complex a, Complex b) { return equal(a.re, b.re) & equal(a.im, b.im); }

Value magnitude(Complex z);
Value phase(Complex z);
Complex polar(Value magnitude, Value phase);
/// z / |z|, and 0 for 0.
Complex direction(Complex z);
Complex reciprocal(Complex z);
Complex exp(Complex z);
/// These three give the principal value.
Complex log(Complex z);
Complex sqrt(Complex z);
Complex power(Complex base, Complex exponent);

}  // namespace supple::ops

#pragma once

#include <bit>

#include "size/size.h"

namespace supple {

/// A symbolic double. No rule touches it, so it rounds as Python's floats do: 90 * 0.7 cut to an
/// integer is 62.
class Real {
 public:
  explicit Real(double value) : bits_(std::bit_cast<int64_t>(value)) {}
  static Real of(Size integer) { return from_bits(Size::apply(SizeOp::ToReal, {integer})); }
  static Real from_bits(Size bits) {
    Real result(0);
    result.bits_ = bits;
    return result;
  }

  Size bits() const { return bits_; }
  bool is_constant() const { return bits_.is_constant(); }
  double value() const { return std::bit_cast<double>(bits_.value()); }

  Real combine(SizeOp op, Real other) const {
    return from_bits(Size::apply(op, {bits_, other.bits_}));
  }
  Real operator*(Real other) const { return combine(SizeOp::RealMul, other); }
  Real operator/(Real other) const { return combine(SizeOp::RealDiv, other); }

  Real floor() const { return from_bits(Size::apply(SizeOp::RealFloor, {bits_})); }
  Size truncate() const { return Size::apply(SizeOp::RealToInt, {bits_}); }

 private:
  Size bits_;
};

}  // namespace supple

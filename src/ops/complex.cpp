#include "ops/complex.h"

#include "ops/bits.h"
#include "ops/shape.h"
#include "ops/trigonometry.h"

namespace supple::ops {
namespace {

Value is_zero(Value x) { return equal(x, like(x, 0)); }
Value is_zero(Complex z) { return is_zero(z.re) & is_zero(z.im); }

Complex choose(Value condition, Complex a, Complex b) {
  return {where(condition, a.re, b.re), where(condition, a.im, b.im)};
}

Complex constant_like(Complex z, double number) { return Complex::of_real(like(z.re, number)); }

}  // namespace

Complex Complex::of_pairs(Value pairs) {
  const int last = pairs.rank() - 1;
  // Seeing through `pairs()` keeps a chain of arithmetic from interleaving its steps.
  const bool is_joined = pairs.is(Op::Concat) && pairs->integer(attribute::kAxis) == last &&
                         pairs->operands.size() == 2 && pairs.operand(0).size(last) == 1;
  const auto part = [&](int64_t which) {
    return build::reshape(is_joined ? pairs.operand(which) : slice(pairs, last, {which, 1}),
                          without_axis(pairs.shape(), last));
  };
  return {part(0), part(1)};
}

Value Complex::pairs() const {
  const Shape shape = broadcast_shapes(re.graph(), re.shape(), im.shape());
  const Complex columns = map([&](Value x) { return unsqueeze(broadcast_to(x, shape), -1); });
  return build::concat({columns.re, columns.im}, static_cast<int>(shape.size()));
}

Complex operator*(Complex a, Complex b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

Complex operator/(Complex a, Complex b) {
  // Smith's method: dividing through by the larger part keeps the squares from overflowing.
  const Value is_steep = less(apply(Op::Abs, b.re), apply(Op::Abs, b.im));
  const Complex top = choose(is_steep, {a.im, -a.re}, a),
                under = choose(is_steep, {b.im, -b.re}, b);
  const Value ratio = under.im / under.re, scale = under.re + under.im * ratio;
  return choose(is_zero(b), a.map([](Value x) { return x / 0.0; }),
                {(top.re + top.im * ratio) / scale, (top.im - top.re * ratio) / scale});
}

Value magnitude(Complex z) { return hypot(z.re, z.im); }
Value phase(Complex z) { return atan2(z.im, z.re); }

Complex polar(Value magnitude, Value phase) {
  return {magnitude * apply(Op::Cos, phase), magnitude * apply(Op::Sin, phase)};
}

Complex direction(Complex z) {
  return choose(is_zero(z), constant_like(z, 0), z.map([&](Value x) { return x / magnitude(z); }));
}

Complex reciprocal(Complex z) { return constant_like(z, 1) / z; }

Complex exp(Complex z) {
  const Complex result = polar(apply(Op::Exp, z.re), z.im);
  return {result.re, where(is_zero(z.im), z.im, result.im)};
}

Complex log(Complex z) { return {apply(Op::Log, magnitude(z)), phase(z)}; }

Complex sqrt(Complex z) {
  // The larger part of the root comes from a sum that cannot cancel, and the smaller from that.
  const Value large = apply(Op::Sqrt, magnitude(z) * 0.5 + apply(Op::Abs, z.re) * 0.5);
  const Value small = where(is_zero(z), large, apply(Op::Abs, z.im) / (large * 2));
  const Complex root = choose(less(z.re, like(z.re, 0)), {small, large}, {large, small});
  return {root.re, copy_sign(root.im, z.im)};
}

Complex power(Complex base, Complex exponent) {
  const Value vanishes = is_zero(base) & less(like(exponent.re, 0), exponent.re);
  return choose(is_zero(exponent), constant_like(base, 1),
                choose(vanishes, constant_like(base, 0), exp(exponent * log(base))));
}

}  // namespace supple::ops

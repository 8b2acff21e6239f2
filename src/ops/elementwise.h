#pragma once

#include "graph/builder.h"
#include "size/real.h"

/// Operators that every front end shares, each written once from primitives. Tensor operands
/// broadcast as in NumPy, and must already have one element type.
namespace supple::ops {

/// A scalar tensor. The number is converted to `dtype` as a cast would convert it.
Value scalar(Graph& graph, DType dtype, Size number);
Value scalar(Graph& graph, DType dtype, Real number);
/// A scalar in the graph and type of `x`.
Value like(Value x, double number);
/// The scalar that no element of `x` can be less than.
Value lowest_like(Value x);
/// The scalar that changes nothing when combined by Add, Mul, Min or Max.
Value identity_like(Value x, Op combiner);
/// The one element of an integer or bool tensor: an expression if it follows from sizes, and
/// otherwise a new symbol, named like `name`, that is read at run time.
Size size_from(Value x, std::string_view name);
Real real_from(Value x, std::string_view name);
/// The i64 vector that holds `sizes`.
Value size_vector(Graph& graph, const Sizes& sizes);
/// The i64 tensor of `shape` that counts along `axis`.
Value positions(Graph& graph, const Shape& shape, int axis);
/// start, start + step, ... short of `end`, in i64.
Value arange(Graph& graph, Size start, Size end, Size step);
Value arange(Graph& graph, Real start, Real end, Real step, DType dtype);

Shape broadcast_shapes(Graph& graph, const Shape& a, const Shape& b);
Value broadcast_to(Value x, const Shape& shape);

Value apply(Op op, Values operands);
inline Value apply(Op op, Value x) { return build::elementwise(op, {x}); }
inline Value where(Value condition, Value a, Value b) {
  return apply(Op::Select, {condition, a, b});
}
inline Value less(Value a, Value b) { return apply(Op::Less, {a, b}); }
inline Value equal(Value a, Value b) { return apply(Op::Equal, {a, b}); }
inline Value logical_not(Value x) { return apply(Op::Not, x); }
inline Value is_nan(Value x) { return logical_not(equal(x, x)); }
Value is_infinite(Value x);
/// Maximum, minimum, sum and product of bools are their `or` and `and`.
Value maximum(Value a, Value b);
Value minimum(Value a, Value b);
/// Either bound may be absent.
Value clamp(Value x, Value low, Value high);
Value floor_divide(Value a, Value b);
/// Has the sign of the divisor, as in Python.
Value remainder(Value a, Value b);
Value power(Value base, Value exponent);
Value sign(Value x);

/// Computes `function` in float32 if `x` is a 16-bit float, and rounds once at the end.
template <class Function>
Value widened(Value x, Function function) {
  return build::convert(function(build::convert(x, compute_type(x.dtype()))), x.dtype());
}

}  // namespace supple::ops

namespace supple {

Value operator+(Value a, Value b);
Value operator*(Value a, Value b);
inline Value operator-(Value a, Value b) { return ops::apply(Op::Sub, {a, b}); }
inline Value operator/(Value a, Value b) { return ops::apply(Op::Div, {a, b}); }
inline Value operator&(Value a, Value b) { return ops::apply(Op::And, {a, b}); }
inline Value operator|(Value a, Value b) { return ops::apply(Op::Or, {a, b}); }
inline Value operator-(Value x) { return ops::apply(Op::Neg, x); }
inline Value operator+(Value a, double b) { return a + ops::like(a, b); }
inline Value operator-(Value a, double b) { return a - ops::like(a, b); }
inline Value operator*(Value a, double b) { return a * ops::like(a, b); }
inline Value operator/(Value a, double b) { return a / ops::like(a, b); }
inline Value operator/(double a, Value b) { return ops::like(b, a) / b; }

}  // namespace supple

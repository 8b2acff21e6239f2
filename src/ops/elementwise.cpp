#include "ops/elementwise.h"

#include <limits>

#include "graph/index_map.h"

namespace supple::ops {
namespace {

template <class T>
Value literal(Graph& graph, DType dtype, T number) {
  return build::constant(graph, dtype, {},
                         std::make_shared<Data>(Bytes::copy_of(&number, sizeof number)));
}

/// Settles how `size` broadcasts against `other`, as the example does, if there is an example.
bool assume_as_in_example(Graph& graph, Size size, Size other, const Shape& a, const Shape& b) {
  const std::optional<int64_t> x = graph.example_value(size), y = graph.example_value(other);
  if (!x || !y || (*x != *y && *x != 1 && *y != 1)) return false;
  const Size condition = *x == *y ? eq(size, other) : eq(*x == 1 ? size : other, 1);
  graph.assume(condition, "the shapes ", a, " and ", b, " do not broadcast as the example's did");
  return true;
}

Size broadcast_size(Graph& graph, Size x, Size y, const Shape& a, const Shape& b) {
  x = graph.simplify(x);
  y = graph.simplify(y);
  if (y == 1 || graph.proves(eq(x, y))) return x;
  if (x == 1) return y;
  const Size x_repeats = eq(x, 1), y_repeats = eq(y, 1);
  if (x_repeats == y_repeats) {
    graph.require(eq(x, y), "cannot broadcast the shapes ", a, " and ", b);
    return graph.simplify(x);
  }
  if (assume_as_in_example(graph, x, y, a, b))
    return graph.simplify(graph.proves(x_repeats) ? y : x);
  const Size result = y_repeats == 0 ? y : select(x_repeats, y, x);
  for (const Size size : {x, y}) {
    graph.require(either(eq(size, 1), eq(size, result)), "cannot broadcast the shapes ", a, " and ",
                  b);
  }
  return graph.simplify(result);
}

Value integer_power(Value base, int64_t exponent) {
  if (exponent == 0) return broadcast_to(like(base, 1), base.shape());
  if (exponent == 1) return base;
  const Value half = integer_power(base, exponent / 2);
  return exponent % 2 == 0 ? half * half : half * half * base;
}

/// Squares once for each bit. A negative power truncates to 0, unless the base is 1 or -1.
Value integer_power(Value base, Value exponent) {
  const Value zero = like(base, 0), one = like(base, 1);
  Value result = one, square = base;
  for (int bit = 0; bit < 8 * byte_width(base.dtype()) - (is_signed(base.dtype()) ? 1 : 0); ++bit) {
    const Value mask = scalar(base.graph(), base.dtype(), static_cast<int64_t>(uint64_t{1} << bit));
    result = where(equal(exponent & mask, zero), result, result * square);
    square = square * square;
  }
  return where(less(exponent, zero) & logical_not(equal(apply(Op::Abs, base), one)), zero, result);
}

/// Where truncating and flooring division differ.
Value signs_differ(Value rest, Value divisor) {
  const Value zero = like(rest, 0);
  return logical_not(equal(rest, zero)) & apply(Op::Xor, {less(rest, zero), less(divisor, zero)});
}

}  // namespace

Value scalar(Graph& graph, DType dtype, Size number) {
  number = graph.simplify(number);
  if (!number.is_constant()) return build::convert(build::iota(graph, {}, number), dtype);
  if (dtype == DType::F32) return literal(graph, dtype, static_cast<float>(number.value()));
  if (dtype == DType::F64) return literal(graph, dtype, static_cast<double>(number.value()));
  return build::convert(literal(graph, DType::I64, number.value()), dtype);
}

Value scalar(Graph& graph, DType dtype, Real number) {
  if (!number.is_constant())
    return build::convert(build::iota(graph, {}, number.bits(), DType::F64), dtype);
  if (compute_type(dtype) == DType::F32) {
    return build::convert(literal(graph, DType::F32, static_cast<float>(number.value())), dtype);
  }
  if (is_integer(dtype) && std::abs(number.value()) < 0x1p63)
    return scalar(graph, dtype, number.truncate());
  return build::convert(literal(graph, DType::F64, number.value()), dtype);
}

Value like(Value x, double number) { return scalar(x.graph(), x.dtype(), Real(number)); }

Value lowest_like(Value x) {
  const DType dtype = x.dtype();
  if (is_float(dtype)) return like(x, -std::numeric_limits<double>::infinity());
  return scalar(x.graph(), dtype, is_signed(dtype) ? INT64_MIN >> (64 - 8 * byte_width(dtype)) : 0);
}

Value identity_like(Value x, Op combiner) {
  if (combiner == Op::Max) return lowest_like(x);
  if (combiner != Op::Min) return like(x, combiner == Op::Mul ? 1 : 0);
  return is_float(x.dtype()) ? -lowest_like(x) : logical_not(lowest_like(x));
}

Size size_from(Value x, std::string_view name) {
  x = build::reshape(x, {});
  if (const std::optional<Size> known = symbolic_element(x, {})) return x.graph().simplify(*known);
  return build::read_size(build::convert(x, DType::I64), name);
}

Real real_from(Value x, std::string_view name) {
  x = build::reshape(x, {});
  if (const std::optional<double> known = splat_value(x)) return Real(*known);
  return Real::from_bits(build::read_size(build::convert(x, DType::F64), name));
}

Value size_vector(Graph& graph, const Sizes& sizes) {
  Size element = sizes.empty() ? 0 : sizes.back();
  for (auto i = std::ssize(sizes) - 2; i >= 0; --i)
    element = select(eq(build::axis_variable(0), i), sizes[i], element);
  return build::iota(graph, {std::ssize(sizes)}, element);
}

Value positions(Graph& graph, const Shape& shape, int axis) {
  return build::iota(graph, shape, build::axis_variable(axis));
}

Value arange(Graph& graph, Size start, Size end, Size step) {
  graph.require(ne(step, 0), "the step must not be zero");
  const Size count = max(-floor_div(start - end, step), 0);
  return build::iota(graph, {count}, start + build::axis_variable(0) * step);
}

Value arange(Graph& graph, Real start, Real end, Real step, DType dtype) {
  const Real backward = start.combine(SizeOp::RealAdd, end * Real(-1));
  const Size count = max(-(backward / step).floor().truncate(), 0);
  const Value steps = build::convert(positions(graph, {count}, 0), DType::F64);
  return build::convert(scalar(graph, DType::F64, start) + steps * scalar(graph, DType::F64, step),
                        dtype);
}

Shape broadcast_shapes(Graph& graph, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (size_t i = 1; i <= std::min(a.size(), b.size()); ++i) {
    result[result.size() - i] = broadcast_size(graph, a[a.size() - i], b[b.size() - i], a, b);
  }
  return graph.simplify(result);
}

Value broadcast_to(Value x, const Shape& shape) {
  if (shape.size() < x.shape().size()) {
    throw CompileError("cannot broadcast {} to {}", to_string(x.shape()), to_string(shape));
  }
  Shape aligned = x.shape();
  aligned.insert(aligned.begin(), shape.size() - aligned.size(), 1);
  Graph& graph = x.graph();
  for (size_t i = 0; i < shape.size(); ++i) {
    const Size from = graph.simplify(aligned[i]), to = graph.simplify(shape[i]);
    if (from == 1 || from == to) continue;
    if (eq(from, 1) == eq(to, 1) || graph.proves(eq(to, 1))) {
      graph.require(eq(from, to), "cannot broadcast ", x.shape(), " to ", shape);
    } else if (graph.example_value(to) != 1 || graph.example_value(from) == 1) {
      assume_as_in_example(graph, from, to, x.shape(), shape);
    }
  }
  return build::broadcast(build::reshape(x, aligned), shape);
}

Value apply(Op op, Values operands) {
  Shape shape;
  for (const Value operand : operands)
    shape = broadcast_shapes(operand.graph(), shape, operand.shape());
  for (Value& operand : operands) operand = broadcast_to(operand, shape);
  return build::elementwise(op, std::move(operands));
}

Value is_infinite(Value x) {
  if (!is_float(x.dtype())) return is_nan(x);
  return equal(apply(Op::Abs, x), like(x, std::numeric_limits<double>::infinity()));
}

Value maximum(Value a, Value b) {
  return apply(a.dtype() == DType::Bool ? Op::Or : Op::Max, {a, b});
}
Value minimum(Value a, Value b) {
  return apply(a.dtype() == DType::Bool ? Op::And : Op::Min, {a, b});
}

Value clamp(Value x, Value low, Value high) {
  if (low) x = maximum(x, low);
  return high ? minimum(x, high) : x;
}

Value floor_divide(Value a, Value b) {
  const Value rest = apply(Op::Rem, {a, b});
  const Value adjustment = build::convert(signs_differ(rest, b), a.dtype());
  if (!is_float(a.dtype())) return a / b - adjustment;
  // Dividing what is left after the exact remainder avoids rounding up to the next integer.
  return where(equal(b, like(b, 0)), a / b, apply(Op::Round, (a - rest) / b - adjustment));
}

Value remainder(Value a, Value b) {
  const Value rest = apply(Op::Rem, {a, b});
  return where(signs_differ(rest, b), rest + b, rest);
}

Value power(Value base, Value exponent) {
  const Shape shape = broadcast_shapes(base.graph(), base.shape(), exponent.shape());
  base = broadcast_to(base, shape);
  if (!is_float(base.dtype())) {
    const std::optional<Sizes> known = symbolic_elements(exponent);
    const bool is_fixed =
        known && known->size() == 1 && known->at(0).is_constant() && known->at(0).value() >= 0;
    return is_fixed ? integer_power(base, known->at(0).value()) : integer_power(base, exponent);
  }
  const std::optional<double> known = splat_value(exponent);
  if (known == 0.5) return apply(Op::Sqrt, base);
  if (known == -0.5) return 1 / apply(Op::Sqrt, base);
  if (known && std::abs(*known) <= 4 && *known == std::trunc(*known)) {
    return widened(base, [&](Value x) {
      const Value result = integer_power(x, static_cast<int64_t>(std::abs(*known)));
      return *known < 0 ? 1 / result : result;
    });
  }
  return apply(Op::Pow, {base, exponent});
}

Value sign(Value x) {
  if (x.dtype() == DType::Bool) return x;
  const Value zero = like(x, 0);
  return build::convert(less(zero, x), x.dtype()) - build::convert(less(x, zero), x.dtype());
}

}  // namespace supple::ops

namespace supple {

Value operator+(Value a, Value b) {
  return ops::apply(a.dtype() == DType::Bool ? Op::Or : Op::Add, {a, b});
}
Value operator*(Value a, Value b) {
  return ops::apply(a.dtype() == DType::Bool ? Op::And : Op::Mul, {a, b});
}

}  // namespace supple

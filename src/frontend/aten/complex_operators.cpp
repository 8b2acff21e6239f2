#include "frontend/aten/complex.h"
#include "frontend/aten/dispatch.h"

namespace supple::aten {
namespace {

using C = const Call&;
using Z = ops::Complex;

Argument result(Value real) { return real; }
Argument result(Z z) { return complex_tensor(z.pairs()); }

Z operand(C c) { return parts_of(c.graph, c.first(), promoted_part_type({c.first()})); }

template <class Body>
auto unary(Body body) {
  return [=](C c) { return result(body(operand(c))); };
}

template <class Body>
auto binary(Body body, std::string_view second = "other") {
  return [=](C c) {
    if (c.has("rounding_mode")) throw CompileError("complex numbers cannot be rounded");
    const DType dtype = promoted_part_type({c["self"], c[second]});
    return result(body(parts_of(c.graph, c["self"], dtype), parts_of(c.graph, c[second], dtype)));
  };
}

Argument power(C c) {
  // The usual exponents have forms that are cheaper and more exact than the logarithm's.
  const auto* number = c["exponent"].find<Number>();
  const auto is = [&](double x) {
    return number != nullptr && number->real().bits() == Real(x).bits();
  };
  if (is(1)) return result(operand(c));
  if (is(2)) return result(operand(c) * operand(c));
  if (is(3)) return result(operand(c) * operand(c) * operand(c));
  if (is(0.5)) return result(ops::sqrt(operand(c)));
  if (is(-1)) return result(ops::reciprocal(operand(c)));
  return binary([](Z a, Z b) { return ops::power(a, b); }, "exponent")(c);
}

Argument vector_norm(C c) {
  if (c.has("dtype"))
    throw CompileError("a dtype is not supported for the norm of complex numbers");
  return dispatch(c.graph, "linalg_vector_norm",
                  {{"self", ops::magnitude(operand(c))},
                   {"ord", c[c.has("p") ? "p" : "ord"]},
                   {"dim", c["dim"]},
                   {"keepdim", c["keepdim"]}});
}

auto from_two_reals(Z (*make)(Value, Value), std::string_view first, std::string_view second) {
  return [=](C c) {
    const Value a = c.tensor(first), b = c.tensor(second);
    if (a.dtype() != b.dtype() || !is_float(a.dtype())) {
      throw CompileError("needs floats of one type, but has {} and {}", info(a.dtype()).long_name,
                         info(b.dtype()).long_name);
    }
    return result(make(a, b));
  };
}

Complex view_as_complex(C c) {
  const Tensor& pairs = c.self();
  require_part_type(pairs.dtype());
  c.graph.require(eq(pairs.size(-1), 2), "the last dimension of ", pairs.shape(), " must be 2");
  // The view makes the 2 a constant.
  Shape shape = pairs.shape();
  shape.back() = 2;
  return {pairs.size(-1) == 2 ? pairs : pairs.view(shape)};
}

Argument lazy_conjugate(C c) {
  const auto* z = c["self"].find<Complex>();
  return z != nullptr ? Complex{z->pairs.conjugate()} : c["self"];
}

Argument resolve_conjugate(C c) {
  const auto* z = c["self"].find<Complex>();
  return z != nullptr && z->pairs.is_conjugate() ? complex_tensor(z->pairs.read()) : c["self"];
}

Argument conjugate(C c) {
  return c["self"].find<Complex>() != nullptr ? result(ops::conjugate(operand(c))) : c["self"];
}

}  // namespace

Table complex_operators() {
  return {
      {"_conj", lazy_conjugate},
      {"complex", from_two_reals([](Value re, Value im) { return Z{re, im}; }, "real", "imag")},
      {"conj_physical", conjugate},
      {"polar", from_two_reals(ops::polar, "abs", "angle")},
      {"resolve_conj", resolve_conjugate},
      {"view_as_complex", view_as_complex},
      {"view_as_real", [](C c) { return c["self"].as<Complex>().pairs; }},
  };
}

Table complex_arithmetic() {
  return {
      {"abs", unary(ops::magnitude)},
      {"angle", unary(ops::phase)},
      {"div", binary([](Z a, Z b) { return a / b; })},
      {"eq", binary([](Z a, Z b) { return ops::equal(a, b); })},
      {"exp", unary(ops::exp)},
      {"isinf", unary([](Z z) { return ops::is_infinite(z.re) | ops::is_infinite(z.im); })},
      {"isnan", unary([](Z z) { return ops::is_nan(z.re) | ops::is_nan(z.im); })},
      {"linalg_vector_norm", vector_norm},
      {"log", unary(ops::log)},
      {"mul", binary([](Z a, Z b) { return a * b; })},
      {"ne", binary([](Z a, Z b) { return ops::logical_not(ops::equal(a, b)); })},
      {"norm", vector_norm},
      {"pow", power},
      {"reciprocal", unary(ops::reciprocal)},
      {"sgn", unary(ops::direction)},
      {"sqrt", unary(ops::sqrt)},
      {"square", unary([](Z z) { return z * z; })},
  };
}

}  // namespace supple::aten

#include "frontend/onnx/call.h"
#include "ops/activation.h"
#include "ops/bits.h"
#include "ops/trigonometry.h"

namespace supple::onnx {
namespace {

using C = const Call&;
using ops::apply;
using ops::like;

auto primitive(Op op) {
  return [op](C c) { return apply(op, c.all()); };
}

auto swapped(Op op) {
  return [op](C c) { return apply(op, {c[1], c[0]}); };
}

auto unary(Value (*function)(Value)) {
  return [function](C c) { return function(c[0]); };
}

auto widened(Value (*function)(Value)) {
  return [function](C c) {
    if (!is_float(c[0].dtype())) throw CompileError("needs floats, not {}", name(c[0].dtype()));
    return ops::widened(c[0], function);
  };
}

Value gelu(C c) { return ops::gelu(c[0], c.choice("approximate", {"none", "tanh"}) == "tanh"); }

Value swish(C c) {
  return ops::widened(c[0], [&](Value x) { return x * ops::sigmoid(x * c.real("alpha", 1)); });
}

Value shrink(C c) {
  const Value x = build::convert(c[0], is_float(c[0].dtype()) ? c[0].dtype() : DType::F64);
  const double limit = c.real("lambd", 0.5), bias = c.real("bias", 0);
  const Value above = ops::where(ops::less(like(x, limit), x), x - bias, like(x, 0));
  return build::convert(ops::where(ops::less(x, like(x, -limit)), x + bias, above), c[0].dtype());
}

Value bit_cast(C c) {
  const DType to = element_type(c.integer("to"));
  if (byte_width(to) != byte_width(c[0].dtype()))
    throw CompileError("{} and {} differ in width", name(c[0].dtype()), name(to));
  return ops::reinterpret(c[0], to);
}

Value bit_shift(C c) {
  c.attribute("direction");
  const bool left = c.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return apply(left ? Op::ShiftLeft : Op::ShiftRight, {c[0], c[1]});
}

Value fold(C c, Op op) {
  const Values operands = c.all();
  Value result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) result = apply(op, {result, operands[i]});
  return result;
}

Value clip(C c) {
  const auto bound = [&](size_t position, std::string_view name) {
    return c.has(name) ? like(c[0], c.real(name, 0)) : c.optional(position);
  };
  return ops::clamp(c[0], bound(1, "min"), bound(2, "max"));
}

Value is_infinite(C c) {
  const Value negative = ops::less(c[0], like(c[0], 0));
  const auto wanted = [&](std::string_view name) {
    return ops::scalar(c.graph, DType::Bool, c.integer(name, 1));
  };
  return ops::is_infinite(c[0]) &
         ops::where(negative, wanted("detect_negative"), wanted("detect_positive"));
}

Value power(C c) {
  if (is_float(c[0].dtype())) {
    return ops::widened(c[0],
                        [&](Value x) { return ops::power(x, build::convert(c[1], x.dtype())); });
  }
  return build::convert(
      apply(Op::Pow, {build::convert(c[0], DType::F64), build::convert(c[1], DType::F64)}),
      c[0].dtype());
}

}  // namespace

Table elementwise_operators() {
  return {
      {"Abs", primitive(Op::Abs)},
      {"Acos", widened(ops::acos)},
      {"Acosh", widened(ops::acosh)},
      {"Add", primitive(Op::Add)},
      {"And", primitive(Op::And)},
      {"Asin", widened(ops::asin)},
      {"Asinh", widened(ops::asinh)},
      {"Atan", widened(ops::atan)},
      {"Atanh", widened(ops::atanh)},
      {"BitCast", bit_cast},
      {"BitShift", bit_shift},
      {"BitwiseAnd", primitive(Op::And)},
      {"BitwiseNot", primitive(Op::Not)},
      {"BitwiseOr", primitive(Op::Or)},
      {"BitwiseXor", primitive(Op::Xor)},
      {"Ceil", primitive(Op::Ceil)},
      {"Celu", [](C c) { return ops::elu(c[0], c.real("alpha", 1), 1, 1 / c.real("alpha", 1)); }},
      {"Clip", clip},
      {"Cos", primitive(Op::Cos)},
      {"Cosh", widened(ops::cosh)},
      {"Div", primitive(Op::Div)},
      {"Elu", [](C c) { return ops::elu(c[0], c.real("alpha", 1)); }},
      {"Equal", primitive(Op::Equal)},
      {"Erf", primitive(Op::Erf)},
      {"Exp", primitive(Op::Exp)},
      {"Expm1", primitive(Op::Expm1)},
      {"Floor", primitive(Op::Floor)},
      {"GeGLU", [](C c) { return gelu(c) * c[1]; }},
      {"Gelu", gelu},
      {"Greater", swapped(Op::Less)},
      {"GreaterOrEqual", swapped(Op::LessEqual)},
      {"HardSigmoid",
       [](C c) { return ops::hard_sigmoid(c[0], c.real("alpha", 0.2), c.real("beta", 0.5)); }},
      {"HardSwish", unary(ops::hard_swish)},
      {"IsInf", is_infinite},
      {"IsNaN", unary(ops::is_nan)},
      {"LeakyRelu", [](C c) { return ops::leaky_relu(c[0], like(c[0], c.real("alpha", 0.01))); }},
      {"Less", primitive(Op::Less)},
      {"LessOrEqual", primitive(Op::LessEqual)},
      {"Log", primitive(Op::Log)},
      {"Log1p", primitive(Op::Log1p)},
      {"Max", [](C c) { return fold(c, Op::Max); }},
      {"Mean", [](C c) { return fold(c, Op::Add) / static_cast<double>(c.inputs.size()); }},
      {"Min", [](C c) { return fold(c, Op::Min); }},
      {"Mish", unary(ops::mish)},
      {"Mod",
       [](C c) {
         return c.integer("fmod", 0) != 0 ? apply(Op::Rem, {c[0], c[1]})
                                          : ops::remainder(c[0], c[1]);
       }},
      {"Mul", primitive(Op::Mul)},
      {"Neg", primitive(Op::Neg)},
      {"Not", primitive(Op::Not)},
      {"Or", primitive(Op::Or)},
      {"PRelu", [](C c) { return ops::leaky_relu(c[0], c[1]); }},
      {"Pow", power},
      {"Reciprocal", [](C c) { return 1 / c[0]; }},
      {"Relu", unary(ops::relu)},
      {"Round", primitive(Op::Round)},
      {"Selu",
       [](C c) {
         return ops::elu(c[0], c.real("alpha", 1.6732632423543772),
                         c.real("gamma", 1.0507009873554805));
       }},
      {"Shrink", shrink},
      {"Sigmoid", unary(ops::sigmoid)},
      {"Sign", unary(ops::sign)},
      {"Sin", primitive(Op::Sin)},
      {"Sinh", widened(ops::sinh)},
      {"Softplus", [](C c) { return ops::softplus(c[0]); }},
      {"Softsign", unary(ops::softsign)},
      {"Sqrt", primitive(Op::Sqrt)},
      {"Sub", primitive(Op::Sub)},
      {"Sum", [](C c) { return fold(c, Op::Add); }},
      {"SwiGLU", [](C c) { return swish(c) * c[1]; }},
      {"Swish", swish},
      {"Tan", widened(ops::tan)},
      {"Tanh", primitive(Op::Tanh)},
      {"ThresholdedRelu", [](C c) { return ops::thresholded_relu(c[0], c.real("alpha", 1)); }},
      {"Where", primitive(Op::Select)},
      {"Xor", primitive(Op::Xor)},
      {"ai.onnx.ml.Binarizer",
       [](C c) {
         return build::convert(ops::less(like(c[0], c.real("threshold", 0)), c[0]), c[0].dtype());
       }},
  };
}

}  // namespace supple::onnx

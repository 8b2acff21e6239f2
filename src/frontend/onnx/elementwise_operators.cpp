#include "frontend/onnx/call.h"
#include "ops/activation.h"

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
      {"Add", primitive(Op::Add)},
      {"And", primitive(Op::And)},
      {"BitwiseAnd", primitive(Op::And)},
      {"BitwiseNot", primitive(Op::Not)},
      {"BitwiseOr", primitive(Op::Or)},
      {"BitwiseXor", primitive(Op::Xor)},
      {"Cast", [](C c) { return build::convert(c[0], element_type(c.integer("to"))); }},
      {"CastLike", [](C c) { return build::convert(c[0], c[1].dtype()); }},
      {"Ceil", primitive(Op::Ceil)},
      {"Clip", clip},
      {"Cos", primitive(Op::Cos)},
      {"Div", primitive(Op::Div)},
      {"Elu", [](C c) { return ops::elu(c[0], c.real("alpha", 1)); }},
      {"Equal", primitive(Op::Equal)},
      {"Erf", primitive(Op::Erf)},
      {"Exp", primitive(Op::Exp)},
      {"Floor", primitive(Op::Floor)},
      {"Gelu",
       [](C c) { return ops::gelu(c[0], c.choice("approximate", {"none", "tanh"}) == "tanh"); }},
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
      {"Sigmoid", unary(ops::sigmoid)},
      {"Sign", unary(ops::sign)},
      {"Sin", primitive(Op::Sin)},
      {"Softplus", [](C c) { return ops::softplus(c[0]); }},
      {"Softsign", [](C c) { return c[0] / (apply(Op::Abs, c[0]) + 1); }},
      {"Sqrt", primitive(Op::Sqrt)},
      {"Sub", primitive(Op::Sub)},
      {"Sum", [](C c) { return fold(c, Op::Add); }},
      {"Tanh", primitive(Op::Tanh)},
      {"Where", primitive(Op::Select)},
      {"Xor", primitive(Op::Xor)},
  };
}

}  // namespace supple::onnx

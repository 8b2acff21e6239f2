#include <numbers>

#include "frontend/aten/dispatch.h"
#include "ops/activation.h"
#include "ops/bits.h"
#include "ops/random.h"
#include "ops/special_functions.h"
#include "ops/trigonometry.h"

namespace supple::aten {
namespace {

using C = const Call&;
using V = Value;
using ops::apply;
using ops::like;

enum class Typing : uint8_t {
  Same,     // the operands' common type
  Float,    // the same, but integers become float32
  Compare,  // compared in the common type, giving bool
  Logical,  // converted to bool
};

/// A result lies in memory as its first full operand does.
Tensor laid_out_like(const std::vector<Argument>& operands, Value result) {
  for (const Argument& operand : operands) {
    const auto* tensor = operand.find<Tensor>();
    if (tensor != nullptr && tensor->shape() == result.shape())
      return {result, tensor->memory_order()};
  }
  return result;
}

Tensor pointwise(C c, const std::vector<Argument>& operands, Typing typing,
                 const std::function<V(const Values&)>& body) {
  DType common = typing == Typing::Logical ? DType::Bool : result_type(operands);
  if (typing == Typing::Float) common = float_type(common);
  const DType wide = typing == Typing::Compare ? common : compute_type(common);
  Values values;
  for (const Argument& operand : operands) {
    const DType first = operand.find<Number>() != nullptr ? wide : common;
    values.push_back(operand.is_none() ? V() : build::convert(operand.value(c.graph, first), wide));
  }
  const V result = body(values);
  return laid_out_like(operands,
                       typing == Typing::Compare ? result : build::convert(result, common));
}

template <class Body>
auto unary(Typing typing, Body body) {
  return [=](C c) {
    return pointwise(c, {c.has("x") ? c["x"] : c.first()}, typing, [&](const Values& x) {
      if constexpr (std::is_invocable_v<Body, V>) {
        return body(x[0]);
      } else {
        return body(x[0], c);
      }
    });
  };
}

template <class Body>
auto binary(Typing typing, Body body, std::string_view second = "other") {
  return [=](C c) {
    return pointwise(c, {c.first(), c[second]}, typing,
                     [&](const Values& x) { return body(x[0], x[1]); });
  };
}

auto function(Op op) {
  return unary(Typing::Float, [op](V x) { return apply(op, x); });
}

auto rounding(Op op) {
  return unary(Typing::Same, [op](V x, C c) {
    if (!is_float(x.dtype())) return x;
    const double decimals = c.real("decimals", 0), scale = std::pow(10, std::abs(decimals));
    return decimals >= 0 ? apply(op, x * scale) / scale : apply(op, x / scale) * scale;
  });
}

auto primitive(Typing typing, Op op) {
  return binary(typing, [op](V a, V b) { return apply(op, {a, b}); });
}

auto swapped(Op op) {
  return binary(Typing::Compare, [op](V a, V b) { return apply(op, {b, a}); });
}

/// add, sub and rsub.
auto scaled_sum(bool subtracts, std::string_view left, std::string_view right) {
  return [=](C c) {
    return pointwise(c, {c[left], c[right]}, Typing::Same, [&](const Values& x) {
      const V scaled = c.has("alpha") && c["alpha"].as<Number>().real().bits() != Real(1).bits()
                           ? x[1] * c["alpha"].value(c.graph, x[1].dtype())
                           : x[1];
      return subtracts ? x[0] - scaled : x[0] + scaled;
    });
  };
}

Tensor divide(C c) {
  const std::string mode = c.text("rounding_mode");
  return pointwise(c, {c.first(), c["other"]}, mode.empty() ? Typing::Float : Typing::Same,
                   [&](const Values& x) {
                     if (mode == "floor") return ops::floor_divide(x[0], x[1]);
                     return mode.empty() || !is_float(x[0].dtype()) ? x[0] / x[1]
                                                                    : apply(Op::Trunc, x[0] / x[1]);
                   });
}

auto clamp(std::string_view low, std::string_view high) {
  return [=](C c) {
    return pointwise(c, {c.first(), c[low], c[high]}, Typing::Same,
                     [](const Values& x) { return ops::clamp(x[0], x[1], x[2]); });
  };
}

Argument where(C c) {
  if (!c.has("self")) return dispatch(c.graph, "nonzero_numpy", {{"self", c["condition"]}});
  const DType dtype = result_type({c["self"], c["other"]});
  const V result = ops::where(c["condition"].value(c.graph, DType::Bool),
                              c["self"].value(c.graph, dtype), c["other"].value(c.graph, dtype));
  return laid_out_like({c["condition"], c["self"], c["other"]}, result);
}

Tensor masked_fill(C c) {
  return ops::where(c.tensor("mask"), c["value"].value(c.graph, c.self().dtype()), c.x());
}

/// addcmul and addcdiv.
auto add_scaled(Typing typing, Op op) {
  return [=](C c) {
    return pointwise(c, {c["self"], c["tensor1"], c["tensor2"]}, typing, [&](const Values& x) {
      return x[0] + apply(op, {c["value"].value(c.graph, x[1].dtype()) * x[1], x[2]});
    });
  };
}

Tensor lerp(C c) {
  return pointwise(c, {c["self"], c["end"], c["weight"]}, Typing::Float, [](const Values& x) {
    // Starting from the nearer end makes both ends exact.
    const V step = x[1] - x[0], near_start = ops::less(apply(Op::Abs, x[2]), like(x[2], 0.5));
    return ops::where(near_start, x[0] + step * x[2], x[1] + step * (x[2] - 1));
  });
}

Tensor square(C c) {
  return pointwise(c, {c.first(), Size(2)}, Typing::Same,
                   [](const Values& x) { return x[0] * x[0]; });
}

V not_equal(V a, V b) { return ops::logical_not(ops::equal(a, b)); }

/// fmax and fmin.
auto ignoring_nan(V (*choose)(V, V)) {
  return binary(Typing::Same, [choose](V a, V b) {
    return ops::where(ops::is_nan(a), b, ops::where(ops::is_nan(b), a, choose(a, b)));
  });
}

V randomized_relu(V x, C c) {
  const double low = c.real("lower", 1.0 / 8), high = c.real("upper", 1.0 / 3);
  return ops::leaky_relu(x, c.flag("training")
                                ? ops::uniform(c.graph, x.shape(), x.dtype()) * (high - low) + low
                                : like(x, (low + high) / 2));
}

/// The number of trials up to the first success, which may fill a tensor of integers too.
Tensor geometric(C c) {
  const V waits = ops::exponential(c.graph, c.self().shape(), DType::F64);
  const V trials = apply(Op::Floor, waits / -std::log1p(-c.real("p", 0))) + 1;
  return laid_out_like({c["self"]}, build::convert(trials, c.self().dtype()));
}

V is_negative(V x) { return is_float(x.dtype()) ? ops::sign_bit(x) : ops::less(x, like(x, 0)); }

V angle(V x) {
  const V turned = build::convert(ops::less(x, like(x, 0)), x.dtype()) * std::numbers::pi;
  return ops::where(ops::is_nan(x), x, turned);
}

Tensor next_after(C c) {
  const DType dtype = float_type(result_type({c["self"], c["other"]}));
  return laid_out_like({c["self"], c["other"]}, ops::next_after(c["self"].value(c.graph, dtype),
                                                                c["other"].value(c.graph, dtype)));
}

Argument::List frexp(C c) {
  const auto [mantissa, exponent] = ops::split_float(c.x());
  return {laid_out_like({c["self"]}, mantissa), laid_out_like({c["self"]}, exponent)};
}

auto chebyshev(ops::Chebyshev kind, bool is_shifted) {
  return [=](C c) {
    return pointwise(c, {c["x"], c["n"]}, Typing::Float, [&](const Values& x) {
      return ops::chebyshev(kind, is_shifted ? x[0] * 2 - 1 : x[0], x[1]);
    });
  };
}

Table special_functions() {
  using enum Typing;
  const auto bessel = [](auto function, auto... options) {
    return unary(Float, [=](V x) { return function(options..., x); });
  };
  return {
      {"acos", unary(Float, ops::acos)},
      {"acosh", unary(Float, ops::acosh)},
      {"asin", unary(Float, ops::asin)},
      {"asinh", unary(Float, ops::asinh)},
      {"atan", unary(Float, ops::atan)},
      {"atan2", binary(Float, ops::atan2)},
      {"atanh", unary(Float, ops::atanh)},
      {"cosh", unary(Float, ops::cosh)},
      {"digamma", unary(Float, [](V x) { return ops::polygamma(0, x); })},
      {"erfc", unary(Float, ops::erfc)},
      {"erfinv", unary(Float, ops::inverse_erf)},
      {"hypot", binary(Float, ops::hypot)},
      {"i0", bessel(ops::bessel_i, 0, false)},
      {"lgamma", unary(Float, ops::log_gamma)},
      {"polygamma", unary(Float, [](V x, C c) { return ops::polygamma(c.integer("n"), x); })},
      {"sinh", unary(Float, ops::sinh)},
      {"special_bessel_j0", bessel(ops::bessel_j, 0)},
      {"special_bessel_j1", bessel(ops::bessel_j, 1)},
      {"special_bessel_y0", bessel(ops::bessel_y, 0)},
      {"special_bessel_y1", bessel(ops::bessel_y, 1)},
      {"special_chebyshev_polynomial_t", chebyshev(ops::Chebyshev::T, false)},
      {"special_chebyshev_polynomial_u", chebyshev(ops::Chebyshev::U, false)},
      {"special_chebyshev_polynomial_v", chebyshev(ops::Chebyshev::V, false)},
      {"special_chebyshev_polynomial_w", chebyshev(ops::Chebyshev::W, false)},
      {"special_erfcx", unary(Float, ops::scaled_erfc)},
      {"special_i0e", bessel(ops::bessel_i, 0, true)},
      {"special_i1", bessel(ops::bessel_i, 1, false)},
      {"special_i1e", bessel(ops::bessel_i, 1, true)},
      {"special_log_ndtr", unary(Float, ops::log_normal_cdf)},
      {"special_modified_bessel_i0", bessel(ops::bessel_i, 0, false)},
      {"special_modified_bessel_i1", bessel(ops::bessel_i, 1, false)},
      {"special_modified_bessel_k0", bessel(ops::bessel_k, 0, false)},
      {"special_modified_bessel_k1", bessel(ops::bessel_k, 1, false)},
      {"special_ndtri", unary(Float, ops::normal_quantile)},
      {"special_scaled_modified_bessel_k0", bessel(ops::bessel_k, 0, true)},
      {"special_scaled_modified_bessel_k1", bessel(ops::bessel_k, 1, true)},
      {"special_shifted_chebyshev_polynomial_t", chebyshev(ops::Chebyshev::T, true)},
      {"special_shifted_chebyshev_polynomial_u", chebyshev(ops::Chebyshev::U, true)},
      {"special_shifted_chebyshev_polynomial_v", chebyshev(ops::Chebyshev::V, true)},
      {"special_shifted_chebyshev_polynomial_w", chebyshev(ops::Chebyshev::W, true)},
      {"special_spherical_bessel_j0", unary(Float, ops::spherical_bessel_j0)},
      {"special_zeta", binary(Float, ops::zeta)},
  };
}

}  // namespace

Table pointwise_operators() {
  using enum Typing;
  Table table = {
      {"__and__", primitive(Same, Op::And)},
      {"__lshift__", primitive(Same, Op::ShiftLeft)},
      {"__or__", primitive(Same, Op::Or)},
      {"__rshift__", primitive(Same, Op::ShiftRight)},
      {"__xor__", primitive(Same, Op::Xor)},
      {"abs", unary(Same, [](V x) { return apply(Op::Abs, x); })},
      {"add", scaled_sum(false, "self", "other")},
      {"addcdiv", add_scaled(Float, Op::Div)},
      {"addcmul", add_scaled(Same, Op::Mul)},
      {"angle", unary(Float, angle)},
      {"bitwise_and", primitive(Same, Op::And)},
      {"bitwise_left_shift", primitive(Same, Op::ShiftLeft)},
      {"bitwise_not", unary(Same, ops::logical_not)},
      {"bitwise_or", primitive(Same, Op::Or)},
      {"bitwise_right_shift", primitive(Same, Op::ShiftRight)},
      {"bitwise_xor", primitive(Same, Op::Xor)},
      {"ceil", rounding(Op::Ceil)},
      {"clamp", clamp("min", "max")},
      {"clamp_max", clamp("", "max")},
      {"clamp_min", clamp("min", "")},
      {"copysign", binary(Float, ops::copy_sign)},
      {"cos", function(Op::Cos)},
      {"div", divide},
      {"elu", unary(Float,
                    [](V x, C c) {
                      return ops::elu(x, c.real("alpha", 1), c.real("scale", 1),
                                      c.real("input_scale", 1));
                    })},
      {"eq", primitive(Compare, Op::Equal)},
      {"erf", function(Op::Erf)},
      {"exp", function(Op::Exp)},
      {"exp2", unary(Float, [](V x) { return ops::power(like(x, 2), x); })},
      {"expm1", function(Op::Expm1)},
      {"floor", rounding(Op::Floor)},
      {"floor_divide", binary(Same, ops::floor_divide)},
      {"fmax", ignoring_nan(ops::maximum)},
      {"fmin", ignoring_nan(ops::minimum)},
      {"fmod", primitive(Same, Op::Rem)},
      {"frexp", frexp},
      {"ge", swapped(Op::LessEqual)},
      {"gelu",
       unary(Float, [](V x, C c) { return ops::gelu(x, c.text("approximate") == "tanh"); })},
      {"geometric", geometric},
      {"gt", swapped(Op::Less)},
      {"hardsigmoid", unary(Float, [](V x) { return ops::hard_sigmoid(x); })},
      {"hardswish", unary(Float, ops::hard_swish)},
      {"hardtanh", unary(Same,
                         [](V x, C c) {
                           return ops::clamp(x, c["min_val"].value(c.graph, x.dtype()),
                                             c["max_val"].value(c.graph, x.dtype()));
                         })},
      {"isinf", unary(Compare, ops::is_infinite)},
      {"isnan", unary(Compare, ops::is_nan)},
      {"le", primitive(Compare, Op::LessEqual)},
      {"leaky_relu", unary(Float,
                           [](V x, C c) {
                             return ops::leaky_relu(x,
                                                    c["negative_slope"].value(c.graph, x.dtype()));
                           })},
      {"lerp", lerp},
      {"log", function(Op::Log)},
      {"log10", unary(Float, [](V x) { return apply(Op::Log, x) / std::numbers::ln10; })},
      {"log1p", function(Op::Log1p)},
      {"log2", unary(Float, [](V x) { return apply(Op::Log, x) / std::numbers::ln2; })},
      {"logical_and", primitive(Logical, Op::And)},
      {"logical_not", unary(Logical, ops::logical_not)},
      {"logical_or", primitive(Logical, Op::Or)},
      {"logical_xor", primitive(Logical, Op::Xor)},
      {"lt", primitive(Compare, Op::Less)},
      {"masked_fill", masked_fill},
      {"maximum", binary(Same, ops::maximum)},
      {"minimum", binary(Same, ops::minimum)},
      {"mish", unary(Float, ops::mish)},
      {"mul", binary(Same, [](V a, V b) { return a * b; })},
      {"ne", binary(Compare, not_equal)},
      {"neg", unary(Same, [](V x) { return -x; })},
      {"nextafter", next_after},
      {"pow", binary(Same, ops::power, "exponent")},
      {"reciprocal", unary(Float, [](V x) { return 1 / x; })},
      {"relu", unary(Same, ops::relu)},
      {"relu6", unary(Same, [](V x) { return ops::clamp(x, like(x, 0), like(x, 6)); })},
      {"remainder", binary(Same, ops::remainder)},
      {"round", rounding(Op::Round)},
      {"rrelu", unary(Float, randomized_relu)},
      {"rsqrt", unary(Float, [](V x) { return 1 / apply(Op::Sqrt, x); })},
      {"rsub", scaled_sum(true, "other", "self")},
      {"sigmoid", unary(Float, ops::sigmoid)},
      {"sign", unary(Same, ops::sign)},
      {"signbit", unary(Compare, is_negative)},
      {"silu", unary(Float, ops::silu)},
      {"sin", function(Op::Sin)},
      {"softplus", unary(Float,
                         [](V x, C c) {
                           return ops::softplus(x, c.real("beta", 1), c.real("threshold", 20));
                         })},
      {"sqrt", function(Op::Sqrt)},
      {"square", square},
      {"sub", scaled_sum(true, "self", "other")},
      {"tan", unary(Float, ops::tan)},
      {"tanh", function(Op::Tanh)},
      {"trunc", rounding(Op::Trunc)},
      {"where", where},
  };
  table.merge(special_functions());
  return table;
}

}  // namespace supple::aten

#include <cmath>
#include "frontend/aten/call.h"
#include "ops/random.h"
#include "ops/sorting.h"

namespace supple::aten {
namespace {

using C = const Call&;

Shape shape_of(C c) { return c.has("size") ? c.sizes("size") : c.self().shape(); }

DType float_result(C c) {
  const DType dtype = c.dtype(c.first().is_none() ? DType::F32 : c.self().dtype());
  if (!is_float(dtype)) throw CompileError("needs a float type, not {}", info(dtype).long_name);
  return dtype;
}

Tensor result(C c, Value value, DType dtype) {
  value = build::convert(value, dtype);
  return c.has("self") ? Tensor(value, c.memory_order("preserve_format")) : Tensor(value);
}

Value number(C c, std::string_view name, DType dtype, double otherwise) {
  return c.has(name) ? c[name].value(c.graph, dtype) : ops::scalar(c.graph, dtype, Real(otherwise));
}

Tensor uniform(C c) {
  const DType dtype = float_result(c), wide = compute_type(dtype);
  const Value unit = ops::uniform(c.graph, shape_of(c), dtype);
  if (!c.has("to")) return result(c, unit, dtype);
  const Value low = number(c, "from", wide, 0), high = number(c, "to", wide, 1);
  const Value x = build::convert(low + build::convert(unit, wide) * (high - low), dtype);
  // Rounding can reach the upper end, which is excluded.
  return result(
      c, ops::where(ops::equal(x, build::convert(high, dtype)), build::convert(low, dtype), x),
      dtype);
}

Tensor normal(C c) {
  const bool is_shaped = c.has("self") || c.has("size");
  const DType dtype = is_shaped ? float_result(c) : float_type(result_type({c["mean"], c["std"]}));
  const Value mean = number(c, "mean", compute_type(dtype), 0),
              deviation = number(c, "std", compute_type(dtype), 1);
  const Shape shape =
      is_shaped ? shape_of(c) : ops::broadcast_shapes(c.graph, mean.shape(), deviation.shape());
  return result(c, ops::normal(c.graph, shape, mean.dtype()) * deviation + mean, dtype);
}

Tensor exponential(C c) {
  const DType wide = compute_type(float_result(c));
  return result(c, ops::exponential(c.graph, shape_of(c), wide) / number(c, "lambd", wide, 1),
                float_result(c));
}

Tensor bernoulli(C c) {
  const Value probability = c.has("p") ? number(c, "p", DType::F32, 0) : c.x();
  return result(c, ops::bernoulli(probability, shape_of(c)), c.self().dtype());
}

Tensor integers(C c) {
  const DType dtype = c.dtype(c.has("self") ? c.self().dtype() : DType::I64);
  return result(c, ops::random_integers(c.graph, shape_of(c), c.size("low"), c.size("high")),
                dtype);
}

Value permutation(C c) {
  const Value keys = ops::random_bits(c.graph, {c.size("n")});
  return build::convert(ops::sort(keys, 0).positions, c.dtype(DType::I64));
}

Value multinomial(C c) {
  if (!is_float(c.self().dtype()) || c.self().rank() < 1 || c.self().rank() > 2)
    throw CompileError("needs a vector or a matrix of floats");
  return ops::multinomial(c.x(), c.size("num_samples"), c.flag("replacement"));
}

/// The result and the mask, which is the same along the axes from `shared_from` on.
Argument::List drop(C c, int shared_from) {
  const DType wide = compute_type(float_result(c));
  const Value p = number(c, "p", wide, 0), one = ops::like(p, 1);
  Shape shape = c.self().shape();
  std::fill(shape.begin() + std::min(shared_from, c.self().rank()), shape.end(), 1);
  const Value kept = ops::bernoulli(one - p, shape);
  const Value scale = ops::where(kept, one / (one - p), ops::like(p, 0));
  return {Tensor(ops::widened(c.x(), [&](Value x) { return x * scale; }), c.self().memory_order()),
          kept};
}

auto dropout(int shared_from) {
  return [shared_from](C c) -> Argument {
    const Real p = c["p"].as<Number>().real();
    if (p.is_constant() && (p.value() < 0 || p.value() > 1 || std::isnan(p.value())))
      throw CompileError("the probability must be from 0 to 1, but is {}", p.value());
    const bool drops = c.flag("train") && p.bits() != Real(0).bits();
    return drops ? drop(c, shared_from)[0] : c.self();
  };
}

Argument::List native_dropout(C c) {
  if (!c.has("train") || c.flag("train")) return drop(c, kMaxRank);
  return {c.x(), ops::broadcast_to(ops::scalar(c.graph, DType::Bool, 1), c.self().shape())};
}

}  // namespace

Table random_operators() {
  return {
      {"bernoulli", bernoulli},
      {"dropout", dropout(kMaxRank)},
      {"exponential", exponential},
      {"feature_dropout", dropout(2)},
      {"multinomial", multinomial},
      {"native_dropout", native_dropout},
      {"normal", normal},
      {"normal_functional", normal},
      {"rand", uniform},
      {"rand_like", uniform},
      {"randint", integers},
      {"randint_like", integers},
      {"randn", normal},
      {"randn_like", normal},
      {"randperm", permutation},
      {"uniform", uniform},
  };
}

}  // namespace supple::aten

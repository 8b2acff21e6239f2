#include "frontend/onnx/call.h"
#include "ops/order_statistics.h"
#include "ops/random.h"
#include "ops/reduction.h"
#include "ops/selection.h"
#include "ops/special_functions.h"
#include "ops/twister.h"

namespace supple::onnx {
namespace {

using C = const Call&;

/// An operator with an input takes the shape from it, and by default the type too.
Shape shape_of(C c) {
  if (c.node.type.ends_with("Like")) return c[0].shape();
  c.attribute("shape");
  return c.integers("shape", {});
}

DType type_of(C c) {
  if (c.has("dtype")) return element_type(c.integer("dtype"));
  return c.optional(0) ? c[0].dtype() : DType::F32;
}

DType float_type_of(C c) {
  if (!is_float(type_of(c))) throw CompileError("it gives floats, not {}", name(type_of(c)));
  return type_of(c);
}

/// In [0, 1). With a seed every call has the same numbers, as in ONNX's reference.
Value draws(C c, const Shape& shape, DType dtype) {
  if (!c.has("seed")) return ops::uniform(c.graph, shape, dtype);
  const double seed =
      c.node.type == "Dropout" ? static_cast<uint32_t>(c.integer("seed")) : c.real("seed", 0);
  if (!(std::abs(seed) < 0x1p63)) throw CompileError("the seed {} is out of range", seed);
  return ops::seeded_uniform(c.graph, shape, static_cast<uint32_t>(static_cast<int64_t>(seed)));
}

Value is_drawn(C c, const Shape& shape, Value probability) {
  const Value u = draws(c, shape, probability.dtype() == DType::F64 ? DType::F64 : DType::F32);
  return ops::less(u, build::convert(probability, u.dtype()));
}

Value uniform(C c) {
  const double low = c.real("low", 0);
  const Value u = draws(c, shape_of(c), float_type_of(c));
  return build::convert(
      build::convert(u, compute_type(u.dtype())) * (c.real("high", 1) - low) + low, type_of(c));
}

Value normal(C c) {
  const DType dtype = compute_type(float_type_of(c));
  const Value x = c.has("seed") ? ops::normal_quantile(draws(c, shape_of(c), dtype))
                                : ops::normal(c.graph, shape_of(c), dtype);
  return build::convert(x * c.real("scale", 1) + c.real("mean", 0), type_of(c));
}

Value multinomial(C c) {
  if (c[0].rank() != 2) throw CompileError("needs a matrix, but has rank {}", c[0].rank());
  const Value totals =
      ops::cumulative(ops::softmax(build::convert(c[0], DType::F64), 1), 1, Op::Add);
  const Value u = draws(c, {c[0].size(0), c.integer("sample_size", 1)}, DType::F64);
  const Value last = ops::scalar(c.graph, DType::I64, c[0].size(1) - 1);
  return build::convert(ops::minimum(ops::search_sorted(totals, u, true), last),
                        c.has("dtype") ? type_of(c) : DType::I32);
}

Values dropout(C c) {
  const Value x = c[0];
  const Size trains = c.optional(2) ? c.size(2) : 0;
  if (trains == 0) {
    // The mask had the input's type until opset 10.
    return {x, ops::broadcast_to(ops::scalar(c.graph, c.opset < 10 ? x.dtype() : DType::Bool, 1),
                                 x.shape())};
  }
  const Value given = c.optional(1) ? build::reshape(c[1], {}) : ops::like(x, 0.5);
  const Value ratio =
      ops::where(ops::scalar(c.graph, DType::Bool, trains), given, ops::like(given, 0));
  const Value kept = ops::logical_not(is_drawn(c, x.shape(), ratio));
  return {ops::widened(x,
                       [&](Value y) {
                         return ops::where(kept,
                                           y / (ops::like(y, 1) - build::convert(ratio, y.dtype())),
                                           ops::like(y, 0));
                       }),
          kept};
}

}  // namespace

Table random_operators() {
  return {
      {"Bernoulli",
       [](C c) { return build::convert(is_drawn(c, c[0].shape(), c[0]), type_of(c)); }},
      {"Dropout", dropout},
      {"Multinomial", multinomial},
      {"RandomNormal", normal},
      {"RandomNormalLike", normal},
      {"RandomUniform", uniform},
      {"RandomUniformLike", uniform},
  };
}

}  // namespace supple::onnx

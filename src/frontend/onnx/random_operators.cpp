#include "frontend/onnx/call.h"
#include "ops/random.h"
#include "ops/reduction.h"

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

Value uniform(C c) {
  const double low = c.real("low", 0);
  return ops::widened(ops::uniform(c.graph, shape_of(c), float_type_of(c)),
                      [&](Value x) { return x * (c.real("high", 1) - low) + low; });
}

Value normal(C c) {
  const Value x = ops::normal(c.graph, shape_of(c), compute_type(float_type_of(c)));
  return build::convert(x * c.real("scale", 1) + c.real("mean", 0), type_of(c));
}

Value multinomial(C c) {
  if (c[0].rank() != 2) throw CompileError("needs a matrix, but has rank {}", c[0].rank());
  return build::convert(ops::multinomial(ops::softmax(c[0], 1), c.integer("sample_size", 1), true),
                        c.has("dtype") ? type_of(c) : DType::I32);
}

}  // namespace

Table random_operators() {
  return {
      {"Bernoulli",
       [](C c) { return build::convert(ops::bernoulli(c[0], c[0].shape()), type_of(c)); }},
      {"Multinomial", multinomial},
      {"RandomNormal", normal},
      {"RandomNormalLike", normal},
      {"RandomUniform", uniform},
      {"RandomUniformLike", uniform},
  };
}

}  // namespace supple::onnx

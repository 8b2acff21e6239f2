#include "frontend/aten/call.h"
#include "ops/scatter.h"

namespace supple::aten {
namespace {

using C = const Call&;
using ops::at_least_vector;
using ops::Negative;

/// Puts updates into a tensor with a combiner, at the places that one call names.
using Put = std::function<Value(Value, Value, Op)>;

Op combiner_named(const std::string& name) {
  if (name == "add" || name == "sum" || name == "mean") return Op::Add;
  if (name == "multiply" || name == "prod") return Op::Mul;
  if (name == "amax" || name == "max") return Op::Max;
  if (name == "amin" || name == "min") return Op::Min;
  throw CompileError("there is no reduction '{}'", name);
}

/// Follows the arguments `reduce` and `include_self`, where the operator has them.
Tensor combine(C c, Value updates, Op plain, const Put& put) {
  const Op combiner = c.has("reduce") ? combiner_named(c.text("reduce")) : plain;
  const bool includes_self = !c.has("include_self") || c.flag("include_self");
  Value x = at_least_vector(c.x());
  if (!includes_self) x = put(x, ops::identity_like(x, combiner), ops::kReplace);
  x = put(x, updates, combiner);
  if (c.text("reduce") == "mean") {
    const Value one = ops::scalar(c.graph, DType::I64, 1);
    const Value start = ops::broadcast_to(ops::like(one, includes_self ? 1 : 0), x.shape());
    const Value counts = build::convert(ops::maximum(put(start, one, Op::Add), one), x.dtype());
    x = is_float(x.dtype()) ? x / counts : ops::floor_divide(x, counts);
  }
  return {build::reshape(x, c.self().shape()), c.self().memory_order()};
}

/// index_add, index_copy, index_fill and index_reduce.
auto put_slices(std::string_view source, Op plain) {
  return [=](C c) {
    const Value indices = c.tensor("index");
    Value updates = c[source].value(c.graph, c.self().dtype());
    if (c.has("alpha")) updates = updates * c["alpha"].value(c.graph, updates.dtype());
    return combine(c, updates, plain, [&](Value x, Value news, Op combiner) {
      return ops::put(x, {build::reshape(indices, {indices.count()})},
                      {normalize_axis(c.integer("dim"), x.rank())}, news, combiner,
                      source == "value" ? Negative::Wraps : Negative::Refused);
    });
  };
}

auto scatter(Op plain) {
  return [plain](C c) -> Tensor {
    const Value indices = at_least_vector(c.tensor("index"));
    Value updates = c[c.has("src") ? "src" : "value"].value(c.graph, c.self().dtype());
    if (c.has("src")) updates = at_least_vector(updates);
    if (indices.rank() != std::max(c.self().rank(), 1) ||
        (c.has("src") && updates.rank() != indices.rank())) {
      c.graph.require(eq(indices.count(), 0), "the indices of shape ", indices.shape(),
                      " must have the rank of the tensor and of the source");
      return {c.x(), c.self().memory_order()};
    }
    for (int axis = 0; axis < updates.rank(); ++axis) {
      // The source may be larger than the indices, but seldom is.
      const Size size = updates.size(axis), wanted = indices.size(axis);
      const std::optional<int64_t> example = c.graph.example_value(size);
      if (example && example == c.graph.example_value(wanted)) {
        c.graph.assume(eq(size, wanted), "the source ", updates.shape(), " and indices ",
                       indices.shape(), " differ in shape, unlike the example's");
      }
      updates = ops::slice(updates, axis, {0, wanted});
    }
    return combine(c, updates, plain, [&](Value x, Value news, Op combiner) {
      return ops::put_along(x, indices, normalize_axis(c.integer("dim"), x.rank()), news, combiner,
                            Negative::Refused);
    });
  };
}

Tensor put_flat(C c) {
  const auto flat = [](Value x) { return build::reshape(x, {x.count()}); };
  const Value indices = flat(c.tensor("index"));
  return combine(c, build::reshape(c.tensor("source"), indices.shape()),
                 c.flag("accumulate") ? Op::Add : ops::kReplace,
                 [&](Value x, Value news, Op combiner) {
                   return ops::put(flat(x), {indices}, {0}, news, combiner);
                 });
}

}  // namespace

Table scatter_operators() {
  return {
      {"index_add", put_slices("source", Op::Add)},
      {"index_copy", put_slices("source", ops::kReplace)},
      {"index_fill", put_slices("value", ops::kReplace)},
      {"index_reduce", put_slices("source", Op::Add)},
      {"put", put_flat},
      {"scatter", scatter(ops::kReplace)},
      {"scatter_add", scatter(Op::Add)},
      {"scatter_reduce", scatter(Op::Add)},
  };
}

}  // namespace supple::aten

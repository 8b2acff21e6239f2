#include "frontend/aten/call.h"
#include "ops/order_statistics.h"
#include "ops/scatter.h"
#include "ops/selection.h"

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

Value segment_reduce(C c) {
  const Value data = c.tensor("data");
  const int axis = normalize_axis(c.integer("axis"), data.rank());
  Value bounds = build::convert(c.tensor(c.has("offsets") ? "offsets" : "lengths"), DType::I64);
  if (bounds.rank() != axis + 1)
    throw CompileError("the segments must lie along dimension {}", axis);
  if (!c.has("offsets")) {
    bounds = build::pad(ops::cumulative(bounds, axis, Op::Add), ops::like(bounds, 0),
                        ops::with_axis(Sizes(axis), axis, 1), Sizes(axis + 1));
  }
  bounds = ops::checked_indices(bounds, data.size(axis) + 1, axis, Negative::Refused);
  const Size count = bounds.size(axis) - 1;
  const Value lengths = ops::slice(bounds, axis, {1, count}) - ops::slice(bounds, axis, {0, count});
  const auto with_trailing_axes = [&](Value x) {
    while (x.rank() < data.rank()) x = ops::unsqueeze(x, -1);
    return x;
  };
  // What lies before the first segment or after the last goes to a spare one at that end.
  const Value at = ops::positions(c.graph, part_of(data.shape(), 0, axis + 1), axis);
  const Value segments = with_trailing_axes(ops::search_sorted(bounds, at, true));
  Shape shape = data.shape();
  shape[axis] = count + 2;
  const Op combiner = combiner_named(c.text("reduce"));
  return ops::widened(data, [&](Value x) {
    const Value start =
        c.has("initial") ? c["initial"].value(c.graph, x.dtype()) : ops::identity_like(x, combiner);
    const Value all =
        ops::put_along(ops::broadcast_to(start, shape), ops::broadcast_to(segments, x.shape()),
                       axis, x, combiner, Negative::Refused);
    const Value totals = ops::slice(all, axis, {1, count});
    if (c.text("reduce") != "mean") return totals;
    const Value divisor = build::convert(with_trailing_axes(lengths), x.dtype());
    return totals / (c.has("initial") ? ops::maximum(divisor, ops::like(x, 1)) : divisor);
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
      {"segment_reduce", segment_reduce},
  };
}

}  // namespace supple::aten

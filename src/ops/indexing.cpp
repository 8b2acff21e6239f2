#include "ops/indexing.h"

#include "graph/index_map.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

bool provably_in_range(Value indices, Size extent) {
  if (indices.is(Op::Compact))
    return indices.graph().proves(le(indices->attributes[attribute::kBelow][0], extent));
  if (const std::optional<Sizes> all = symbolic_elements(indices)) {
    return std::ranges::all_of(
        *all, [&](Size at) { return indices.graph().proves(both(ge(at, 0), lt(at, extent))); });
  }
  const std::optional<Size> at = symbolic_element(indices, IndexNames().over(indices.shape()));
  return at && both(ge(*at, 0), lt(*at, extent)) == 1;
}

Value gather_in_place(Value x, const Values& indices, const Axes& axes) {
  const Value gathered = build::gather(x, indices, axes);
  return build::transpose(gathered, order_after_indexing(gathered.rank(), indices[0].rank(), axes));
}

}  // namespace

Value checked_indices(Value indices, Size extent, int axis, Negative negative) {
  if (!is_integer(indices.dtype()))
    throw CompileError("indices must be integers, not {}", name(indices.dtype()));
  Graph& graph = indices.graph();
  indices = build::convert(indices, DType::I64);
  extent = graph.simplify(extent);
  if (provably_in_range(indices, extent)) return indices;
  const Value zero = like(indices, 0), limit = scalar(graph, DType::I64, extent);
  const Value wrapped =
      negative == Negative::Wraps ? where(less(indices, zero), indices + limit, indices) : indices;
  if (indices.count() == 1) {
    if (const std::optional<Sizes> only = symbolic_elements(indices);
        only && negative == Negative::Wraps) {
      return broadcast_to(
          scalar(graph, DType::I64, checked_position(graph, only->at(0), extent, axis)),
          indices.shape());
    }
  }

  // The offenders' unsigned maximum is 0 only if there are none. (Index 0 offends only in an empty
  // dimension, which the gather refuses by itself.)
  const Value offenders =
      where(less(wrapped, zero) | logical_not(less(wrapped, limit)), indices, zero);
  const Value worst = build::reduce(build::convert(offenders, DType::U64), Op::Max,
                                    build::identity_permutation(indices.rank()));
  const Size offender = build::read_size(build::convert(worst, DType::I64), "bad_index");
  graph.require(eq(offender, 0), "index ", offender, " is out of range for dimension ", Size(axis),
                " of size ", extent);
  return wrapped;
}

Values checked_together(Value x, Values indices, const Axes& axes, Negative negative) {
  Shape shape;
  for (const Value each : indices) shape = broadcast_shapes(x.graph(), shape, each.shape());
  for (size_t i = 0; i < axes.size(); ++i) {
    indices[i] =
        broadcast_to(checked_indices(indices[i], x.size(axes[i]), axes[i], negative), shape);
  }
  return indices;
}

Values coordinates_along(Value x, Value indices, int axis, Negative negative) {
  Values coordinates;
  for (int i = 0; i < indices.rank(); ++i) {
    if (i != axis) {
      x.graph().require(le(indices.size(i), x.size(i)), "indices of shape ", indices.shape(),
                        " do not fit in a tensor of shape ", x.shape());
    }
    coordinates.push_back(i == axis ? checked_indices(indices, x.size(i), i, negative)
                                    : positions(x.graph(), indices.shape(), i));
  }
  return coordinates;
}

Axes order_after_indexing(int rank, int index_rank, const Axes& axes) {
  Axes order = build::identity_permutation(rank);
  if (axes.back() - axes.front() + 1 == std::ssize(axes)) {
    std::rotate(order.begin(), order.begin() + index_rank,
                order.begin() + index_rank + axes.front());
  }
  return order;
}

Value take(Value x, Value indices, int axis, Negative negative) {
  return gather_in_place(x, {checked_indices(indices, x.size(axis), axis, negative)}, {axis});
}

Value take_along(Value x, Value indices, int axis, Negative negative) {
  if (x.rank() != indices.rank()) {
    throw CompileError("the indices have rank {}, but the tensor has rank {}", indices.rank(),
                       x.rank());
  }
  return build::gather(x, coordinates_along(x, indices, axis, negative),
                       build::identity_permutation(x.rank()));
}

Value index(Value x, const Values& indices, const Axes& axes) {
  return gather_in_place(x, checked_together(x, indices, axes, Negative::Wraps), axes);
}

Border border_named(std::string_view mode) {
  if (mode == "reflect") return Border::Reflect;
  if (mode == "replicate" || mode == "edge") return Border::Replicate;
  if (mode == "circular" || mode == "wrap") return Border::Wrap;
  throw CompileError("there is no padding mode '{}'", mode);
}

Value pad_from_self(Value x, int axis, Size before, Size after, Border border) {
  if (before == 0 && after == 0) return x;
  Graph& graph = x.graph();
  const Size extent = x.size(axis), at = build::axis_variable(0) - before;
  graph.require(gt(extent, 0), "cannot pad a tensor of shape ", x.shape(),
                " with its own elements");
  Size source = clamp(at, 0, extent - 1);
  if (border == Border::Wrap) {
    // Negative padding crops first, and what is left wraps around.
    const Size first = max(-before, 0), kept = extent - first - max(-after, 0);
    source = first + mod(at - first, max(kept, 1));
  }
  if (border == Border::Reflect) {
    graph.require(lt(max(before, after), extent), "cannot reflect ", max(before, after),
                  " elements of a dimension of size ", extent);
    source = min(max(at, -at), 2 * (extent - 1) - at);
    if (graph.proves(ge(min(before, after), 0))) {
      // The middle is then copied in whole vectors, and the layout stays as it is.
      return build::concat(
          {slice(x, axis, {before, before, -1}), x, slice(x, axis, {extent - 2, after, -1})}, axis);
    }
  }
  return gather_in_place(x, {build::iota(graph, {extent + before + after}, source)}, {axis});
}

}  // namespace supple::ops

#include "ops/scatter.h"

#include "ops/shape.h"

namespace supple::ops {
namespace {

/// `indices` are in range and of one shape, and `updates` has their axes and then x's others.
Value scatter(Value x, const Values& indices, const Axes& axes, Value updates, Op combiner) {
  Graph& graph = x.graph();
  Axes order = axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
  }
  const Value front = build::transpose(x, order);
  const Size rows = product(part_of(front.shape(), 0, axes.size())), count = indices[0].count();
  const Size columns = product(part_of(front.shape(), axes.size(), x.rank()));
  graph.require(either(gt(rows, 0), eq(count, 0)), "cannot index a tensor of shape ", x.shape());
  Value position = indices[0];
  for (size_t i = 1; i < axes.size(); ++i)
    position = position * scalar(graph, DType::I64, x.size(axes[i])) + indices[i];
  if (x.dtype() == DType::Bool && combiner != kReplace)
    combiner = combiner == Op::Add || combiner == Op::Max ? Op::Or : Op::And;
  const Value result =
      build::scatter(build::reshape(front, {rows, columns}), build::reshape(position, {count}),
                     build::reshape(updates, {count, columns}), combiner);
  return build::transpose(build::reshape(result, front.shape()), build::inverse(order));
}

/// Whether each row of `indices` repeats one value, across all that follows `axis` in `x`.
bool repeats_along_rows(Value indices, Value x, int axis) {
  if (!indices.is(Op::Broadcast)) return false;
  for (int i = axis + 1; i < x.rank(); ++i) {
    if (indices.operand(0).size(i) != 1 || indices.size(i) != x.size(i)) return false;
  }
  return true;
}

}  // namespace

Value put(Value x, const Values& indices, const Axes& axes, Value updates, Op combiner,
          Negative negative) {
  const Values positions = checked_together(x, indices, axes, negative);
  const Shape shape = build::gather(x, positions, axes).shape();
  const Axes order =
      order_after_indexing(static_cast<int>(shape.size()), positions[0].rank(), axes);
  updates =
      build::transpose(broadcast_to(updates, build::permuted(shape, order)), build::inverse(order));
  return scatter(x, positions, axes, updates, combiner);
}

Value put_along(Value x, Value indices, int axis, Value updates, Op combiner, Negative negative) {
  updates = broadcast_to(updates, indices.shape());
  if (indices.rank() == x.rank() && repeats_along_rows(indices, x, axis)) {
    // Whole rows then move at once.
    const Value first =
        build::reshape(indices.operand(0), part_of(indices.operand(0).shape(), 0, axis + 1));
    indices = broadcast_to(first, part_of(indices.shape(), 0, axis + 1));
  } else if (indices.rank() != x.rank()) {
    throw CompileError("the indices have rank {}, but the tensor has rank {}", indices.rank(),
                       x.rank());
  }
  return scatter(x, coordinates_along(x, indices, axis, negative),
                 build::identity_permutation(indices.rank()), updates, combiner);
}

}  // namespace supple::ops

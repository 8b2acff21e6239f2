#include "ops/scatter.h"

#include "ops/shape.h"

namespace supple::ops {
namespace {

/// `indices` are in range and of one shape, and `updates` has their axes and then x's others.
Value scatter(Value x, const Values& indices, const Axes& axes, Value updates, Op combiner,
              Size parts = 1) {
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
                     build::reshape(updates, {count, columns}), combiner, parts);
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
  const Values coordinates = coordinates_along(x, indices, axis, negative);
  // Each slice of the first axis is then updated by itself, and so can have a thread.
  const Size parts = axis == 0 ? 1 : select(eq(indices.size(0), x.size(0)), x.size(0), 1);
  return scatter(x, coordinates, build::identity_permutation(indices.rank()), updates, combiner,
                 parts);
}

Value histogram(Value bins, Value weights, Size bin_count) {
  constexpr int64_t kLeastPerPart = 1 << 15, kMostParts = 32;
  Graph& graph = bins.graph();
  const Size count = bins.count();
  bins = checked_indices(bins, bin_count, 0, Negative::Refused);
  // Each part of the elements gets bins of its own, if those are few beside it.
  const Size parts = clamp(floor_div(count, max(bin_count * 8, kLeastPerPart)), 1, kMostParts);
  const Size each = ceil_div(count, parts);
  const auto in_parts = [&](Value x) {
    x = build::pad(broadcast_to(x, {count}), like(x, 0), {0}, {parts * each - count});
    return build::reshape(x, {parts, each});
  };
  const Value places =
      in_parts(bins) + build::iota(graph, {parts, each}, build::axis_variable(0) * bin_count);
  const Value totals =
      build::scatter(broadcast_to(like(weights, 0), {parts * bin_count, 1}),
                     build::reshape(places, {parts * each}),
                     build::reshape(in_parts(weights), {parts * each, 1}), Op::Add, parts);
  return build::reduce(build::reshape(totals, {parts, bin_count}), Op::Add, {0});
}

}  // namespace supple::ops

#include "ops/selection.h"

#include "ops/reduction.h"
#include "ops/shape.h"

namespace supple::ops {

Value cumulative(Value x, int axis, Op combiner) {
  const Shape three = merge_axes(merge_axes(x.shape(), axis + 1, x.rank()), 0, axis);
  const Value wide =
      build::convert(build::reshape(x, three), is_float(x.dtype()) ? DType::F64 : DType::I64);
  return build::reshape(build::convert(build::scan(wide, combiner), x.dtype()), x.shape());
}

Value true_positions(Value mask) {
  // Counting each block first tells it where its positions go, so blocks are independent.
  constexpr int64_t kBlock = 4096;
  Graph& graph = mask.graph();
  const Size length = mask.count(), blocks = ceil_div(length, kBlock);
  const Value flat = build::reshape(build::convert(mask, DType::Bool), {length});
  const Value rows = build::reshape(
      build::pad(flat, like(flat, 0), {0}, {blocks * kBlock - length}), {blocks, kBlock});
  const Value counts = build::convert(sum(build::convert(rows, DType::I32), {{1}}), DType::I64);
  const Size total = build::read_size(sum(counts, {{0}}), "count");
  graph.require(both(ge(total, 0), le(total, length)), "the mask changed during the call");
  return build::compact(rows, cumulative(counts, 0, Op::Add) - counts, total, length);
}

Values true_coordinates(Value mask) {
  Values coordinates(mask.rank());
  Value rest = true_positions(mask);
  for (int axis = mask.rank() - 1; axis >= 0; --axis) {
    const Value extent = scalar(mask.graph(), DType::I64, mask.size(axis)), outer = rest / extent;
    coordinates[axis] = axis == 0 ? rest : rest - outer * extent;
    rest = outer;
  }
  return coordinates;
}

Value repeated_positions(Value counts) {
  Graph& graph = counts.graph();
  counts = build::convert(counts, DType::I64);
  const Size least = size_from(reduce(counts, Op::Min, {{0}}), "least"),
             total = size_from(sum(counts, {{0}}), "total");
  graph.require(both(ge(least, 0), ge(total, 0)), "the count of repeats ", least, " is negative");
  // Each run's end is marked, and the marks up to a place count the runs before it.
  const Value none = broadcast_to(like(counts, 0), {total});
  const Value marks = build::scatter(unsqueeze(none, 1), cumulative(counts, 0, Op::Add),
                                     broadcast_to(like(counts, 1), {counts.count(), 1}), Op::Add);
  return cumulative(build::reshape(marks, {total}), 0, Op::Add);
}

}  // namespace supple::ops

#include "ops/sorting.h"

#include "base/error.h"
#include "ops/elementwise.h"
#include "ops/reduction.h"
#include "ops/scatter.h"
#include "ops/selection.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

/// These positions are in range by construction, and need no check.
Value rows_at(Value x, Value positions) { return build::gather(x, {positions}, {0}); }

Value as_rows(Value x) { return build::reshape(x, merge_axes(x.shape(), 1, x.rank())); }

}  // namespace

Value sort_keys(Value x) {
  const bool is_wide = byte_width(x.dtype()) == 8;
  const DType key = is_wide ? DType::U64 : DType::U32, number = is_wide ? DType::I64 : DType::I32;
  const Value sign = scalar(x.graph(), key, is_wide ? INT64_MIN : int64_t{1} << 31);
  if (is_signed(x.dtype())) return apply(Op::Xor, {build::convert(x, key), sign});
  if (!is_float(x.dtype())) return build::convert(x, key);
  // Adding zero turns -0 into +0.
  const Value bits = build::bitcast(build::convert(x, compute_type(x.dtype())) + 0.0, number);
  const Value all = scalar(x.graph(), key, -1);
  const Value flips = where(less(bits, like(bits, 0)), all, sign);
  return where(is_nan(x), all, apply(Op::Xor, {build::convert(bits, key), flips}));
}

Sorted top(Value x, int axis, Order order, Size count) {
  x.graph().require(both(ge(count, 0), le(count, x.size(axis))), "cannot take the top ", count,
                    " of a dimension of size ", x.size(axis));
  x = move_axis(x, axis, -1);
  Shape shape = x.shape();
  shape.back() = count;
  const Value rows = build::reshape(x, merge_axes(x.shape(), 0, x.rank() - 1));
  const Value keys = order == Order::Ascending ? sort_keys(rows) : logical_not(sort_keys(rows));
  const Value places = build::sort(keys, count);
  const Value values =
      build::gather(rows, {positions(x.graph(), places.shape(), 0), places}, {0, 1});
  const auto in_place = [&](Value y) { return move_axis(build::reshape(y, shape), -1, axis); };
  return {in_place(values), in_place(places)};
}

Distinct unique_consecutive(Value x) {
  Graph& graph = x.graph();
  const Value rows = as_rows(x), at = positions(graph, {x.size(0)}, 0);
  const Size previous = max(build::axis_variable(0) - 1, 0);
  const Value same = equal(rows, rows_at(rows, build::iota(graph, {x.size(0)}, previous)));
  const Value starts = equal(at, like(at, 0)) | logical_not(reduce(same, Op::And, {{1}}));
  const Value first = true_positions(starts);
  const Value ends = build::pad(first, scalar(graph, DType::I64, x.size(0)), {-1}, {1});
  return {rows_at(x, first), first, cumulative(build::convert(starts, DType::I64), 0, Op::Add) - 1,
          ends - first};
}

Distinct unique(Value x) {
  constexpr int64_t kMaxColumns = 256;
  const Value rows = as_rows(x);
  if (!rows.size(1).is_constant() || rows.size(1).value() > kMaxColumns) {
    throw CompileError("cannot compare slices of {} elements; the limit is a fixed {}",
                       to_string(rows.size(1)), kMaxColumns);
  }
  Value order = positions(x.graph(), {x.size(0)}, 0);
  for (int64_t column = rows.size(1).value(); column-- > 0;) {
    const Value keys = build::reshape(slice(rows, 1, {column, 1}), {x.size(0)});
    order = rows_at(order, sort(rows_at(keys, order), 0).positions);
  }
  const Distinct runs = unique_consecutive(rows_at(x, order));
  const Value inverse = build::scatter(broadcast_to(like(order, 0), {x.size(0), 1}), order,
                                       unsqueeze(runs.inverse, 1), kReplace);
  return {runs.values, rows_at(order, runs.first), build::reshape(inverse, {x.size(0)}),
          runs.counts};
}

Value non_maximum_suppression(Value boxes, Value scores, Value threshold, Value groups,
                              bool by_group) {
  if (boxes.rank() != 2 || scores.rank() != 1 || !is_float(boxes.dtype())) {
    throw CompileError("needs a matrix of float boxes and a vector of scores, but has {} and {}",
                       type_text(boxes.dtype(), boxes.shape()), to_string(scores.shape()));
  }
  boxes.graph().require(both(eq(boxes.size(1), 4), eq(boxes.size(0), scores.size(0))), "the boxes ",
                        boxes.shape(), " must have 4 numbers for each of ", scores.size(0),
                        " scores");
  boxes = build::convert(boxes, compute_type(boxes.dtype()));
  Value order = sort(scores, 0, Order::Descending).positions;
  if (by_group) order = rows_at(order, sort(rows_at(groups, order), 0).positions);
  const Value group =
      groups ? build::convert(rows_at(groups, order), boxes.dtype()) : like(boxes, 0);
  const Value fields = build::concat({swap_axes(rows_at(slice(boxes, 1, {0, 4}), order), 0, 1),
                                      broadcast_to(group, {1, order.size(0)})},
                                     0);
  const Value kept = build::suppress(fields, build::convert(threshold, DType::F64));
  return rows_at(order, true_positions(kept));
}

}  // namespace supple::ops

#include "ops/segments.h"

#include "ops/reduction.h"
#include "ops/scatter.h"
#include "ops/selection.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

/// Rows whose segment is not below `count` are left out.
Value reduce_rows(Value rows, Value segments, Size count, Op combiner, Value start) {
  return build::scatter(broadcast_to(start, {count, rows.size(1)}), segments, rows, combiner);
}

void require_ascending(Value offsets, Size limit) {
  Graph& graph = offsets.graph();
  const Value next = slice(build::pad(offsets, scalar(graph, DType::I64, limit), {0}, {1}), 0,
                           {1, offsets.count()});
  const Value is_first = equal(positions(graph, offsets.shape(), 0), like(offsets, 0));
  const Value is_wrong = less(next, offsets) | (is_first & build::convert(offsets, DType::Bool));
  graph.require(eq(size_from(reduce(is_wrong, Op::Or, {{0}}), "bad_offsets"), 0),
                "the offsets must start at 0 and rise to at most ", limit);
}

}  // namespace

Value segment_of_each(Value ends, Size count) {
  const Value ones = broadcast_to(like(ends, 1), {ends.count(), 1});
  return cumulative(build::reshape(reduce_rows(ones, ends, count, Op::Add, like(ends, 0)), {count}),
                    0, Op::Add);
}

Bags embedding_bag(Value table, Value indices, Value offsets, const BagOptions& options) {
  if (table.rank() != 2 || !is_float(table.dtype()) || indices.rank() != 1 || offsets.rank() != 1)
    throw CompileError("needs a float matrix, and vectors of indices and offsets");
  Graph& graph = table.graph();
  const DType wide = compute_type(table.dtype());
  indices = checked_indices(indices, table.size(0), 0, Negative::Refused);
  offsets = build::convert(offsets, DType::I64);
  require_ascending(offsets, indices.count());
  const Size count = offsets.count() - (options.includes_last_offset ? 1 : 0);

  Bags bags;
  bags.bag_of_index = segment_of_each(offsets, indices.count()) - 1;
  Value bag = bags.bag_of_index;
  if (options.padding)
    bag = where(equal(indices, scalar(graph, DType::I64, *options.padding)), like(bag, -1), bag);
  const auto over_bags = [&](Value rows, Op combiner, Value start) {
    return reduce_rows(rows, bag, count, combiner, start);
  };
  const Value places = positions(graph, {indices.count(), 1}, 0), zero = like(places, 0);
  const Value counts = over_bags(broadcast_to(zero + 1, places.shape()), Op::Add, zero);
  bags.counts = build::reshape(counts, {count});

  Value rows = build::convert(build::gather(table, {indices}, {0}), wide);
  if (options.weights) rows = rows * unsqueeze(build::convert(options.weights, wide), 1);
  if (options.mode == BagMode::Max) {
    // Padding rows have no bag, so they look one up that is there only for them.
    const auto of_own_bag = [&](Value each) {
      return build::gather(build::pad(each, like(each, 0), {0, 0}, {1, 0}), {bag}, {0});
    };
    const Value none = scalar(graph, DType::I64, indices.count()), is_empty = equal(counts, zero);
    // PyTorch keeps a NaN only if it comes first.
    const Value is_first = equal(places, of_own_bag(over_bags(places, Op::Min, none)));
    rows = where(is_nan(rows) & logical_not(is_first), lowest_like(rows), rows);
    const Value largest = over_bags(rows, Op::Max, lowest_like(rows));
    const Value wins = equal(rows, of_own_bag(largest)) | is_nan(rows);
    bags.chosen = build::gather(build::pad(indices, zero, {0}, {1}),
                                {over_bags(where(wins, places, none), Op::Min, none)}, {0});
    bags.result = where(is_empty, like(rows, 0), largest);
  } else {
    bags.result = over_bags(rows, Op::Add, like(rows, 0));
    if (options.mode == BagMode::Mean)
      bags.result = bags.result / build::convert(maximum(counts, zero + 1), wide);
  }
  bags.result = build::convert(bags.result, table.dtype());
  return bags;
}

}  // namespace supple::ops

#include "ops/order_statistics.h"

#include "ops/reduction.h"
#include "ops/selection.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

/// `take_along` for places that are known to be in range.
Value pick(Value x, Value places, int axis) {
  Values coordinates;
  coordinates.reserve(x.rank());
  for (int i = 0; i < x.rank(); ++i)
    coordinates.push_back(i == axis ? places : positions(x.graph(), places.shape(), i));
  return build::gather(x, coordinates, build::identity_permutation(x.rank()));
}

Sorted pick(const Sorted& sorted, Value places, int axis) {
  return {pick(sorted.values, places, axis), pick(sorted.positions, places, axis)};
}

Value count_true(Value mask, const Over& over) {
  return sum(build::convert(mask, DType::I64), over);
}

Value size_of(Value x, int axis) { return scalar(x.graph(), DType::I64, x.size(axis)); }

Value pad_last(Value x, Value filler, Size before, Size after) {
  const Sizes none(x.rank() - 1);
  return build::pad(x, filler, with_axis(none, x.rank() - 1, before),
                    with_axis(none, x.rank() - 1, after));
}

/// Along the last axis. One shift for a whole scan would lose the early terms when later ones are
/// much larger, so each block is summed outright, after the total of the blocks before it.
Value blockwise_log_sum_exp(Value x, int levels) {
  constexpr int64_t kBlock = 8;
  const int last = x.rank() - 1;
  const Value nothing = lowest_like(x);
  const auto outright = [&](Value terms) {
    const Value is_before = build::iota(x.graph(), {terms.size(-1), terms.size(-1)},
                                        le(build::axis_variable(1), build::axis_variable(0)));
    return log_sum_exp(where(build::convert(is_before, DType::Bool), unsqueeze(terms, -2), nothing),
                       {{terms.rank()}});
  };
  const Size length = x.size(last), count = ceil_div(length, kBlock);
  if (levels == 0 || x.graph().proves(le(length, kBlock))) return outright(x);
  Shape shape = with_axis(x.shape(), last, count);
  shape.back() = kBlock;
  const Value blocks = build::reshape(pad_last(x, nothing, 0, count * kBlock - length), shape);
  const Value totals = blockwise_log_sum_exp(log_sum_exp(blocks, {{last + 1}}), levels - 1);
  const Value before = unsqueeze(pad_last(totals, nothing, 1, -1), -1);
  const Value sums =
      slice(outright(build::concat({before, blocks}, last + 1)), last + 1, {1, kBlock});
  return slice(build::reshape(sums, merge_axes(shape, last, last + 2)), last, {0, length});
}

}  // namespace

Sorted smallest_at(Value x, int axis, Size rank) {
  x.graph().require(both(ge(rank, 0), lt(rank, x.size(axis))), "there is no element number ",
                    rank + 1, " in a dimension of size ", x.size(axis));
  const Sorted first = top(x, axis, Order::Ascending, rank + 1);
  return {slice(first.values, axis, {rank, 1}), slice(first.positions, axis, {rank, 1})};
}

Sorted median(Value x, int axis, bool skips_nan) {
  require_elements(x, {{axis}});
  const Value numbers = count_true(equal(x, x), {{axis}, true}), middle = (numbers - 1) / 2;
  return pick(sort(x, axis),
              skips_nan ? middle : where(less(numbers, size_of(x, axis)), numbers, middle), axis);
}

Sorted mode(Value x, int axis) {
  require_elements(x, {{axis}});
  const Sorted sorted = sort(x, axis);
  const Value at = positions(x.graph(), x.shape(), axis);
  const Value continues = equal(sorted.values, pick(sorted.values, at - 1, axis));
  const Value run = at - cumulative(where(continues, like(at, 0), at), axis, Op::Max);
  return pick(sorted, position_of_extreme(run, Op::Max, axis, true), axis);
}

Neighbours quantile_neighbours(Value x, Value q, bool skips_nan, std::optional<Op> rounding) {
  const int axis = x.rank() - 1;
  require_elements(x, {{axis}});
  const Value is_valid =
      apply(Op::LessEqual, {like(q, 0), q}) & apply(Op::LessEqual, {q, like(q, 1)});
  x.graph().require(ne(size_from(reduce(is_valid, Op::And, {{0}}), "valid"), 0),
                    "quantiles must be from 0 to 1");
  const Value numbers = count_true(equal(x, x), {{axis}, true});
  Value rank = q * build::convert(maximum(numbers - 1, like(numbers, 0)), q.dtype());
  if (!skips_nan)
    rank = where(less(numbers, size_of(x, axis)), build::convert(size_of(x, axis) - 1, q.dtype()),
                 rank);
  if (rounding) rank = apply(*rounding, rank);
  const Value sorted = sort(x, axis).values;
  const auto element = [&](Op direction) {
    return pick(sorted, build::convert(apply(direction, rank), DType::I64), axis);
  };
  return {element(Op::Floor), element(Op::Ceil), rank - apply(Op::Floor, rank)};
}

Value search_sorted(Value sorted, Value x, bool right) {
  Graph& graph = x.graph();
  const int axis = normalize_axis(-1, sorted.rank());
  if (axis > 0 && x.rank() != sorted.rank())
    throw CompileError("cannot search a tensor of rank {} for one of rank {}", axis + 1, x.rank());
  for (int i = 0; i < axis; ++i) {
    graph.require(eq(sorted.size(i), x.size(i)), "the leading dimensions of ", sorted.shape(),
                  " and ", x.shape(), " must be equal");
  }
  // A graph cannot halve a range as often as its length needs. It splits it a fixed number of
  // times instead, into as many parts as the length needs.
  constexpr int kLevels = 5;
  const Size length = sorted.size(axis);
  const Size probes =
      max(Real::of(length + 1).combine(SizeOp::RealPow, Real(1.0 / kLevels)).truncate(), 0);
  const Shape shape = with_axis(x.shape(), 0, probes);
  const Value padded = pad_last(sorted, like(sorted, 0), 0, 1);
  const Value parts = scalar(graph, DType::I64, probes + 1);
  Value found = broadcast_to(like(parts, 0), x.shape());
  for (int level = kLevels - 1; level >= 0; --level) {
    const Value step = power(parts, like(parts, level));
    const Value at = found + (positions(graph, shape, 0) + 1) * step - 1;
    Values coordinates;
    coordinates.reserve(axis + 1);
    for (int i = 0; i < axis; ++i) coordinates.push_back(positions(graph, shape, i + 1));
    coordinates.push_back(at);
    const Value probed = build::gather(padded, coordinates, build::identity_permutation(axis + 1));
    const Value is_before = apply(right ? Op::LessEqual : Op::Less, {probed, x}) | is_nan(x);
    found = found + count_true(is_before & less(at, size_of(sorted, axis)), {{0}}) * step;
  }
  return found;
}

Value is_in(Value x, Value set) {
  constexpr int64_t kFew = 64;
  set = build::reshape(set, {set.count()});
  if (x.graph().proves(le(set.count(), kFew)))
    return reduce(equal(unsqueeze(x, -1), set), Op::Or, {{x.rank()}});
  set = sort(set, 0).values;
  const Value at = search_sorted(set, x, false);
  return less(at, size_of(set, 0)) &
         equal(build::gather(pad_last(set, like(set, 0), 0, 1), {at}, {0}), x);
}

Sorted running_extreme(Value x, int axis, Op combiner) {
  const Value values = cumulative(x, axis, combiner), at = positions(x.graph(), x.shape(), axis);
  return {values, cumulative(where(equal(x, values) | is_nan(x), at, like(at, 0)), axis, Op::Max)};
}

Value running_log_sum_exp(Value x, int axis) {
  // The last level is quadratic, in a length that these have divided by 2^15.
  constexpr int kLevels = 5;
  return widened(x, [&](Value y) {
    return move_axis(blockwise_log_sum_exp(move_axis(y, axis, -1), kLevels), -1, axis);
  });
}

}  // namespace supple::ops

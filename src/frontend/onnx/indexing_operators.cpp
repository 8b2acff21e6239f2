#include "frontend/onnx/call.h"
#include "ops/order_statistics.h"
#include "ops/reduction.h"
#include "ops/scatter.h"
#include "ops/selection.h"
#include "ops/shape.h"

namespace supple::onnx {
namespace {

using C = const Call&;
using ops::like;
using ops::Negative;

Value flat(Value x) { return build::reshape(x, {x.count()}); }

/// The tuples on the last axis of input 1, after the positions on its first `batch` axes.
Values coordinates(C c, int64_t batch) {
  const Value indices = c[1];
  const int64_t depth = c.pin(indices.size(-1));
  if (batch < 0 || batch >= indices.rank() || depth > c[0].rank() - batch) {
    throw CompileError("indices of shape {} do not suit a tensor of rank {}",
                       to_string(indices.shape()), c[0].rank());
  }
  const Shape shape = ops::without_axis(indices.shape(), indices.rank() - 1);
  // An empty tuple indexes the axis of size 1 that `indexed` adds.
  Values all;
  if (batch + depth == 0) all.push_back(ops::broadcast_to(like(indices, 0), shape));
  for (int axis = 0; axis < batch; ++axis) all.push_back(ops::positions(c.graph, shape, axis));
  for (int64_t i = 0; i < depth; ++i)
    all.push_back(build::reshape(ops::slice(indices, indices.rank() - 1, {i, 1}), shape));
  return all;
}

Value indexed(C c, int64_t batch) {
  return batch + c.pin(c[1].size(-1)) == 0 ? ops::unsqueeze(c[0], 0) : c[0];
}

Value gather_nd(C c) {
  const int64_t batch = c.integer("batch_dims", 0);
  const Values at = coordinates(c, batch);
  return ops::index(indexed(c, batch), at,
                    build::identity_permutation(static_cast<int>(at.size())));
}

/// Follows the attribute `reduction`. `put` takes a tensor, the updates and a combiner.
Value scattered(C c, Value x, const std::function<Value(Value, Value, Op)>& put) {
  const std::string_view name = c.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (name != "mean") return put(x, c[2], op_named(name).value_or(ops::kReplace));
  const DType wide = is_float(x.dtype())    ? DType::F64
                     : is_signed(x.dtype()) ? DType::I64
                                            : DType::U64;
  const Value one = ops::scalar(c.graph, wide, 1);
  const Value total = put(build::convert(x, wide), build::convert(c[2], wide), Op::Add);
  const Value count = put(ops::broadcast_to(one, x.shape()), one, Op::Add);
  return build::convert(is_float(wide) ? total / count : ops::floor_divide(total, count),
                        x.dtype());
}

Value scatter_nd(C c) {
  const Values at = coordinates(c, 0);
  const Axes axes = build::identity_permutation(static_cast<int>(at.size()));
  const auto put = [&](Value x, Value updates, Op op) {
    return ops::put(x, at, axes, updates, op);
  };
  return build::reshape(scattered(c, indexed(c, 0), put), c[0].shape());
}

Value scatter_elements(C c) {
  return scattered(c, c[0], [&](Value x, Value updates, Op op) {
    return ops::put_along(x, c[1], c.axis(0), updates, op, Negative::Wraps);
  });
}

Value tensor_scatter(C c) {
  const int axis = c.axis(-2);
  const Value cache = c[0], update = c[1];
  if (axis == 0 || update.rank() != cache.rank())
    throw CompileError("needs a cache and an update of one rank, and an axis after the batch");
  const Shape shape = {cache.size(0), update.size(axis)};
  Value at = ops::positions(c.graph, shape, 1);
  if (c.optional(2)) at = at + ops::unsqueeze(build::convert(c[2], DType::I64), -1);
  if (c.choice("mode", {"linear", "circular"}) == "circular")
    at = ops::remainder(at, ops::scalar(c.graph, DType::I64, cache.size(axis)));
  // The indexed axes come first, unless they are adjacent, in which case they are first already.
  return ops::put(cache, {ops::positions(c.graph, shape, 0), at}, {0, axis},
                  ops::move_axis(update, axis, 1), ops::kReplace, Negative::Refused);
}

Value non_zero(C c) {
  if (c[0].rank() == 0)
    return ops::broadcast_to(ops::scalar(c.graph, DType::I64, 0),
                             {0, ops::true_positions(c[0]).count()});
  Values rows = ops::true_coordinates(c[0]);
  for (Value& row : rows) row = ops::unsqueeze(row, 0);
  return build::concat(rows, 0);
}

Value compress(C c) {
  const bool has_axis = c.has("axis");
  return ops::take(has_axis ? c[0] : flat(c[0]), ops::true_positions(c[1]),
                   has_axis ? c.axis(0) : 0, Negative::Refused);
}

Value one_hot(C c) {
  const int axis = normalize_axis(c.integer("axis", -1), c[0].rank() + 1);
  const Size depth = c.size(1);
  c.graph.require(both(ge(depth, 0), eq(c[2].count(), 2)),
                  "needs two values, and a depth of at least 0");
  Value indices = ops::unsqueeze(build::convert(c[0], DType::I64), axis);
  if (c.opset >= 11) {
    indices = ops::where(ops::less(indices, like(indices, 0)),
                         indices + ops::scalar(c.graph, DType::I64, depth), indices);
  }
  const Value classes = ops::along_axis(ops::positions(c.graph, {depth}, 0), axis, indices.rank());
  const auto value = [&](int i) { return ops::slice(flat(c[2]), 0, {i, 1}); };
  return ops::where(ops::equal(indices, classes), value(1), value(0));
}

Value reverse_sequence(C c) {
  const Value x = c[0];
  const int batch = normalize_axis(c.integer("batch_axis", 1), x.rank()),
            time = normalize_axis(c.integer("time_axis", 0), x.rank());
  if (batch + time != 1) throw CompileError("the batch and time axes must be the first two");
  c.graph.require(eq(c[1].count(), x.size(batch)), "needs ", x.size(batch), " lengths");
  const Shape shape = part_of(x.shape(), 0, 2);
  const Value lengths = ops::along_axis(
      ops::checked_indices(c[1], x.size(time) + 1, time, Negative::Refused), batch, 2);
  Values at = {ops::positions(c.graph, shape, 0), ops::positions(c.graph, shape, 1)};
  at[time] = ops::where(ops::less(at[time], lengths), lengths - at[time] - 1, at[time]);
  return build::gather(x, at, {0, 1});
}

auto running(Op op) {
  return [op](C c) {
    const int axis = normalize_axis(c.pin(c.size(1)), c[0].rank());
    const bool reverses = c.integer("reverse", 0) != 0;
    Value x = reverses ? ops::flip(c[0], axis) : c[0];
    if (c.integer("exclusive", 0) != 0) {
      Sizes before(x.rank()), after(x.rank());
      before[axis] = 1;
      after[axis] = -1;
      x = build::pad(x, ops::identity_like(x, op), before, after);
    }
    x = ops::cumulative(x, axis, op);
    return reverses ? ops::flip(x, axis) : x;
  };
}

Values top_k(C c) {
  const auto order = c.integer("largest", 1) != 0 ? ops::Order::Descending : ops::Order::Ascending;
  const ops::Sorted top =
      ops::top(c[0], c.axis(-1), order, c.optional(1) ? c.size(1) : c.integer("k"));
  return {top.values, top.positions};
}

Values unique(C c) {
  const int axis = c.has("axis") ? c.axis(0) : 0;
  Value x = c.has("axis") ? ops::move_axis(c[0], axis, 0) : flat(c[0]);
  // A slice is compared one element at a time.
  Shape shape = x.shape();
  for (int i = 1; i < x.rank(); ++i) shape[i] = c.pin(shape[i]);
  ops::Distinct found = ops::unique(build::reshape(x, shape));
  if (c.integer("sorted", 1) == 0) {
    const Value order = ops::sort(found.first, 0).positions;
    for (Value* part : {&found.values, &found.first, &found.counts})
      *part = build::gather(*part, {order}, {0});
    found.inverse = build::gather(ops::sort(order, 0).positions, {found.inverse}, {0});
  }
  return {ops::move_axis(found.values, 0, axis), found.first, found.inverse, found.counts};
}

/// How often each of `grams`, [gram, item], occurs in each row with its items `step` apart.
Value occurrences(Value rows, Value grams, int64_t step) {
  const Size starts = max(rows.size(1) - (grams.size(1) - 1) * step, 0);
  const Value places = build::iota(rows.graph(), {starts, grams.size(1)},
                                   build::axis_variable(0) + build::axis_variable(1) * step);
  const Value seen = ops::unsqueeze(ops::move_axis(build::gather(rows, {places}, {1}), 2, 0), 2);
  const Value matches = ops::reduce(ops::equal(seen, grams), Op::And, {{3}});
  return ops::sum(build::convert(matches, DType::F32), {{1}});
}

Value count_grams(C c) {
  if (c[0].rank() > 2) throw CompileError("needs a vector or a matrix, not rank {}", c[0].rank());
  const auto list = [&]<class T>(DType dtype, const std::vector<T>& items) {
    return build::constant(
        c.graph, dtype, {std::ssize(items)},
        std::make_shared<Data>(Bytes::copy_of(items.data(), items.size() * sizeof(T))));
  };
  const std::vector<int64_t>&columns = c.attribute("ngram_indexes").integers,
        &starts = c.attribute("ngram_counts").integers;
  const int64_t skips = c.integer("max_skip_count");
  constexpr int64_t kMostSkips = 1024;
  if (columns.empty() || skips > kMostSkips)
    throw CompileError("needs n-grams, and at most {} skips", kMostSkips);
  const Value pool = list(DType::I64, c.attribute("pool_int64s").integers),
              column = list(DType::I64, columns);
  const Value rows =
      build::convert(c[0].rank() == 2 ? c[0] : ops::unsqueeze(flat(c[0]), 0), DType::I64);
  Value counts = ops::broadcast_to(ops::scalar(c.graph, DType::F32, 0),
                                   {rows.size(0), Size(std::ranges::max(columns)) + 1});
  Size first = 0;
  for (int64_t n = 1; n <= std::ssize(starts); ++n) {
    const Size items = (n < std::ssize(starts) ? starts[n] : pool.count()) - starts[n - 1],
               count = floor_div(items, n);
    const Value grams = build::reshape(ops::slice(pool, 0, {starts[n - 1], items}), {count, n});
    const bool is_wanted = n >= c.integer("min_gram_length") && n <= c.integer("max_gram_length");
    for (int64_t step = 1; is_wanted && step <= (n == 1 ? 1 : skips + 1); ++step)
      counts = ops::put(counts, {ops::slice(column, 0, {first, count})}, {1},
                        occurrences(rows, grams, step), Op::Add);
    first = first + count;
  }
  const std::string_view mode = c.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF") counts = ops::minimum(counts, like(counts, 1));
  if (mode != "TF" && c.has("weights"))
    counts = counts * list(DType::F32, c.attribute("weights").reals);
  return c[0].rank() == 2 ? counts : flat(counts);
}

Value array_features(C c) {
  const Value x = c[0].rank() == 1 ? ops::unsqueeze(c[0], 0) : c[0];
  return ops::take(x, flat(c[1]), normalize_axis(-1, x.rank()), Negative::Refused);
}

}  // namespace

Table indexing_operators() {
  return {
      {"Compress", compress},
      {"CumProd", running(Op::Mul)},
      {"CumSum", running(Op::Add)},
      {"Gather", [](C c) { return ops::take(c[0], c[1], c.axis(0), Negative::Wraps); }},
      {"GatherElements",
       [](C c) { return ops::take_along(c[0], c[1], c.axis(0), Negative::Wraps); }},
      {"GatherND", gather_nd},
      {"LogCumSumExp",
       [](C c) {
         return ops::widened(c[0], [&](Value x) { return ops::running_log_sum_exp(x, c.axis(0)); });
       }},
      {"NonZero", non_zero},
      {"OneHot", one_hot},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
      {"TensorScatter", tensor_scatter},
      {"TfIdfVectorizer", count_grams},
      {"TopK", top_k},
      {"Unique", unique},
      {"ai.onnx.ml.ArrayFeatureExtractor", array_features},
  };
}

}  // namespace supple::onnx

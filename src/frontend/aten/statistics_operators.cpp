#include <cmath>

#include "frontend/aten/dispatch.h"
#include "ops/indexing.h"
#include "ops/order_statistics.h"
#include "ops/reduction.h"

namespace supple::aten {
namespace {

using C = const Call&;
using List = Argument::List;
using ops::Sorted;

Value flat(Value x) { return build::reshape(x, {x.count()}); }
int axis_of(C c) { return normalize_axis(c.integer("dim"), std::max(c.self().rank(), 1)); }

/// The input's shape after a reduction over `dim`, or over everything.
Shape reduced_shape(C c) {
  const Shape shape = c.self().shape();
  if (!c.has("dim") || shape.empty()) return Shape(c.flag("keepdim") ? shape.size() : 0, 1);
  const Shape others = ops::without_axis(shape, axis_of(c));
  return c.flag("keepdim") ? ops::with_axis(others, axis_of(c), 1) : others;
}

List in_shape(const Sorted& result, const Shape& shape) {
  return {build::reshape(result.values, shape), build::reshape(result.positions, shape)};
}

auto median(bool skips_nan) {
  return [skips_nan](C c) -> Argument {
    if (c.has("dim"))
      return in_shape(ops::median(ops::at_least_vector(c.x()), axis_of(c), skips_nan),
                      reduced_shape(c));
    // The median of nothing is NaN.
    const Value x = flat(c.x());
    const Value none = is_float(x.dtype()) ? ops::like(x, NAN) : ops::lowest_like(x);
    return in_shape(ops::median(build::pad(x, none, {0}, {eq(x.count(), 0)}), 0, skips_nan), {})[0];
  };
}

List kthvalue(C c) {
  return in_shape(ops::smallest_at(ops::at_least_vector(c.x()), axis_of(c), c.size("k") - 1),
                  reduced_shape(c));
}

List mode(C c) {
  return in_shape(ops::mode(ops::at_least_vector(c.x()), axis_of(c)), reduced_shape(c));
}

auto quantile(bool skips_nan) {
  return [skips_nan](C c) {
    const std::string method = c.text("interpolation");
    const std::map<std::string, std::optional<Op>> roundings = {{"linear", {}},
                                                                {"midpoint", {}},
                                                                {"lower", Op::Floor},
                                                                {"higher", Op::Ceil},
                                                                {"nearest", Op::Round}};
    if (!roundings.contains(method)) throw CompileError("there is no interpolation '{}'", method);
    if (!is_float(c.self().dtype())) throw CompileError("needs a float tensor");
    const Value x =
        c.has("dim") ? ops::move_axis(ops::at_least_vector(c.x()), axis_of(c), -1) : flat(c.x());
    const Value q = c["q"].value(c.graph, x.dtype());
    const auto [below, above, fraction] =
        ops::quantile_neighbours(x, flat(q), skips_nan, roundings.at(method));
    const Value weight = method == "midpoint" ? ops::like(x, 0.5) : fraction;
    const Value result =
        roundings.at(method)
            ? below
            : dispatch(c.graph, "lerp", {{"self", below}, {"end", above}, {"weight", weight}})
                  .as<Tensor>()
                  .read();
    const Shape shape =
        q.rank() == 0 ? reduced_shape(c) : ops::with_axis(reduced_shape(c), 0, q.count());
    return Tensor(build::reshape(ops::move_axis(result, -1, 0), shape)).with_guessed_layout();
  };
}

auto running_extreme(Op combiner) {
  return [combiner](C c) {
    return in_shape(ops::running_extreme(ops::at_least_vector(c.x()), axis_of(c), combiner),
                    c.self().shape());
  };
}

Value logcumsumexp(C c) {
  return build::reshape(ops::running_log_sum_exp(ops::at_least_vector(c.x()), axis_of(c)),
                        c.self().shape());
}

auto search(std::string_view sequence) {
  return [sequence](C c) {
    const DType dtype = result_type({c[sequence], c["self"]});
    Value sorted = c[sequence].value(c.graph, dtype);
    if (c.has("sorter"))
      sorted =
          ops::take_along(sorted, c.tensor("sorter"), sorted.rank() - 1, ops::Negative::Refused);
    const Value found = ops::search_sorted(sorted, c["self"].value(c.graph, dtype),
                                           c.flag("right") || c.text("side") == "right");
    return build::convert(found, c.flag("out_int32") ? DType::I32 : DType::I64);
  };
}

Value isin(C c) {
  const Argument &x = c[c.has("elements") ? "elements" : "element"],
                 &set = c[c.has("test_elements") ? "test_elements" : "test_element"];
  const DType dtype = result_type({x, set});
  const Value found = ops::is_in(x.value(c.graph, dtype), set.value(c.graph, dtype));
  return c.flag("invert") ? ops::logical_not(found) : found;
}

/// The ends of a histogram, from the data unless they are given. Equal ends move apart by `room`.
std::pair<Value, Value> ends_of(Value x, double low, double high, bool are_given, double room) {
  Value first = ops::like(x, low), last = ops::like(x, high);
  if (!are_given) {
    const Value is_empty = ops::scalar(x.graph(), DType::Bool, eq(x.count(), 0));
    first = ops::where(is_empty, first, ops::extreme(x, Op::Min, {{0}}));
    last = ops::where(is_empty, last, ops::extreme(x, Op::Max, {{0}}));
  }
  const Value is_valid = ops::apply(Op::LessEqual, {first, last}) &
                         ops::logical_not(ops::is_infinite(first) | ops::is_infinite(last));
  x.graph().require(ne(ops::size_from(is_valid, "valid"), 0), "the range must be finite and rise");
  const Value gap = build::convert(ops::equal(first, last), x.dtype()) * room;
  return {first - gap, last + gap};
}

/// The last bin includes its end, and what lies outside is left out.
Value count_in_bins(Value x, Value bin, Value first, Value last, Size bins, Value weights) {
  Graph& graph = x.graph();
  graph.require(gt(bins, 0), "the number of bins ", bins, " must be positive");
  const Value inside = ops::apply(Op::LessEqual, {first, x}) & ops::apply(Op::LessEqual, {x, last});
  bin = ops::where(inside, ops::minimum(bin, ops::scalar(graph, DType::I64, bins - 1)),
                   ops::like(bin, -1));
  const Value amounts = ops::broadcast_to(build::convert(weights, DType::F64), x.shape());
  const Value counts = build::scatter(ops::broadcast_to(ops::like(amounts, 0), {bins, 1}), bin,
                                      ops::unsqueeze(amounts, 1), Op::Add);
  return build::convert(flat(counts), x.dtype());
}

Value histc(C c) {
  const Value x = flat(c.x());
  const double low = c.real("min", 0), high = c.real("max", 0);
  const auto [first, last] = ends_of(x, low, high, low != high, 1);
  const Value bin = (x - first) * ops::scalar(c.graph, x.dtype(), c.size("bins")) / (last - first);
  return count_in_bins(x, build::convert(bin, DType::I64), first, last, c.size("bins"),
                       ops::like(x, 1));
}

List histogram(C c) {
  const Value x = flat(c.x());
  Value edges;
  if (c["bins"].find<Tensor>() != nullptr) {
    edges = flat(c["bins"].value(c.graph, x.dtype()));
  } else {
    const auto end = [&](int i) {
      return c.has("range") ? std::bit_cast<double>(Call::pin(
                                  c.graph, c.list("range").at(i).as<Number>().real().bits()))
                            : i;
    };
    const auto [first, last] = ends_of(x, end(0), end(1), c.has("range"), 0.5);
    edges =
        dispatch(
            c.graph, "linspace",
            {{"start", first}, {"end", last}, {"steps", c.size("bins") + 1}, {"dtype", x.dtype()}})
            .as<Tensor>()
            .read();
  }
  const Size bins = edges.count() - 1;
  Value counts = count_in_bins(x, ops::search_sorted(edges, x, true) - 1,
                               ops::slice(edges, 0, {0, 1}), ops::slice(edges, 0, {bins, 1}), bins,
                               c.has("weight") ? flat(c.tensor("weight")) : ops::like(x, 1));
  if (c.flag("density")) {
    counts = counts / ops::sum(counts, {{0}}) /
             (ops::slice(edges, 0, {1, bins}) - ops::slice(edges, 0, {0, bins}));
  }
  return {counts, edges};
}

}  // namespace

Table statistics_operators() {
  return {
      {"bucketize", search("boundaries")},
      {"cummax", running_extreme(Op::Max)},
      {"cummin", running_extreme(Op::Min)},
      {"histc", histc},
      {"histogram", histogram},
      {"isin", isin},
      {"kthvalue", kthvalue},
      {"logcumsumexp", logcumsumexp},
      {"median", median(false)},
      {"mode", mode},
      {"nanmedian", median(true)},
      {"nanquantile", quantile(true)},
      {"quantile", quantile(false)},
      {"searchsorted", search("sorted_sequence")},
  };
}

}  // namespace supple::aten

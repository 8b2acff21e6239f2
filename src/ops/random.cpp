#include "ops/random.h"

#include <cmath>
#include <numbers>

#include "graph/index_map.h"
#include "ops/elementwise.h"
#include "ops/reduction.h"
#include "ops/selection.h"
#include "ops/shape.h"
#include "ops/sorting.h"

namespace supple::ops {
namespace {

Value word(Graph& graph, uint64_t bits) {
  return scalar(graph, DType::U64, static_cast<int64_t>(bits));
}

Value shifted_down(Value x, int bits) { return apply(Op::ShiftRight, {x, word(x.graph(), bits)}); }

/// Element `number` of the SplitMix64 sequence that starts at `state`.
Value split_mix(Value state, Value number) {
  Graph& graph = state.graph();
  const auto fold = [](Value x, int bits) { return apply(Op::Xor, {x, shifted_down(x, bits)}); };
  const Value x = state + (number + word(graph, 1)) * word(graph, 0x9e3779b97f4a7c15);
  return fold(
      fold(fold(x, 30) * word(graph, 0xbf58476d1ce4e5b9), 27) * word(graph, 0x94d049bb133111eb),
      31);
}

/// Each trip of a loop has its own.
Value seed_of(Graph& graph) {
  if (!graph.is_region()) return build::seed(graph);
  const Value outer = graph.import(seed_of(*graph.outer()));
  return graph.counter ? split_mix(outer, scalar(graph, DType::U64, -2 - *graph.counter)) : outer;
}

int significant_bits(DType dtype) {
  return dtype == DType::F64 ? 53 : dtype == DType::F32 ? 24 : dtype == DType::F16 ? 11 : 8;
}

}  // namespace

Value random_bits(Graph& graph, const Shape& shape) {
  Index index;
  for (int axis = 0; axis < std::ssize(shape); ++axis) index.push_back(build::axis_variable(axis));
  const Value stream = split_mix(seed_of(graph), word(graph, graph.next_random_stream()));
  return split_mix(stream,
                   build::convert(build::iota(graph, shape, linearize(index, shape)), DType::U64));
}

Value uniform(Graph& graph, const Shape& shape, DType dtype) {
  const int bits = significant_bits(dtype);
  const Value steps = build::convert(shifted_down(random_bits(graph, shape), 64 - bits),
                                     dtype == DType::F64 ? DType::I64 : DType::I32);
  return build::convert(build::convert(steps, compute_type(dtype)) * std::ldexp(1, -bits), dtype);
}

Value exponential(Graph& graph, const Shape& shape, DType dtype) {
  // Half a step keeps the result above zero, so that it can be divided by.
  const Value u = uniform(graph, shape, dtype);
  return -apply(Op::Log1p, -maximum(u, like(u, std::ldexp(1, -significant_bits(dtype) - 1))));
}

Value normal(Graph& graph, const Shape& shape, DType dtype) {
  const Value radius = apply(Op::Sqrt, exponential(graph, shape, dtype) * 2);
  return radius * apply(Op::Cos, uniform(graph, shape, dtype) * (2 * std::numbers::pi));
}

Value bernoulli(Value probability, const Shape& shape) {
  const DType dtype = probability.dtype() == DType::F64 ? DType::F64 : DType::F32;
  return less(uniform(probability.graph(), shape, dtype), build::convert(probability, dtype));
}

Value random_integers(Graph& graph, const Shape& shape, Size low, Size high) {
  graph.require(lt(low, high), "there is no integer from ", low, " up to ", high);
  const Value first = scalar(graph, DType::U64, low),
              span = scalar(graph, DType::U64, high) - first;
  return build::convert(first + apply(Op::Rem, {random_bits(graph, shape), span}), DType::I64);
}

Value multinomial(Value weights, Size count, bool replacement) {
  Graph& graph = weights.graph();
  weights = build::convert(weights, compute_type(weights.dtype()));
  const int last = weights.rank() - 1;
  const Value zero = like(weights, 0), total = sum(weights, {{last}, true});
  const Value is_valid =
      apply(Op::LessEqual, {zero, weights}) & less(zero, total) & logical_not(is_infinite(weights));
  const Value all_valid = reduce(is_valid, Op::And, {build::identity_permutation(last + 1)});
  graph.require(ne(size_from(all_valid, "valid"), 0),
                "the weights must be finite, not negative, and not all zero");
  // Of exponential waits at these rates, each is the shortest in proportion to its rate.
  if (!replacement) {
    const Value waits = exponential(graph, weights.shape(), weights.dtype());
    return top(weights / waits, last, Order::Descending, count).positions;
  }
  // Otherwise a draw counts the running totals that it reaches.
  Shape shape = weights.shape();
  shape.back() = count;
  const Value totals = cumulative(build::convert(weights, DType::F64), last, Op::Add);
  const Value draws =
      uniform(graph, shape, DType::F64) * slice(totals, last, {weights.size(last) - 1, 1});
  const Value passed = apply(Op::LessEqual, {unsqueeze(totals, -2), unsqueeze(draws, -1)});
  return sum(build::convert(passed, DType::I64), {{last + 1}});
}

}  // namespace supple::ops

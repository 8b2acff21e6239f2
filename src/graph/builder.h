#pragma once

#include "base/fourier_kind.h"
#include "graph/graph.h"

/// One function for each primitive. They do no broadcasting and no promotion; `ops/` does that.
/// A remap that changes nothing is not added, and two of a kind in a row become one.
namespace supple::build {

Value input(Graph& graph, std::string name, DType dtype, Sizes declared);
Value constant(Graph& graph, DType dtype, Shape shape, std::shared_ptr<const Data> data);
/// Stands for the position along `axis` in the expression of an iota.
Size axis_variable(int axis);
Value iota(Graph& graph, Shape shape, Size expression, DType dtype = DType::I64);
/// The value of an i64 scalar, or the bits of an f64 one, as a symbol. One scalar has one symbol.
Size read_size(Value scalar, std::string_view name, std::optional<int64_t> example = std::nullopt);
Value seed(Graph& graph);

Value elementwise(Op op, Values operands);
Value convert(Value x, DType dtype);
Value bitcast(Value x, DType dtype);

Value reshape(Value x, const Shape& shape);
/// Axis i of the result is axis permutation[i] of x.
Value transpose(Value x, const Axes& permutation);
Value broadcast(Value x, const Shape& shape);
Value slice(Value x, const Sizes& starts, const Sizes& steps, const Shape& shape);
Value pad(Value x, Value filler, const Sizes& before, const Sizes& after);
Value concat(Values parts, int axis);
Value gather(Value x, const Values& indices, const Axes& axes);

Value reduce(Value x, Op combiner, const Axes& axes);

/// How a window moves along each axis.
struct Sliding {
  Sizes strides, dilations, before, after;
};
Value window(Value x, Op combiner, Sizes window, Sizes strides, Sizes dilations);

Value scan(Value x, Op combiner);
Value compact(Value mask, Value starts, Size count, Size below);
Value scatter(Value x, Value positions, Value updates, Op combiner, Size parts = 1);
Value sort(Value keys, Size count);
Value suppress(Value boxes, Value threshold);
Value fourier(Value rows, FourierKind kind, Size length);

Value matmul(Value a, Value b);
Value conv(Value x, Value weights, const Sliding& sliding);
Value attention(Value q, Value k, Value v, Value scale, Value bias, NanRows nan_rows);

/// The same operation on other operands, in `graph`.
Value copy(Graph& graph, const Node& node, Values operands);

Axes identity_permutation(int rank);
Axes inverse(const Axes& permutation);
template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Axes& permutation) {
  std::vector<T> result;
  result.reserve(permutation.size());
  for (const int axis : permutation) result.push_back(items[axis]);
  return result;
}

}  // namespace supple::build

#include "graph/builder.h"

#include <numeric>

namespace supple::build {
namespace {

using namespace attribute;

Sizes to_sizes(const Axes& axes) { return {axes.begin(), axes.end()}; }
Sizes to_sizes(Op combiner) { return {static_cast<int64_t>(combiner)}; }

bool all_equal(const Sizes& sizes, Size value) {
  return std::ranges::all_of(sizes, [&](Size size) { return size == value; });
}

}  // namespace

Value input(Graph& graph, std::string name, DType dtype, Sizes declared) {
  return graph.add({.op = Op::Input,
                    .attributes = {std::move(declared)},
                    .dtype = dtype,
                    .name = std::move(name)});
}

Value constant(Graph& graph, DType dtype, Shape shape, std::shared_ptr<const Data> data) {
  return graph.add(
      {.op = Op::Constant, .dtype = dtype, .shape = std::move(shape), .data = std::move(data)});
}

Size axis_variable(int axis) { return Size::index(fmt::format("i{}", axis), INT64_MAX); }

Value iota(Graph& graph, Shape shape, Size expression, DType dtype) {
  return graph.add(
      {.op = Op::Iota, .attributes = {{expression}}, .dtype = dtype, .shape = std::move(shape)});
}

Size read_size(Value scalar, std::string_view name, std::optional<int64_t> example) {
  if (const std::optional<Size> known = scalar.graph().symbol_read_from(scalar)) return *known;
  const Size symbol = scalar.graph().new_symbol(name, Interval{}, example);
  scalar.graph().add({.op = Op::ReadSize, .operands = {scalar}, .attributes = {{symbol}}});
  return symbol;
}

Value seed(Graph& graph) { return graph.add({.op = Op::Seed}); }

Value elementwise(Op op, Values operands) {
  Graph& graph = operands[0].graph();
  return graph.add({.op = op, .operands = std::move(operands)});
}

Value convert(Value x, DType dtype) {
  return x.dtype() == dtype ? x
                            : x.graph().add({.op = Op::Convert, .operands = {x}, .dtype = dtype});
}

Value bitcast(Value x, DType dtype) {
  return x.dtype() == dtype ? x
                            : x.graph().add({.op = Op::Bitcast, .operands = {x}, .dtype = dtype});
}

Value reshape(Value x, const Shape& shape) {
  Graph& graph = x.graph();
  if (x.is(Op::Reshape) && graph.proves(eq(x.operand(0).count(), product(shape)))) x = x.operand(0);
  if (x.shape() == graph.simplify(shape)) return x;
  return graph.add({.op = Op::Reshape, .operands = {x}, .shape = shape});
}

Value transpose(Value x, const Axes& permutation) {
  if (permutation == identity_permutation(x.rank())) return x;
  const Value result =
      x.graph().add({.op = Op::Transpose, .operands = {x}, .attributes = {to_sizes(permutation)}});
  return x.is(Op::Transpose) ? transpose(x.operand(0), permuted(x->axes(kPermutation), permutation))
                             : result;
}

Value broadcast(Value x, const Shape& shape) {
  if (x.shape() == x.graph().simplify(shape)) return x;
  const Value result = x.graph().add({.op = Op::Broadcast, .operands = {x}, .shape = shape});
  if (x.shape() == result.shape()) return x;
  if (!x.is(Op::Broadcast)) return result;
  const auto direct = [](Size from, Size to) { return from == 1 || from == to; };
  return std::ranges::equal(x.operand(0).shape(), result.shape(), direct)
             ? broadcast(x.operand(0), shape)
             : result;
}

Value slice(Value x, const Sizes& starts, const Sizes& steps, const Shape& shape) {
  Graph& graph = x.graph();
  if (all_equal(graph.simplify(starts), 0) && all_equal(steps, 1) &&
      x.shape() == graph.simplify(shape))
    return x;
  return graph.add(
      {.op = Op::Slice, .operands = {x}, .attributes = {starts, steps}, .shape = shape});
}

Value pad(Value x, Value filler, const Sizes& before, const Sizes& after) {
  if (all_equal(before, 0) && all_equal(after, 0)) return x;
  return x.graph().add({.op = Op::Pad, .operands = {x, filler}, .attributes = {before, after}});
}

Value concat(Values parts, int axis) {
  if (parts.empty()) throw CompileError("there is nothing to concatenate");
  Graph& graph = parts[0].graph();
  const Value whole = graph.add({.op = Op::Concat, .operands = parts, .attributes = {{axis}}});
  const size_t dropped = std::erase_if(parts, [&](Value part) { return part.size(axis) == 0; });
  if (parts.size() == 1) return parts[0];
  return dropped == 0 || parts.empty() ? whole : concat(parts, axis);
}

Value gather(Value x, const Values& indices, const Axes& axes) {
  Values operands = {x};
  operands.insert(operands.end(), indices.begin(), indices.end());
  return x.graph().add({.op = Op::Gather, .operands = operands, .attributes = {to_sizes(axes)}});
}

Value reduce(Value x, Op combiner, const Axes& axes) {
  if (axes.empty()) return x;
  return x.graph().add(
      {.op = Op::Reduce, .operands = {x}, .attributes = {to_sizes(axes), to_sizes(combiner)}});
}

Value window(Value x, Op combiner, Sizes window, Sizes strides, Sizes dilations) {
  return x.graph().add(
      {.op = Op::Window,
       .operands = {x},
       .attributes = {
           {}, to_sizes(combiner), std::move(strides), std::move(dilations), std::move(window)}});
}

Value scan(Value x, Op combiner) {
  return x.graph().add({.op = Op::Scan, .operands = {x}, .attributes = {{}, to_sizes(combiner)}});
}

Value compact(Value mask, Value starts, Size count, Size below) {
  return mask.graph().add(
      {.op = Op::Compact, .operands = {mask, starts}, .attributes = {{below}}, .shape = {count}});
}

Value scatter(Value x, Value positions, Value updates, Op combiner, Size parts) {
  return x.graph().add({.op = Op::Scatter,
                        .operands = {x, positions, updates},
                        .attributes = {parts == 1 ? Sizes() : Sizes{parts}, to_sizes(combiner)}});
}

Value sort(Value keys, Size count) {
  return keys.graph().add({.op = Op::Sort, .operands = {keys}, .shape = {keys.size(0), count}});
}

Value suppress(Value boxes, Value threshold) {
  return boxes.graph().add({.op = Op::Suppress, .operands = {boxes, threshold}});
}

Value fourier(Value rows, FourierKind kind, Size length) {
  return rows.graph().add({.op = Op::Fourier,
                           .operands = {rows},
                           .attributes = {{static_cast<int64_t>(kind)}},
                           .shape = {rows.size(0), length}});
}

Value matmul(Value a, Value b) { return a.graph().add({.op = Op::MatMul, .operands = {a, b}}); }

Value conv(Value x, Value weights, const Sliding& sliding) {
  return x.graph().add(
      {.op = Op::Conv,
       .operands = {x, weights},
       .attributes = {sliding.before, sliding.after, sliding.strides, sliding.dilations}});
}

Value attention(Value q, Value k, Value v, Value scale, Value bias, NanRows nan_rows) {
  Values operands = {q, k, v, scale};
  if (bias) operands.push_back(bias);
  return q.graph().add({.op = Op::Attention,
                        .operands = operands,
                        .attributes = {{static_cast<int64_t>(nan_rows)}}});
}

Value copy(Graph& graph, const Node& node, Values operands) {
  switch (node.op) {
    case Op::Convert: return convert(operands[0], node.dtype);
    case Op::Reshape: return reshape(operands[0], node.shape);
    case Op::Transpose: return transpose(operands[0], node.axes(kPermutation));
    case Op::Broadcast: return broadcast(operands[0], node.shape);
    case Op::Slice:
      return slice(operands[0], node.attributes[kStarts], node.attributes[kSteps], node.shape);
    case Op::Pad:
      return pad(operands[0], operands[1], node.attributes[kBefore], node.attributes[kAfter]);
    case Op::Concat: return concat(operands, node.axes(kAxis)[0]);
    default: {
      Node twin = node;
      twin.operands = std::move(operands);
      return graph.add(std::move(twin));
    }
  }
}

Axes identity_permutation(int rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Axes inverse(const Axes& permutation) {
  Axes result(permutation.size());
  for (int i = 0; i < std::ssize(permutation); ++i) result[permutation[i]] = i;
  return result;
}

}  // namespace supple::build

#include <ranges>

#include "frontend/onnx/windows.h"
#include "graph/index_map.h"
#include "ops/pooling.h"
#include "ops/reduction.h"
#include "ops/scatter.h"
#include "ops/shape.h"

namespace supple::onnx {
namespace {

using C = const Call&;
using ops::Over;

ops::Pooling pooling(C c) {
  const Sizes window = c.integers("kernel_shape", {});
  return {window, sliding(c, c[0], window), c.integer("ceil_mode", 0) != 0};
}

Over space_of(Value x) {
  Over over{{}, true};
  for (int axis = 2; axis < x.rank(); ++axis) over.axes.push_back(axis);
  return over;
}

Values max_pool(C c) {
  const Value x = c[0], largest = ops::max_pool(x, pooling(c));
  if (c.node.outputs.size() < 2) return {largest};
  const Shape space = part_of(x.shape(), 2, x.rank());
  const auto integer = [&](Size size) { return ops::scalar(c.graph, DType::I64, size); };
  Value place = ops::max_pool_positions(x, pooling(c));
  if (c.integer("storage_order", 0) != 0) {
    Value rest = std::exchange(place, integer(0));
    for (const Size extent : std::views::reverse(space)) {
      place = place * integer(extent) + ops::apply(Op::Rem, {rest, integer(extent)});
      rest = rest / integer(extent);
    }
  }
  const Size plane = build::axis_variable(0) * x.size(1) + build::axis_variable(1);
  return {largest, place + build::iota(c.graph, largest.shape(), plane * product(space))};
}

Value max_unpool(C c) {
  const Value x = c[0];
  const ops::Pooling pool = pooling(c);
  Shape shape = x.shape();
  for (size_t i = 0; i < pool.window.size(); ++i) {
    shape[2 + i] = (shape[2 + i] - 1) * pool.sliding.strides[i] + pool.window[i] -
                   pool.sliding.before[i] - pool.sliding.after[i];
  }
  if (c.optional(2)) shape = c.sizes(2);
  const Value zeros = ops::broadcast_to(ops::like(x, 0), shape);
  return build::reshape(ops::put(build::reshape(zeros, {zeros.count()}), {c[1]}, {0}, x,
                                 ops::kReplace, ops::Negative::Refused),
                        shape);
}

double order_of(C c) {
  const int64_t p = c.integer("p", 2);
  if (p < 1) throw CompileError("p must be at least 1, but is {}", p);
  return static_cast<double>(p);
}

Value lp_pool(C c) {
  return ops::widened(c[0], [&](Value x) {
    const Value powers = ops::power(ops::apply(Op::Abs, x), ops::like(x, order_of(c)));
    return ops::power(ops::average_pool(powers, pooling(c), true, 1),
                      ops::like(x, 1 / order_of(c)));
  });
}

/// Adds up the blocks, each in its place.
Value columns_to_image(C c) {
  const Value x = c[0];
  const Sizes image = c.sizes(1), block = c.sizes(2);
  const int rank = static_cast<int>(image.size());
  if (x.rank() != 3 || rank == 0)
    throw CompileError("needs an input of rank 3, and the image's size");
  c.graph.require(gt(product(block), 0), "cannot have blocks of shape ", block);
  Shape shape = {x.size(0), floor_div(x.size(1), product(block))};
  shape.insert(shape.end(), image.begin(), image.end());
  const Value zero = ops::like(x, 0);
  const build::Sliding moves = sliding(c, ops::broadcast_to(zero, shape), block);
  Shape columns = block;
  Index place;
  for (int i = 0; i < rank; ++i) {
    shape[2 + i] = image[i] + moves.before[i] + moves.after[i];
    columns.push_back(
        floor_div(shape[2 + i] - (block[i] - 1) * moves.dilations[i] - 1, moves.strides[i]) + 1);
    place.push_back(build::axis_variable(i) * moves.dilations[i] +
                    build::axis_variable(rank + i) * moves.strides[i]);
  }
  const Value places =
      build::iota(c.graph, columns, linearize(place, part_of(shape, 2, shape.size())));
  const Value flat = ops::put(ops::broadcast_to(zero, ops::merge_axes(shape, 2, rank + 2)),
                              {build::reshape(places, {places.count()})}, {2},
                              build::reshape(x, {shape[0], shape[1], places.count()}), Op::Add);
  Value result = build::reshape(flat, shape);
  for (int i = 0; i < rank; ++i) result = ops::slice(result, 2 + i, {moves.before[i], image[i]});
  return result;
}

}  // namespace

Table pooling_operators() {
  return {
      {"AveragePool",
       [](C c) {
         return ops::average_pool(c[0], pooling(c), c.integer("count_include_pad", 0) != 0);
       }},
      {"Col2Im", columns_to_image},
      {"GlobalAveragePool", [](C c) { return ops::mean(c[0], space_of(c[0])); }},
      {"GlobalLpPool", [](C c) { return ops::vector_norm(c[0], order_of(c), space_of(c[0])); }},
      {"GlobalMaxPool", [](C c) { return ops::extreme(c[0], Op::Max, space_of(c[0])); }},
      {"LpPool", lp_pool},
      {"MaxPool", max_pool},
      {"MaxUnpool", max_unpool},
  };
}

}  // namespace supple::onnx

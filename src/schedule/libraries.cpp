#include "schedule/libraries.h"

#include "graph/rewrite.h"
#include "ops/linear.h"
#include "ops/shape.h"
#include "schedule/layout.h"

namespace supple {
namespace {

using namespace attribute;

Value convolution(Graph& graph, Node conv, Value x, Value weights) {
  constexpr int kMaxSpatialRank = 3;
  if (is_depthwise(x, weights)) return {};
  const Sizes none(x.rank() - 2), ones(x.rank() - 2, 1);
  const bool is_pointwise =
      part_of(weights.shape(), 0, x.rank() - 2) == ones && weights.size(-2) == x.size(-1);
  if (conv.attributes[kBefore] != conv.attributes[kAfter] ||
      (is_pointwise && conv.attributes[kBefore] != none))
    x = pad_input(x, conv);
  if (is_pointwise) {
    for (int axis = 1; axis + 1 < x.rank(); ++axis) {
      x = ops::slice(x, axis, {0, conv.shape[axis], conv.attributes[kStrides][axis - 1].value()});
    }
    return build::matmul(x, build::reshape(weights, {weights.size(-2), weights.size(-1)}));
  }
  if (x.rank() - 2 > kMaxSpatialRank)
    throw CompileError("on CUDA, a convolution has at most {} spatial dimensions", kMaxSpatialRank);
  conv.op = Op::LibraryConv;
  conv.operands = {x, ops::move_axis(weights, -1, 0)};
  return graph.add(conv);
}

Value attention(const Node& node, const Values& x) {
  // A tile of keys and values must fit in 48 KB of shared memory.
  constexpr int64_t kMaxHeadSize = 128;
  const auto fits = [](Size size) {
    return size.is_constant() && size.value() > 0 && size.value() <= kMaxHeadSize;
  };
  if (fits(x[0].size(3)) && fits(x[2].size(3))) return {};
  const auto by_head = [](Value value) { return ops::swap_axes(value, 1, 2); };
  return by_head(ops::attention_in_steps(by_head(x[0]), by_head(x[1]), by_head(x[2]), x[3],
                                         x.size() > 4 ? x[4] : Value(),
                                         static_cast<NanRows>(node.integer(kNanRows))));
}

}  // namespace

std::unique_ptr<Graph> prepare_for_libraries(const Graph& graph) {
  return rewrite(graph, [](Graph& result, Value old, const Values& x) {
    if (old.is(Op::Conv)) return convolution(result, *old, x[0], x[1]);
    return old.is(Op::Attention) ? attention(*old, x) : Value();
  });
}

}  // namespace supple

#include "graph/builder.h"
#include "graph/index_map.h"
#include "graph/rewrite.h"
#include "passes/passes.h"

namespace supple {
namespace {

/// Only identities that hold for every float: x + 0 is not one, since -0 + 0 is +0.
Value drop_identity(Op op, const Values& x) {
  if ((op == Op::Mul || op == Op::Div) && splat_value(x[1]) == 1) return x[0];
  if (op == Op::Mul && splat_value(x[0]) == 1) return x[1];
  if (op == Op::Not && x[0].is(Op::Not)) return x[0].operand(0);
  return {};
}

/// f(broadcast(a), broadcast(b)) -> broadcast(f(a, b)), on the smallest shape that will do.
Value compute_before_broadcast(Graph& graph, const Node& node, Values operands) {
  Shape smallest(node.shape.size(), 1);
  for (Value& operand : operands) {
    if (!operand.is(Op::Broadcast)) return {};
    operand = operand.operand(0);
    for (int axis = 0; axis < operand.rank(); ++axis) {
      const Size size = operand.size(axis);
      if (size != 1)
        smallest[axis] = smallest[axis] == 1 || smallest[axis] == size ? size : node.shape[axis];
    }
  }
  if (smallest == node.shape) return {};
  for (Value& operand : operands) operand = build::broadcast(operand, smallest);
  return build::broadcast(build::copy(graph, node, operands), node.shape);
}

}  // namespace

std::unique_ptr<Graph> simplify(const Graph& graph) {
  return rewrite(graph, [](Graph& result, Value old, const Values& operands) -> Value {
    if (!has(old->op, kElementwise)) return {};
    if (const Value same = drop_identity(old->op, operands)) return same;
    return compute_before_broadcast(result, *old, operands);
  });
}

}  // namespace supple

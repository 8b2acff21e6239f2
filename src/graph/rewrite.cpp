#include "graph/rewrite.h"

#include "graph/builder.h"

namespace supple {

std::unique_ptr<Graph> rewrite(const Graph& graph, const Rewriter& rewriter) {
  std::unique_ptr<Graph> result = graph.successor();
  NodeMap<Value> replacement(graph);
  for (const Value old : graph.live_nodes()) {
    Values operands;
    for (const Value operand : old->operands) operands.push_back(replacement[operand]);
    result->set_location(*old);
    const Value value = rewriter(*result, old, operands);
    replacement[old] = value ? value : build::copy(*result, *old, operands);
  }
  result->outputs = graph.outputs;
  for (Output& output : result->outputs) output.value = replacement[output.value];
  return result;
}

NodeMap<Values> users_of(const Graph& graph) {
  NodeMap<Values> users(graph);
  for (const Value value : graph.live_nodes()) {
    for (const Value operand : value->operands) users[operand].push_back(value);
  }
  for (const Output& output : graph.outputs) users[output.value].emplace_back();
  return users;
}

}  // namespace supple

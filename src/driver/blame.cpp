#include "driver/blame.h"

#include <algorithm>

#include "graph/builder.h"
#include "graph/rewrite.h"

namespace supple {
namespace {

/// The inputs and the nodes up to `last`. What the rest would read of them becomes an output.
std::unique_ptr<Graph> beginning(const Graph& graph, Value last) {
  std::unique_ptr<Graph> result = graph.successor();
  const NodeMap<Values> users = users_of(graph);
  NodeMap<Value> copies(graph);
  for (const Value old : graph.live_nodes()) {
    if (old->id > last->id && !old.is(Op::Input)) continue;
    Values operands;
    for (const Value operand : old->operands) operands.push_back(copies[operand]);
    result->set_location(*old);
    copies[old] = build::copy(*result, *old, operands);
    if (old->regions.empty() &&
        std::ranges::any_of(users[old], [&](Value user) { return !user || user->id > last->id; }))
      result->outputs.push_back({copies[old], ""});
  }
  return result;
}

}  // namespace

std::string place_to_blame(const Graph& graph, const std::function<void(const Graph&)>& action) {
  const Values nodes = graph.live_nodes();
  const auto first = std::ranges::partition_point(nodes, [&](Value last) {
    try {
      action(*beginning(graph, last));
      return true;
    } catch (const std::exception&) {
      return false;
    }
  });
  return first != nodes.end() && (*first)->location ? *(*first)->location : "";
}

}  // namespace supple

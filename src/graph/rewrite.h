#pragma once

#include <functional>

#include "graph/graph.h"

namespace supple {

/// Gives the replacement for `old`, built in `graph` from its already replaced `operands`, or no
/// value to keep the operation as it is.
using Rewriter = std::function<Value(Graph& graph, Value old, const Values& operands)>;

/// Builds a new graph from the live nodes of `graph`, in order.
std::unique_ptr<Graph> rewrite(const Graph& graph, const Rewriter& rewriter);
inline std::unique_ptr<Graph> clone(const Graph& graph) {
  return rewrite(graph, [](Graph&, Value, const Values&) { return Value(); });
}

/// The live nodes that read each node, once for each read. An output is a null user.
NodeMap<Values> users_of(const Graph& graph);

}  // namespace supple

#pragma once

#include <functional>

#include "graph/graph.h"

namespace supple {

/// Removes dead and repeated nodes and exact identities, and computes before broadcasting.
std::unique_ptr<Graph> simplify(const Graph& graph);

/// Turns softmax(q k * scale + bias) v, as exporters spell it out, into one Attention.
std::unique_ptr<Graph> recognize_attention(const Graph& graph);

/// Moves work that is the same in every trip, such as packing weights, out of loops.
std::unique_ptr<Graph> hoist_invariants(const Graph& graph);

/// Runs a graph that has no inputs, and returns the bytes of its outputs.
using Evaluator = std::function<std::vector<Bytes>(const Graph&)>;

/// Replaces whatever depends on constants alone by its value, calling `evaluate` at most once.
std::unique_ptr<Graph> fold_constants(const Graph& graph, const Evaluator& evaluate);

}  // namespace supple

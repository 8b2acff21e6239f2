#pragma once

#include "graph/graph.h"

/// These change only a graph's interface. Inside, integers keep their 64 bits, so none wraps.
namespace supple {

/// Makes the 64-bit integer inputs 32-bit ones.
std::unique_ptr<Graph> demote_inputs(const Graph& graph);

/// Does the same to the outputs, with a check that every element fits.
void demote_outputs(Graph& graph);

}  // namespace supple

#pragma once

#include "graph/graph.h"

namespace supple {

/// For a GPU, in place of packing: puts convolutions in the form that its libraries take, and
/// spells out attention whose heads do not fit the tiled kernel.
std::unique_ptr<Graph> prepare_for_libraries(const Graph& graph);

}  // namespace supple

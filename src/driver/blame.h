#pragma once

#include <functional>

#include "graph/graph.h"

namespace supple {

/// For an `action` that throws on `graph`: the place in the user's model of the first node that
/// makes it throw, found by trying it on ever shorter beginnings of the graph. It may be empty.
std::string place_to_blame(const Graph& graph, const std::function<void(const Graph&)>& action);

}  // namespace supple

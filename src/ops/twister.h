#pragma once

#include "graph/graph.h"

namespace supple::ops {

/// The float64 numbers in [0, 1) that MT19937 gives from this seed, as NumPy's `RandomState` does.
/// They are the same in every call.
Value seeded_uniform(Graph& graph, const Shape& shape, uint32_t seed);

}  // namespace supple::ops

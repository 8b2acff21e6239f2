#pragma once

#include "graph/graph.h"

/// Each element is a hash of the call's seed, the operation's number and the element's position.
/// So random numbers fuse like any elementwise work, and do not depend on the threads.
namespace supple::ops {

/// 64 bits for each element, as u64.
Value random_bits(Graph& graph, const Shape& shape);
/// In [0, 1), on the grid that `dtype` holds exactly.
Value uniform(Graph& graph, const Shape& shape, DType dtype);
/// These have mean 0 and variance 1, and rate 1. The type is float32 or float64.
Value normal(Graph& graph, const Shape& shape, DType dtype);
Value exponential(Graph& graph, const Shape& shape, DType dtype);
/// True with the given probability.
Value bernoulli(Value probability, const Shape& shape);
/// i64 in [low, high).
Value random_integers(Graph& graph, const Shape& shape, Size low, Size high);
/// `count` positions along the last axis, drawn in proportion to the weights there.
Value multinomial(Value weights, Size count, bool replacement);

}  // namespace supple::ops

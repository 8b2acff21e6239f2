#pragma once

#include "graph/graph.h"
#include "schedule/target.h"

namespace supple {

/// Every buffer is dense and row-major, so layout is a rewrite of the graph. This one moves
/// transposes and reshapes that follow a contraction down past their users, until they cancel.
/// Images then stay channels-last from one convolution to the next.
std::unique_ptr<Graph> sink_views(const Graph& graph);

/// Cuts the second operand of each matrix product and convolution into panels as wide as the
/// target's register tile. That is a pad, a reshape and a transpose, so constant weights are
/// packed by constant folding, and other operands by an ordinary kernel.
std::unique_ptr<Graph> pack_weights(const Graph& graph, const Target& target);

/// Whether a Conv treats each channel by itself. Such a one has its own kernel, and is not packed.
bool is_depthwise(Value x, Value weights);

/// Moves a convolution's padding into its input, keeping that input's layout.
Value pad_input(Value x, Node& conv);

/// With fewer channels than this, a convolution reads its input element by element.
inline constexpr int64_t kFewChannels = 8;

}  // namespace supple

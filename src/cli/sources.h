#pragma once

#include "cli/commands.h"
#include "cli/inputs.h"
#include "graph/text.h"

namespace supple::cli {

/// A reproducer is IR text, whatever its name. It starts with this, the pass and the target.
inline constexpr std::string_view kReproducer = "# reproducer: ";

/// The graph of the request's model: ONNX, MLIR text or IR text. If there is an example, a model
/// may take its structure from it, and the example's tensors get the names of the graph's inputs.
std::unique_ptr<Graph> read_graph(const Request& request, Digests digests,
                                  std::vector<Input>* example);

}  // namespace supple::cli

#pragma once

#include "frontend/mlir/syntax.h"
#include "frontend/onnx/import.h"

namespace supple::mlir {

/// Adds an input for each of a function's arguments. Its sizes get the names, ranges and relations
/// that `torch.symbolic_int` and `torch.bind_symbolic_shape` declare, which each call must meet.
Values add_inputs(Graph& graph, const Module& module, const Region& body,
                  const std::optional<onnx::Example>& example);

}  // namespace supple::mlir

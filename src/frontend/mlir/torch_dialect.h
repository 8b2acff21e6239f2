#pragma once

#include "frontend/mlir/syntax.h"
#include "frontend/onnx/import.h"

namespace supple::mlir {

/// Translates a function of `torch.aten.*` operations through the ATen table. Like an ONNX model,
/// one whose structure depends on its inputs throws onnx::NeedsExample unless it has an example.
onnx::Imported import_torch(const Module& module, const Operation& function,
                            const std::optional<onnx::Example>& example);

}  // namespace supple::mlir

#pragma once

#include "frontend/mlir/syntax.h"
#include "frontend/onnx/model.h"

namespace supple::mlir {

/// Whether the function is made of `torch.operator "onnx.*"`, as `iree-import-onnx` writes it.
bool holds_onnx(const Module& module, const Operation& function);

/// The ONNX model that it was made from. Declared result types may be wrong, and are not used.
onnx::Model to_onnx(const Module& module, const Operation& function);

}  // namespace supple::mlir

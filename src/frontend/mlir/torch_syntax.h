#pragma once

#include "frontend/mlir/syntax.h"
#include "frontend/onnx/model.h"

/// What torch-mlir's ONNX and ATen operators have in common.
namespace supple::mlir {

/// Without "torch.", and for a `torch.operator` the name that it holds: "aten.add.Tensor",
/// "onnx.Conv" or "func.call".
std::string_view operator_name(const Operation& operation);

/// Whether it is a `!torch.vtensor`, a `!torch.tensor` or a built-in tensor.
inline bool is_tensor(const Type& type) { return type.name.ends_with("tensor"); }

/// The TensorProto.DataType of an element type, or 0.
int64_t onnx_element_type(std::string_view name);

/// A function's arguments, as ONNX would declare them. A number is a tensor of rank 0.
std::vector<onnx::Declaration> declare_arguments(const Module& module, const Region& body);

/// Throws CompileError, which lists all the operators under `function` that are not supported.
void refuse_unsupported(const Module& module, const Operation& function,
                        const std::function<bool(std::string_view)>& is_supported);

/// The last operation of a region, which gives its results.
const Operation& terminator(const Module& module, const Operation& holder, const Region& region);
bool is_terminator(std::string_view name);

}  // namespace supple::mlir

#pragma once

#include "frontend/aten/dispatch.h"
#include "frontend/mlir/syntax.h"

namespace supple::mlir {

using aten::Argument;
using List = Argument::List;

/// One operation of the `torch` dialect, with its operands, which are all given by position.
struct TorchCall {
  Graph& graph;
  const Module& module;
  const Operation& operation;
  List operands;

  const Argument& operator[](size_t position) const;
  const aten::Tensor& tensor(size_t position) const { return (*this)[position].as<aten::Tensor>(); }
  const aten::Number& number(size_t position) const { return (*this)[position].as<aten::Number>(); }
  const List& list(size_t position) const { return (*this)[position].as<List>(); }
  /// The text gives element types by their numbers in PyTorch. None stays None.
  Argument dtype(size_t position) const;

  Argument aten(std::string_view name, const aten::Arguments& arguments) const {
    return aten::dispatch(graph, name, arguments);
  }
};

/// An operation with several results gives a list of them. Keys lack the leading "torch.".
using TorchTable = std::map<std::string, std::function<Argument(const TorchCall&)>, std::less<>>;

/// Constants, casts, lists and the other operations of TorchScript, by their full names.
TorchTable torch_builtins();
/// Operators on numbers alone, by their names without the overload, like "aten.add".
TorchTable torch_arithmetic();
/// Tensor operators that torch-mlir keeps, although PyTorch defines them by others.
TorchTable torch_composites();

/// Whether the ATen table has an overload, like "aten.add.Tensor".
bool is_aten_overload(std::string_view name);
Argument call_aten_overload(std::string_view name, const TorchCall& call);

inline Argument truth(Size holds) { return aten::Number{aten::Number::Kind::Bool, holds}; }
inline Argument real(Real value) { return aten::Number{aten::Number::Kind::Real, value.bits()}; }

}  // namespace supple::mlir

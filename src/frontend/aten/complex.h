#pragma once

#include "frontend/aten/call.h"
#include "ops/complex.h"

namespace supple::aten {

/// Whether any argument is a complex tensor, number or type.
bool involves_complex(const Arguments& arguments);
/// `dispatch` for such a call. It refuses the operators that it has no rule for.
Argument dispatch_complex(Graph& graph, std::string_view name, const Arguments& arguments);

/// The type of each part, if `dtype` names a complex type.
std::optional<DType> part_type(const Argument& dtype);
/// The same for the type that these operands are promoted to. Integers give float32.
DType promoted_part_type(const std::vector<Argument>& operands);
/// Any tensor or number as a complex one whose parts are `dtype`.
ops::Complex parts_of(Graph& graph, const Argument& operand, DType dtype);
/// Refuses parts that are neither float32 nor float64.
void require_part_type(DType dtype);
/// A new tensor.
Complex complex_tensor(Value pairs);

/// The rules for complex operands of pointwise operators, whose real forms other tables have.
Table complex_arithmetic();
/// A view of a complex tensor, or nothing if `name` is no view.
std::optional<Argument> complex_view(Graph& graph, std::string_view name, Arguments arguments);

}  // namespace supple::aten

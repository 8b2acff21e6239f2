#pragma once

#include "frontend/aten/call.h"

namespace supple::aten {

/// `name` has no namespace and no overload: "add", or "add_" for its in-place form.
bool is_supported(std::string_view name);

/// Records one operator. In-place and `out=` forms compute as the plain one does, then write. An
/// in-place view, such as `squeeze_`, gives the tensor that `self` is to become.
Argument dispatch(Graph& graph, std::string_view name, const Arguments& arguments);

/// `Tensor::derive_layout_from`, for every tensor in each.
void derive_layout(const Argument& result, const Argument& operands, bool is_modelled);

std::vector<std::string_view> supported_operators();

}  // namespace supple::aten

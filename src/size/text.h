#pragma once

#include <functional>

#include "base/scanner.h"
#include "size/size.h"

namespace supple {

/// Reads what `to_string` wrote. `lookup` gives the variable with a name, or fails.
Size parse_size(Scanner& scanner, const std::function<Size(std::string_view)>& lookup);

/// The operation that the text form writes as a call of `name`.
std::optional<SizeOp> size_op_named(std::string_view name);
int arity(SizeOp op);

/// Makes any text fit to be a symbol's name.
std::string to_symbol_name(std::string_view text);

}  // namespace supple

#pragma once

#include "size/size.h"

namespace supple {

/// One rewrite of `op(operands)`. It returns nothing where it does not apply.
struct Rule {
  SizeOp op;
  std::string_view algebra;
  std::optional<Size> (*apply)(std::span<const Size> operands);
};

/// Every rule, in the order in which they are tried. A test fuzzes each against plain integers.
std::span<const Rule> rules();

}  // namespace supple

#pragma once

#include "ops/elementwise.h"

namespace supple::ops {

/// NumPy's `einsum`, as matrix products. Each two entries of `path` name the operands to multiply
/// next, whose product joins the end of the list. Without one, it goes from left to right.
Value einsum(std::string_view equation, const Values& operands,
             const std::vector<int64_t>& path = {});

}  // namespace supple::ops

#pragma once

#include "base/bytes.h"
#include "module_generated.h"

namespace supple::runtime {

/// Throws Error unless every register, blob, input and so on that the plan names exists. The
/// interpreter relies on this. The code itself cannot be checked, and is trusted.
void validate(const format::VariantT& plan, const std::vector<Bytes>& blobs);

}  // namespace supple::runtime

#pragma once

#include "codegen/program.h"

namespace supple::cuda {

/// The code is PTX text, which the driver compiles for the GPU at hand.
codegen::Program generate(const std::vector<const Kernel*>& kernels, const Target& target);

}  // namespace supple::cuda

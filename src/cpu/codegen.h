#pragma once

#include "codegen/program.h"

namespace supple::cpu {

codegen::Program generate(const std::vector<const Kernel*>& kernels, const Target& target);

}  // namespace supple::cpu

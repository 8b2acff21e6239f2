#pragma once

#include "codegen/program.h"

namespace supple::cpu {

codegen::Program generate(const std::vector<Step>& steps, const Target& target);

}  // namespace supple::cpu

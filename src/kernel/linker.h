#pragma once

#include <string>

#include "kernel/unit.h"

namespace supple::kernel {

/// Joins the sections of one ELF object that LLVM wrote, and resolves the references among them.
/// Loading a module then needs no relocation.
Code link(std::string_view object, const std::vector<std::string>& entries);

}  // namespace supple::kernel

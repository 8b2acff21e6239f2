#pragma once

#include <filesystem>

#include "runtime/tensor.h"

namespace supple::cli {

/// Reads any byte order and either memory order. Throws InputError.
runtime::Tensor read_npy(const std::filesystem::path& path);
void write_npy(const std::filesystem::path& path, const runtime::Tensor& tensor);

}  // namespace supple::cli

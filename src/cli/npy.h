#pragma once

#include <filesystem>

#include "runtime/tensor.h"

namespace supple::cli {

/// Reads any byte order and either memory order. Throws Error.
runtime::Tensor parse_npy(const Bytes& file);
void write_npy(const std::filesystem::path& path, const runtime::Tensor& tensor);

}  // namespace supple::cli

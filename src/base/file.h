#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "base/bytes.h"

namespace supple {

/// Throws Error, with the path and the system's reason.
Bytes read_file(const std::filesystem::path& path);

/// Writes `parts` end to end. A failure or a kill leaves any old file whole.
void write_file_atomically(const std::filesystem::path& path,
                           const std::vector<std::span<const std::byte>>& parts);

}  // namespace supple

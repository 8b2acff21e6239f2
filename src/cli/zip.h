#pragma once

#include <string>
#include <vector>

#include "base/bytes.h"

namespace supple::cli {

/// The name and the content of each file in a zip archive, stored or deflated. Throws Error.
std::vector<std::pair<std::string, Bytes>> unzip(const Bytes& archive);

}  // namespace supple::cli

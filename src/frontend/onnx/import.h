#pragma once

#include <filesystem>

#include "graph/graph.h"

namespace supple::onnx {

struct ImportOptions {
  /// The file that the bytes came from, for messages and for finding external data.
  std::optional<std::filesystem::path> path{};
  /// Assume that input dimensions with one name have one size. Files sometimes break this.
  bool trust_dimension_names = true;
};

/// Throws CompileError, which lists every unsupported operator at once.
std::unique_ptr<Graph> import_model(const Bytes& bytes, const ImportOptions& options);

std::vector<std::string_view> supported_operators();

}  // namespace supple::onnx

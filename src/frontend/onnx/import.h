#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>

#include "base/error.h"
#include "frontend/onnx/model.h"
#include "graph/observer.h"

namespace supple::onnx {

/// The model's structure depends on something that only a call can tell, such as the axes of a
/// reduction that are an input.
class NeedsExample : public CompileError {
 public:
  using CompileError::CompileError;
};

/// One call. What is read from it becomes an assumption.
struct Example {
  /// By the inputs' names: the shape of a tensor, or of each tensor in a sequence. An input that is
  /// optional, or has an initializer, may be left out.
  std::map<std::string, std::vector<std::vector<int64_t>>> shapes;
  Observer::Runner run;
};

struct ImportOptions {
  /// The file that the bytes came from, for messages and for finding external data.
  std::optional<std::filesystem::path> path{};
  /// Assume that input dimensions with one name have one size, unless the example belies it.
  bool trust_dimension_names = true;
  std::optional<Example> example{};
};

/// How one output of the model lies among the outputs of the graph.
struct OutputForm {
  enum class Kind : uint8_t {
    Tensor,
    Absent,  // an optional with no value
    List,    // a sequence of `length` tensors
    Ragged,  // a sequence, as all its elements in a vector and a matrix of the shapes
  };
  Kind kind = Kind::Tensor;
  size_t length = 0;
};

/// A sequence among the inputs is one input for each of its tensors, named like "x.0".
struct Imported {
  std::unique_ptr<Graph> graph;
  std::vector<OutputForm> outputs;
};

/// Throws CompileError, which lists every unsupported operator at once.
Imported import_model(const Model& model, const ImportOptions& options);
Imported import_model(const Bytes& bytes, const ImportOptions& options);

/// Reads a file's content, and names the file in any error.
Model read_named_model(const Bytes& bytes, const std::optional<std::filesystem::path>& path);

std::vector<std::string_view> supported_operators();

}  // namespace supple::onnx

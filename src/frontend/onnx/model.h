#pragma once

#include <filesystem>
#include <map>
#include <variant>

#include "graph/graph.h"

/// The parts of an ONNX file that matter, read with no protobuf runtime.
namespace supple::onnx {

struct Tensor {
  std::string name;
  /// A TensorProto.DataType. If Supple lacks it there is no data, and only a use is refused.
  int64_t type = 0;
  Shape shape;
  std::shared_ptr<const Data> data;
};

struct Attribute {
  // A single number is a list of one.
  std::vector<int64_t> integers;
  std::vector<float> reals;
  std::string text;
  std::optional<Tensor> tensor;
};

struct Operator {
  std::string type, domain, name;
  /// An empty name is an optional value that was left out.
  std::vector<std::string> inputs, outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
};

/// Fixed, named, or neither.
using Dimension = std::variant<std::monostate, int64_t, std::string>;

struct Input {
  std::string name;
  /// A TensorProto.DataType, if the input is a tensor.
  std::optional<int64_t> type;
  std::optional<std::vector<Dimension>> shape;
};

struct Model {
  int64_t opset = 0;
  std::vector<Input> inputs;
  std::vector<Tensor> initializers;
  std::vector<Operator> operators;
  std::vector<std::string> outputs;
};

/// Weights point into `bytes`. External data is looked for in `folder`, if there is one.
Model read_model(const Bytes& bytes, const std::optional<std::filesystem::path>& folder);

/// From a TensorProto.DataType. Throws CompileError for a type that Supple lacks.
DType element_type(int64_t code);

Value constant_from(Graph& graph, const Tensor& tensor);

}  // namespace supple::onnx

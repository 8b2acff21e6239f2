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

/// Fixed, named, or neither.
using Dimension = std::variant<std::monostate, int64_t, std::string>;

struct Type {
  enum class Kind : uint8_t { Other, Tensor, Sequence };
  Kind kind = Kind::Other;
  bool is_optional = false;
  /// These are of the tensor, or of each tensor in the sequence.
  int64_t element = 0;  // a TensorProto.DataType
  std::optional<std::vector<Dimension>> shape{};
};

struct Declaration {
  std::string name;
  Type type{};
};

struct Body;

struct Attribute {
  // A single number is a list of one.
  std::vector<int64_t> integers;
  std::vector<float> reals;
  std::string text;
  std::vector<std::string> texts;
  std::optional<Tensor> tensor;
  std::shared_ptr<const Body> body;
  /// Inside a function, the name of the call's attribute that this one stands for.
  std::string reference;
};
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Operator {
  std::string type, domain, name, overload;
  /// For messages, in place of the name.
  std::string location;
  /// An empty name is an optional value that was left out.
  std::vector<std::string> inputs, outputs;
  Attributes attributes;
};

/// What ONNX calls a graph. The types of its outputs are often wrong, and are not used.
struct Body {
  std::vector<Declaration> inputs, outputs;
  std::vector<Tensor> initializers;
  std::vector<Operator> operators;
};

/// By domain. The default one has no name.
using Opsets = std::map<std::string, int64_t, std::less<>>;
inline constexpr int64_t kNewestOpset = 29;
/// Of subgraphs and calls of functions.
inline constexpr int kMaxNesting = 64;

struct Function {
  Body body;
  Attributes defaults;
  Opsets opsets;
};

struct Model {
  Opsets opsets;
  Body body;
  /// By "domain.Name" and overload.
  std::map<std::pair<std::string, std::string>, Function> functions;
  /// Such as its producer, and the entries that its author has added.
  std::map<std::string, std::string> details, properties;
};

/// Weights point into `bytes`. External data is looked for in `folder`, if there is one.
Model read_model(const Bytes& bytes, const std::optional<std::filesystem::path>& folder);

/// Reads a file that holds one TensorProto.
Tensor read_tensor(const Bytes& bytes, const std::optional<std::filesystem::path>& folder);

/// From a TensorProto.DataType. Throws CompileError for a type that Supple lacks.
DType element_type(int64_t code);

Value constant_from(Graph& graph, const Tensor& tensor);

}  // namespace supple::onnx

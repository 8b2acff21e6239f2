#pragma once

#include "frontend/onnx/model.h"
#include "ops/elementwise.h"

namespace supple::onnx {

/// One operator's inputs and attributes, as a table entry sees them.
class Call {
 public:
  Call(Graph& graph, const Operator& node, Values inputs, int64_t opset)
      : graph(graph), node(node), inputs(std::move(inputs)), opset(opset) {}

  Value operator[](size_t position) const;
  /// No value if the input was left out.
  Value optional(size_t position) const {
    return position < inputs.size() ? inputs[position] : Value();
  }
  /// All the inputs, none of which may be left out.
  Values all() const;

  bool has(std::string_view attribute) const { return node.attributes.contains(attribute); }
  const Attribute& attribute(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = std::nullopt) const;
  double real(std::string_view name, double otherwise) const;
  /// A text attribute that must be one of `choices`, of which the first is the default.
  std::string_view choice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const;
  Sizes integers(std::string_view name, Sizes otherwise) const;
  /// The attribute `axis`, within the rank of the first input.
  int axis(std::optional<int64_t> otherwise) const {
    return normalize_axis(integer("axis", otherwise), (*this)[0].rank());
  }

  /// An integer input as sizes. Shape computations vanish here; other data is read at run time.
  Sizes sizes(size_t position) const;
  /// The same for an input with one element.
  Size size(size_t position) const;
  /// For a list that older opsets gave as an attribute, and newer ones give as an input.
  std::optional<Sizes> sizes(size_t position, std::string_view old_attribute) const;
  /// These need the numbers themselves. One that varies is assumed to stay as in the first call.
  std::optional<std::vector<int64_t>> fixed(size_t position, std::string_view old_attribute) const;
  int64_t pin(Size size) const { return graph.pin(size); }

  Graph& graph;
  const Operator& node;
  const Values inputs;
  const int64_t opset;

 private:
  enum class Holding : uint8_t { Integers, Reals, Text };
  const Attribute& attribute(std::string_view name, Holding holding) const;
};

/// What an operator gives: one value, or several.
struct Results : Values {
  Results(Value value) : Values{value} {}                // NOLINT(google-explicit-constructor)
  Results(Values values) : Values(std::move(values)) {}  // NOLINT(google-explicit-constructor)
};

using Table = std::map<std::string_view, std::function<Results(const Call&)>>;

// Each is defined in the file of its name.
Table elementwise_operators();
Table shape_operators();
Table network_operators();
Table indexing_operators();
Table image_operators();
Table random_operators();
Table recurrent_operators();
Table signal_operators();
Table training_operators();
Table normalization_operators();
Table pooling_operators();
Table quantization_operators();
Table attention_operators();
Table microsoft_operators();
Table block_format_operators();

/// All of them. A key is "Type", or "domain.Type".
const Table& tensor_operators();

/// Whether its meaning was the same in all of the opsets 1 to 7.
bool is_as_in_first_opset(const Operator& node);

}  // namespace supple::onnx

#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "frontend/onnx/call.h"
#include "frontend/onnx/sequences.h"

namespace supple::onnx {

/// What all the scopes of one import share.
struct Context {
  const Model& model;
  bool has_example = false;
  /// Functions and unrolled loops can multiply a small file's operators without end.
  int64_t operators_left = 4'000'000;
};

/// The names of one ONNX graph, subgraph or function call, and the translation of its operators.
class Scope {
 public:
  /// A subgraph also sees the names of `outer`.
  Scope(Context& context, Graph& graph, const Body& body, Scope* outer = nullptr);

  void define(const std::string& name, Object object);
  /// Translates the operators, each after those that it reads.
  Objects run();
  /// Translates a subgraph into `into`, which is this scope's graph or a region of it.
  Objects run_subgraph(Graph& into, const Body& body, const Objects& inputs);

  Context& context;
  Graph& graph;

 private:
  Object find(const std::string& name);
  std::vector<const Operator*> operators_in_order() const;
  void translate(const Operator& written);
  Objects call_function(const Function& function, const Operator& node, const Objects& inputs);

  const Body& body_;
  Scope* outer_;
  int depth_ = 0;
  const Opsets* opsets_;
  /// In a function, the attributes of its call.
  const Attributes* arguments_ = nullptr;
  std::unordered_map<std::string, const Tensor*> initializers_;
  std::unordered_map<std::string, Object> objects_;
};

/// A call of an operator that takes or gives more than tensors. `call` has the tensors alone.
struct ObjectCall {
  Scope& scope;
  const Call& call;
  const Objects& inputs;

  const Object& operator[](size_t position) const;
  const Body& body(std::string_view attribute) const;
};
using ObjectTable = std::map<std::string_view, std::function<Objects(const ObjectCall&)>>;

ObjectTable control_flow_operators();
ObjectTable sequence_operators();
ObjectTable attention_operators_with_graphs();
const ObjectTable& object_operators();

/// Like "node 'name'".
std::string place_of(const Operator& node);
/// "Type", or "domain.Type".
std::string full_name(const Operator& node);
const Function* find_function(const Model& model, const Operator& node);

/// Attributes what `action` builds, and what it refuses, to this place in the model.
void at(Graph& graph, const std::string& place, const std::function<void()>& action);

}  // namespace supple::onnx

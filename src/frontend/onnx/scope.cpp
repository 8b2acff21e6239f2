#include "frontend/onnx/scope.h"

#include <unordered_set>

#include "frontend/onnx/import.h"

namespace supple::onnx {
namespace {

/// With those that its subgraphs take from outside.
std::vector<std::string_view> names_read_by(const Operator& node) {
  std::vector<std::string_view> names(node.inputs.begin(), node.inputs.end());
  for (const auto& [key, attribute] : node.attributes) {
    if (!attribute.body) continue;
    const Body& body = *attribute.body;
    std::unordered_set<std::string_view> own;
    std::vector<std::string_view> read;
    read.reserve(body.outputs.size());
    for (const Declaration& input : body.inputs) own.insert(input.name);
    for (const Declaration& output : body.outputs) read.push_back(output.name);
    for (const Tensor& tensor : body.initializers) own.insert(tensor.name);
    for (const Operator& inner : body.operators) {
      own.insert(inner.outputs.begin(), inner.outputs.end());
      std::ranges::copy(names_read_by(inner), std::back_inserter(read));
    }
    std::ranges::copy_if(read, std::back_inserter(names),
                         [&](std::string_view name) { return !own.contains(name); });
  }
  return names;
}

/// Inside a function, an attribute may stand for one of the call's.
Operator with_arguments(Operator node, const Attributes& arguments) {
  Attributes resolved;
  for (auto& [name, attribute] : node.attributes) {
    const auto given = arguments.find(attribute.reference);
    if (attribute.reference.empty())
      resolved[name] = std::move(attribute);
    else if (given != arguments.end())
      resolved[name] = given->second;
  }
  node.attributes = std::move(resolved);
  return node;
}

}  // namespace

std::string place_of(const Operator& node) {
  if (!node.location.empty()) return node.location;
  if (!node.name.empty() || node.outputs.empty()) return fmt::format("node '{}'", node.name);
  return fmt::format("the node that gives '{}'", node.outputs[0]);
}

std::string full_name(const Operator& node) {
  return node.domain.empty() ? node.type : node.domain + "." + node.type;
}

const Function* find_function(const Model& model, const Operator& node) {
  const auto found = model.functions.find({full_name(node), node.overload});
  return found == model.functions.end() ? nullptr : &found->second;
}

void at(Graph& graph, const std::string& place, const std::function<void()>& action) {
  graph.set_location(place);
  try {
    action();
  } catch (const NeedsExample& error) {
    throw NeedsExample("{}: {}", place, error.what());
  } catch (const CompileError& error) {
    throw CompileError("{}: {}", place, error.what());
  }
}

const ObjectTable& object_operators() {
  static const ObjectTable all = [] {
    ObjectTable merged = control_flow_operators();
    merged.merge(sequence_operators());
    merged.merge(attention_operators_with_graphs());
    return merged;
  }();
  return all;
}

const Object& ObjectCall::operator[](size_t position) const {
  static const Object absent;
  return position < inputs.size() ? inputs[position] : absent;
}

const Body& ObjectCall::body(std::string_view attribute) const {
  const auto& found = call.attribute(attribute).body;
  if (!found) throw CompileError("the attribute {} must hold a graph", attribute);
  return *found;
}

Scope::Scope(Context& context, Graph& graph, const Body& body, Scope* outer)
    : context(context), graph(graph), body_(body), outer_(outer), opsets_(&context.model.opsets) {
  for (const Tensor& tensor : body.initializers) initializers_[tensor.name] = &tensor;
  if (outer == nullptr) return;
  depth_ = outer->depth_ + 1;
  opsets_ = outer->opsets_;
  arguments_ = outer->arguments_;
  if (depth_ > kMaxNesting)
    throw CompileError("graphs and functions are nested more than {} deep", kMaxNesting);
}

void Scope::define(const std::string& name, Object object) {
  if (!objects_.emplace(name, std::move(object)).second)
    throw CompileError("the value '{}' is defined twice", name);
}

Object Scope::find(const std::string& name) {
  if (name.empty()) return {};
  if (const auto found = objects_.find(name); found != objects_.end()) return found->second;
  if (const auto found = initializers_.find(name); found != initializers_.end())
    return objects_[name] = constant_from(graph, *found->second);
  if (outer_ == nullptr) throw CompileError("nothing gives the value '{}'", name);
  const Object outside = outer_->find(name);
  Values parts = parts_of(outside);
  for (Value& part : parts) part = graph.import(part);
  auto next = parts.cbegin();
  return objects_[name] = with_parts(outside, next);
}

std::vector<const Operator*> Scope::operators_in_order() const {
  std::unordered_map<std::string_view, const Operator*> giver;
  for (const Operator& node : body_.operators) {
    for (const std::string& name : node.outputs) {
      if (!name.empty() && (initializers_.contains(name) || !giver.emplace(name, &node).second))
        throw CompileError("{} at {}: the value '{}' is defined twice", node.type, place_of(node),
                           name);
    }
  }
  // A search in depth, on a stack of our own since chains may be long.
  struct Visit {
    const Operator* node;
    std::vector<std::string_view> unread;
  };
  std::unordered_map<const Operator*, bool> is_done;
  std::vector<const Operator*> order;
  std::vector<Visit> path;
  const auto enter = [&](const Operator& node) {
    if (is_done.emplace(&node, false).second) path.push_back({&node, names_read_by(node)});
  };
  for (const Operator& start : body_.operators) {
    for (enter(start); !path.empty();) {
      Visit& visit = path.back();
      if (visit.unread.empty()) {
        is_done[order.emplace_back(visit.node)] = true;
        path.pop_back();
        continue;
      }
      const auto found = giver.find(visit.unread.back());
      visit.unread.pop_back();
      if (found == giver.end()) continue;
      if (const auto seen = is_done.find(found->second); seen != is_done.end() && !seen->second)
        throw CompileError("the graph has a cycle: the value '{}' depends on itself", found->first);
      enter(*found->second);
    }
  }
  return order;
}

Objects Scope::run() {
  for (const Operator* node : operators_in_order())
    at(graph, fmt::format("{} at {}", node->type, place_of(*node)), [&] { translate(*node); });
  Objects outputs;
  for (const Declaration& output : body_.outputs) outputs.push_back(find(output.name));
  return outputs;
}

Objects Scope::run_subgraph(Graph& into, const Body& body, const Objects& inputs) {
  if (inputs.size() != body.inputs.size())
    throw CompileError("its graph takes {} inputs, but is given {}", body.inputs.size(),
                       inputs.size());
  const std::string place = graph.location();
  Scope inner(context, into, body, this);
  for (size_t i = 0; i < inputs.size(); ++i) inner.define(body.inputs[i].name, inputs[i]);
  Objects outputs = inner.run();
  into.set_location(place);
  return outputs;
}

Objects Scope::call_function(const Function& function, const Operator& node,
                             const Objects& inputs) {
  Attributes arguments = node.attributes;
  arguments.insert(function.defaults.begin(), function.defaults.end());
  Scope inner(context, graph, function.body, this);
  inner.outer_ = nullptr;
  inner.opsets_ = &function.opsets;
  inner.arguments_ = &arguments;
  for (size_t i = 0; i < function.body.inputs.size(); ++i)
    inner.define(function.body.inputs[i].name, i < inputs.size() ? inputs[i] : Object());
  return inner.run();
}

void Scope::translate(const Operator& written) {
  if (--context.operators_left < 0) throw CompileError("the model expands to too many operators");
  const Operator resolved =
      arguments_ != nullptr ? with_arguments(written, *arguments_) : Operator();
  const Operator& node = arguments_ != nullptr ? resolved : written;
  Objects inputs, results;
  Values tensors;
  bool has_sequence = false;
  for (const std::string& name : node.inputs) {
    const auto* tensor = std::get_if<Value>(&inputs.emplace_back(find(name)));
    tensors.push_back(tensor != nullptr ? *tensor : Value());
    has_sequence |= tensor == nullptr && inputs.back().index() != 0;
  }
  const auto opset = opsets_->find(node.domain);
  const Call call(graph, node, tensors, opset != opsets_->end() ? opset->second : kNewestOpset);
  const std::string name = full_name(node);
  if (const Function* function = find_function(context.model, node)) {
    results = call_function(*function, node, inputs);
  } else if (const auto found = object_operators().find(name); found != object_operators().end()) {
    results = found->second({*this, call, inputs});
  } else {
    if (has_sequence) throw CompileError("it takes tensors, but is given a sequence");
    std::ranges::copy(tensor_operators().at(name)(call), std::back_inserter(results));
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= results.size() || results[i] == Object(Value()))
      throw CompileError("its output {} ('{}') is not supported", i, node.outputs[i]);
    define(node.outputs[i], results[i]);
  }
}

}  // namespace supple::onnx

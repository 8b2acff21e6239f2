#include "frontend/onnx/import.h"

#include "frontend/onnx/call.h"

namespace supple::onnx {
namespace {

constexpr int64_t kOldestOpset = 7;

const Table& table() {
  static const Table all = [] {
    Table merged = elementwise_operators();
    merged.merge(shape_operators());
    merged.merge(network_operators());
    return merged;
  }();
  return all;
}

std::string place_of(const Operator& node) {
  if (!node.name.empty() || node.outputs.empty()) return fmt::format("node '{}'", node.name);
  return fmt::format("the node that gives '{}'", node.outputs[0]);
}

void refuse_unsupported(const Model& model) {
  std::map<std::string, std::vector<const Operator*>> missing;
  for (const Operator& node : model.operators) {
    if (node.domain.empty() && table().contains(node.type)) continue;
    missing[node.domain.empty() ? node.type : node.domain + "." + node.type].push_back(&node);
  }
  if (missing.empty()) return;
  std::string list;
  for (const auto& [name, nodes] : missing) {
    list += fmt::format("\n  {} at {}{}", name, place_of(*nodes[0]),
                        nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "");
  }
  throw CompileError("these operators are not supported:{}", list);
}

class Importer {
 public:
  Importer(const Model& model, const ImportOptions& options) : model_(model), options_(options) {}

  std::unique_ptr<Graph> run() {
    for (const Tensor& tensor : model_.initializers) initializers_[tensor.name] = &tensor;
    for (const Input& input : model_.inputs) {
      if (!initializers_.contains(input.name))
        at(fmt::format("input '{}'", input.name), [&] { declare(input); });
    }
    for (const Operator& node : model_.operators)
      at(fmt::format("{} at {}", node.type, place_of(node)), [&] { translate(node); });
    if (model_.outputs.empty()) throw CompileError("the graph has no outputs");
    for (const std::string& name : model_.outputs) graph_->outputs.push_back({value(name), name});
    return std::move(graph_);
  }

 private:
  /// Attributes what `action` builds, and what it refuses, to this place in the model.
  template <class Action>
  void at(const std::string& place, Action action) {
    graph_->set_location(place);
    try {
      action();
    } catch (const CompileError& error) {
      throw CompileError("{}: {}", place, error.what());
    }
  }

  void define(const std::string& name, Value value) {
    if (initializers_.contains(name) || !values_.emplace(name, value).second)
      throw CompileError("the value '{}' is defined twice", name);
  }

  void declare(const Input& input) {
    if (!input.type) throw CompileError("only tensors are supported");
    const DType dtype = element_type(*input.type);
    if (!input.shape) throw CompileError("its rank is not given");
    Sizes sizes;
    for (const Dimension& dimension : *input.shape) {
      const auto* name = std::get_if<std::string>(&dimension);
      const auto* fixed = std::get_if<int64_t>(&dimension);
      sizes.push_back(
          fixed != nullptr
              ? *fixed
              : graph_->new_symbol(
                    name != nullptr ? *name : fmt::format("{}_{}", input.name, sizes.size())));
      if (name == nullptr || !options_.trust_dimension_names) continue;
      const Size first = named_sizes_.emplace(*name, sizes.back()).first->second;
      graph_->assume(eq(sizes.back(), first), "the dimensions named '", *name, "' have the sizes ",
                     first, " and ", sizes.back());
    }
    define(input.name, build::input(*graph_, input.name, dtype, sizes));
  }

  Value value(const std::string& name) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    const auto found = initializers_.find(name);
    if (found == initializers_.end())
      throw CompileError("nothing before this point gives the value '{}'", name);
    return values_[name] = constant_from(*graph_, *found->second);
  }

  void translate(const Operator& node) {
    Values inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs)
      inputs.push_back(name.empty() ? Value() : value(name));
    const Results results = table().at(node.type)(Call(*graph_, node, inputs, model_.opset));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (i >= results.size())
        throw CompileError("its output {} ('{}') is not supported", i, node.outputs[i]);
      define(node.outputs[i], results[i]);
    }
  }

  const Model& model_;
  const ImportOptions& options_;
  std::unique_ptr<Graph> graph_ = std::make_unique<Graph>();
  std::unordered_map<std::string, const Tensor*> initializers_;
  std::unordered_map<std::string, Value> values_;
  std::unordered_map<std::string, Size> named_sizes_;
};

}  // namespace

std::unique_ptr<Graph> import_model(const Bytes& bytes, const ImportOptions& options) {
  try {
    const Model model =
        read_model(bytes, options.path ? std::optional(options.path->parent_path()) : std::nullopt);
    if (model.opset < kOldestOpset)
      throw CompileError("it has opset {}, and the oldest supported is {}", model.opset,
                         kOldestOpset);
    refuse_unsupported(model);
    return Importer(model, options).run();
  } catch (const CompileError& error) {
    throw CompileError("cannot compile {}: {}",
                       options.path ? options.path->string() : "the ONNX model", error.what());
  }
}

std::vector<std::string_view> supported_operators() {
  std::vector<std::string_view> names;
  for (const auto& entry : table()) names.push_back(entry.first);
  return names;
}

}  // namespace supple::onnx

#include "frontend/onnx/import.h"

#include <set>

#include "frontend/onnx/scope.h"

namespace supple::onnx {
namespace {

constexpr int64_t kOldestOpset = 7;

using Missing = std::map<std::string, std::vector<const Operator*>>;

void find_unsupported(const Model& model, const Body& body, std::set<const Function*>& seen,
                      Missing& missing, int depth = 0) {
  for (const Operator& node : body.operators) {
    const std::string name = full_name(node);
    const Function* function = find_function(model, node);
    if (function == nullptr && !tensor_operators().contains(name) &&
        !object_operators().contains(name))
      missing[name].push_back(&node);
    if (depth > kMaxNesting) continue;
    if (function != nullptr && seen.insert(function).second)
      find_unsupported(model, function->body, seen, missing, depth + 1);
    for (const auto& [key, attribute] : node.attributes) {
      if (attribute.body) find_unsupported(model, *attribute.body, seen, missing, depth + 1);
    }
  }
}

void refuse_unsupported(const Model& model) {
  Missing missing;
  std::set<const Function*> seen;
  find_unsupported(model, model.body, seen, missing);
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
  Importer(const Model& model, const ImportOptions& options)
      : model_(model),
        example_(options.example),
        trusts_names_(options.trust_dimension_names && !belies_names()) {}

  Imported run() {
    const Observer observer(
        graph_, {}, example_ ? example_->run : [](const Graph&) -> std::vector<int64_t> {
          throw NeedsExample(
              "its structure depends on the values of inputs, so it needs an example");
        });
    Context context{model_, example_.has_value()};
    Scope scope(context, graph_, model_.body);
    std::set<std::string_view> initialized;
    for (const Tensor& tensor : model_.body.initializers) initialized.insert(tensor.name);
    for (const Declaration& input : model_.body.inputs) {
      if (initialized.contains(input.name) && given(input) == nullptr) continue;
      at(graph_, fmt::format("input '{}'", input.name),
         [&] { scope.define(input.name, declare(input)); });
    }
    const Objects outputs = scope.run();
    if (outputs.empty()) throw CompileError("the graph has no outputs");
    for (size_t i = 0; i < outputs.size(); ++i) add_output(model_.body.outputs[i].name, outputs[i]);
    return std::move(result_);
  }

 private:
  using Shapes = std::vector<std::vector<int64_t>>;

  const Shapes* given(const Declaration& input) const {
    if (!example_) return nullptr;
    const auto found = example_->shapes.find(input.name);
    return found == example_->shapes.end() ? nullptr : &found->second;
  }

  bool belies_names() const {
    std::map<std::string, int64_t> sizes;
    for (const Declaration& input : model_.body.inputs) {
      const Shapes* shapes = given(input);
      if (shapes == nullptr || input.type.kind != Type::Kind::Tensor || shapes->empty()) continue;
      const std::vector<int64_t>& shape = shapes->front();
      const std::vector<Dimension> declared = input.type.shape.value_or(std::vector<Dimension>());
      for (size_t axis = 0; axis < std::min(shape.size(), declared.size()); ++axis) {
        const auto* name = std::get_if<std::string>(&declared[axis]);
        if (name != nullptr && sizes.emplace(*name, shape[axis]).first->second != shape[axis])
          return true;
      }
    }
    return false;
  }

  Object declare(const Declaration& input) {
    const Type& type = input.type;
    if (type.kind == Type::Kind::Other)
      throw CompileError("only tensors, and sequences and optionals of them, are supported");
    const DType dtype = element_type(type.element);
    const bool is_tensor = type.kind == Type::Kind::Tensor;
    if (is_tensor && type.shape && !type.is_optional)
      return declare_tensor(input.name, dtype, *type.shape);
    if (!example_) {
      throw NeedsExample("{}, so it needs an example", type.is_optional ? "it is optional"
                                                       : is_tensor      ? "its rank is not given"
                                                                        : "it is a sequence");
    }
    const Shapes* shapes = given(input);
    if (shapes == nullptr && type.is_optional) return {};
    if (shapes == nullptr || (is_tensor && shapes->size() != 1))
      throw CompileError("the example lacks it");
    if (is_tensor)
      return declare_tensor(input.name, dtype,
                            type.shape.value_or(std::vector<Dimension>(shapes->front().size())));
    // The tensors of a sequence differ, so the sizes that it declares say little.
    Values tensors;
    for (const std::vector<int64_t>& shape : *shapes)
      tensors.push_back(declare_tensor(fmt::format("{}.{}", input.name, tensors.size()), dtype,
                                       std::vector<Dimension>(shape.size())));
    return tensors;
  }

  Value declare_tensor(const std::string& input, DType dtype, const std::vector<Dimension>& shape) {
    Sizes sizes;
    for (const Dimension& dimension : shape) {
      const auto* name = std::get_if<std::string>(&dimension);
      const auto* fixed = std::get_if<int64_t>(&dimension);
      sizes.push_back(fixed != nullptr
                          ? *fixed
                          : graph_.new_symbol(name != nullptr
                                                  ? *name
                                                  : fmt::format("{}_{}", input, sizes.size())));
      if (name == nullptr || !trusts_names_) continue;
      const Size first = named_sizes_.emplace(*name, sizes.back()).first->second;
      graph_.assume(eq(sizes.back(), first), "the dimensions named '", *name, "' have the sizes ",
                    first, " and ", sizes.back());
    }
    return build::input(graph_, input, dtype, sizes);
  }

  void add_output(const std::string& name, const Object& output) {
    using enum OutputForm::Kind;
    constexpr std::array kKinds = {Absent, Tensor, List, Ragged};
    const Values parts = parts_of(output);
    const OutputForm& form =
        result_.outputs.emplace_back(OutputForm{kKinds[output.index()], parts.size()});
    for (size_t i = 0; i < parts.size(); ++i)
      graph_.outputs.push_back(
          {parts[i], form.kind == Tensor ? name : fmt::format("{}.{}", name, i)});
  }

  const Model& model_;
  const std::optional<Example>& example_;
  bool trusts_names_;
  Imported result_{std::make_unique<Graph>(), {}};
  Graph& graph_ = *result_.graph;
  std::unordered_map<std::string, Size> named_sizes_;
};

template <class Action>
auto naming(const std::optional<std::filesystem::path>& path, Action action) {
  const std::string name = path ? path->string() : "the ONNX model";
  try {
    return action();
  } catch (const NeedsExample& error) {
    throw NeedsExample("cannot compile {}: {}", name, error.what());
  } catch (const CompileError& error) {
    throw CompileError("cannot compile {}: {}", name, error.what());
  }
}

}  // namespace

Model read_named_model(const Bytes& bytes, const std::optional<std::filesystem::path>& path) {
  return naming(path, [&] {
    return read_model(bytes, path ? std::optional(path->parent_path()) : std::nullopt);
  });
}

Imported import_model(const Model& model, const ImportOptions& options) {
  return naming(options.path, [&] {
    if (const auto found = model.opsets.find("");
        found != model.opsets.end() && found->second < kOldestOpset &&
        !std::ranges::all_of(model.body.operators, is_as_in_first_opset))
      throw CompileError("it has opset {}, and the oldest supported is {}", found->second,
                         kOldestOpset);
    refuse_unsupported(model);
    return Importer(model, options).run();
  });
}

Imported import_model(const Bytes& bytes, const ImportOptions& options) {
  return import_model(read_named_model(bytes, options.path), options);
}

std::vector<std::string_view> supported_operators() {
  std::set<std::string_view> names;
  for (const auto& entry : tensor_operators()) names.insert(entry.first);
  for (const auto& entry : object_operators()) names.insert(entry.first);
  return {names.begin(), names.end()};
}

}  // namespace supple::onnx

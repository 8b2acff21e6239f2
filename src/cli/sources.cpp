#include "cli/sources.h"

#include <cstring>

#include "base/file.h"
#include "driver/driver.h"
#include "frontend/model_file.h"
#include "passes/demote.h"

namespace supple::cli {
namespace {

/// Names the tensors, and gives their shapes by the model's inputs. Those of a sequence x are
/// given as x.0, x.1 and so on.
auto bind_to_model(std::vector<Input>& inputs, const onnx::Body& body) {
  std::vector<std::string> required, optional;
  std::map<std::string, std::vector<std::string>> parts;
  for (const auto& [name, type] : body.inputs) {
    std::vector<std::string>& own = parts[name];
    const auto next_item = [&, &whole = name] { return fmt::format("{}.{}", whole, own.size()); };
    if (type.kind != onnx::Type::Kind::Sequence) own.push_back(name);
    while (type.kind == onnx::Type::Kind::Sequence &&
           std::ranges::count(inputs, next_item(), &Input::name) > 0)
      own.push_back(next_item());
    const bool has_default =
        type.is_optional || std::ranges::count(body.initializers, name, &onnx::Tensor::name) > 0;
    std::ranges::copy(own, std::back_inserter(has_default ? optional : required));
  }
  inputs = name_inputs(std::move(inputs), required, optional);
  decltype(onnx::Example::shapes) shapes;
  for (const auto& [name, type] : body.inputs) {
    if (type.kind == onnx::Type::Kind::Sequence && !type.is_optional) shapes[name];
    for (const std::string& part : parts[name]) {
      const auto found = std::ranges::find(inputs, part, &Input::name);
      if (found != inputs.end()) shapes[name].push_back(found->tensor.shape);
    }
  }
  return shapes;
}

std::vector<int64_t> run_on_example(const Graph& graph, const std::vector<Input>& example) {
  std::vector<runtime::TensorView> views;
  for (const Value input : graph.inputs())
    views.push_back(std::ranges::find(example, input->name, &Input::name)->tensor.view());
  std::vector<int64_t> values;
  try {
    for (const runtime::Tensor& output : run_once(graph, views, {runtime::available_threads()}))
      std::memcpy(&values.emplace_back(), output.bytes.data(), sizeof(int64_t));
  } catch (const InputError& error) {
    throw CompileError("the example fails before this point: {}", error.what());
  }
  return values;
}

std::unique_ptr<Graph> import(const Request& request, const Bytes& bytes,
                              std::vector<Input>* example) {
  const ModelFile file(bytes, request.model, request.function);
  onnx::ImportOptions options{.trust_dimension_names = !request.ignore_dimension_names};
  if (example != nullptr) {
    options.example = {bind_to_model(*example, file.model().body), [&](const Graph& probe) {
                         return request.demote_integers
                                    ? run_on_example(*demote_inputs(probe), *example)
                                    : run_on_example(probe, *example);
                       }};
  }
  try {
    return file.import(options).graph;
  } catch (const onnx::NeedsExample& error) {
    throw CompileError("{}; give one call's inputs with --input", error.what());
  }
}

}  // namespace

std::unique_ptr<Graph> read_graph(const Request& request, Digests digests,
                                  std::vector<Input>* example) {
  const std::string& path = request.model;
  const Bytes bytes = read_file(path);
  const std::string extension = extension_of(path);
  if (extension == ".pt2")
    throw CompileError("{} needs PyTorch: compile it with supple.compile in Python", path);
  std::unique_ptr<Graph> graph = extension == ".ir" || bytes.text().starts_with(kReproducer)
                                     ? parse_graph(bytes.text(), path, digests)
                                     : import(request, bytes, example);
  if (request.demote_integers) {
    graph = demote_inputs(*graph);
    demote_outputs(*graph);
  }
  return graph;
}

}  // namespace supple::cli

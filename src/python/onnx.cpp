#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "base/file.h"
#include "frontend/model_file.h"
#include "python/bindings.h"
#include "python/exchange.h"

namespace nb = nanobind;

namespace supple::python {
namespace {

using Path = std::optional<std::filesystem::path>;
using Shapes = decltype(onnx::Example::shapes);

/// The graph borrows its weights from the file's bytes, or from Python's.
struct Translated {
  onnx::Imported imported;
  nb::bytes content;
};

ModelFile read(const Path& path, const nb::bytes& content) {
  Bytes bytes(nullptr, content.data(), content.size());
  try {
    if (path) bytes = read_file(*path);
  } catch (const Error& error) {
    throw CompileError(error.what());
  }
  return {bytes, path};
}

nb::list describe(const std::vector<onnx::Declaration>& declarations, const onnx::Body& body) {
  nb::list all;
  for (const auto& [name, type] : declarations) {
    nb::list shape;
    for (const onnx::Dimension& size : type.shape.value_or(std::vector<onnx::Dimension>())) {
      const auto* text = std::get_if<std::string>(&size);
      shape.append(text != nullptr ? to_str(*text) : nb::cast(size));
    }
    all.append(nb::make_tuple(
        to_str(name), type.element, shape, type.kind == onnx::Type::Kind::Sequence,
        type.is_optional, std::ranges::count(body.initializers, name, &onnx::Tensor::name) > 0));
  }
  return all;
}

nb::tuple describe_model(const Path& path, const nb::bytes& content) {
  const ModelFile file = read(path, content);
  const onnx::Model& model = file.model();
  nb::dict details, properties;
  for (const auto& [key, text] : model.details) details[to_str(key)] = to_str(text);
  for (const auto& [key, text] : model.properties) properties[to_str(key)] = to_str(text);
  return nb::make_tuple(describe(model.body.inputs, model.body), describe(model.body.outputs, {}),
                        details, properties);
}

std::optional<Translated> translate(const Path& path, const nb::bytes& content,
                                    const std::optional<Shapes>& shapes,
                                    const nb::object& example) {
  onnx::ImportOptions options{path};
  if (shapes) options.example = {*shapes, std::bind_front(run_on_example, example)};
  try {
    return Translated{read(path, content).import(options), content};
  } catch (const onnx::NeedsExample&) {
    return std::nullopt;
  }
}

}  // namespace

void bind_onnx(nb::module_& scope) {
  nb::class_<Graph>(scope, "Graph");  // NOLINT(bugprone-unused-raii)
  nb::class_<Translated>(scope, "Translated")
      .def_prop_ro("graph", [](const Translated& self) { return self.imported.graph.get(); })
      .def_prop_ro("outputs", [](const Translated& self) {
        constexpr std::array kNames = {"tensor", "absent", "list", "ragged"};
        nb::list forms;
        for (const onnx::OutputForm& form : self.imported.outputs)
          forms.append(nb::make_tuple(kNames[static_cast<size_t>(form.kind)], form.length));
        return forms;
      });
  scope.def("describe_onnx", describe_model, nb::arg("path").none(), nb::arg("content"));
  scope.def("translate_onnx", translate, nb::arg("path").none(), nb::arg("content"),
            nb::arg("shapes").none(), nb::arg("example").none());
}

}  // namespace supple::python

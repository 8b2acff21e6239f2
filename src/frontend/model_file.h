#pragma once

#include "frontend/mlir/syntax.h"
#include "frontend/onnx/import.h"

namespace supple {

/// In lower case, with its dot.
std::string extension_of(const std::filesystem::path& path);

/// An ONNX model, or MLIR text if the path ends in `.mlir`.
class ModelFile {
 public:
  /// `function` chooses among those of MLIR text. Errors name the file.
  ModelFile(const Bytes& bytes, std::optional<std::filesystem::path> path,
            std::string_view function = {});

  /// Of a function of ATen operators, it has only the inputs and the outputs.
  const onnx::Model& model() const { return model_; }
  /// The options' path is not used.
  onnx::Imported import(onnx::ImportOptions options) const;

 private:
  template <class Action>
  auto naming_the_file(Action action) const;

  std::optional<std::filesystem::path> path_;
  onnx::Model model_;
  std::unique_ptr<const mlir::Module> text_;
  const mlir::Operation* aten_function_ = nullptr;
};

}  // namespace supple

#include "frontend/model_file.h"

#include "base/scanner.h"
#include "frontend/mlir/onnx_dialect.h"
#include "frontend/mlir/torch_dialect.h"
#include "frontend/mlir/torch_syntax.h"

namespace supple {

std::string extension_of(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

template <class Action>
auto ModelFile::naming_the_file(Action action) const {
  try {
    return action();
  } catch (const SyntaxError&) {
    throw;
  } catch (const onnx::NeedsExample& error) {
    throw onnx::NeedsExample("cannot compile {}: {}", text_->source_name, error.what());
  } catch (const CompileError& error) {
    throw CompileError("cannot compile {}: {}", text_->source_name, error.what());
  }
}

ModelFile::ModelFile(const Bytes& bytes, std::optional<std::filesystem::path> path,
                     std::string_view function)
    : path_(std::move(path)) {
  if (!path_ || !extension_of(*path_).starts_with(".mlir")) {
    model_ = onnx::read_named_model(bytes, path_);
    return;
  }
  text_ = mlir::parse_module(bytes, path_->string());
  naming_the_file([&] {
    const mlir::Operation& entry = text_->entry(function);
    if (mlir::holds_onnx(*text_, entry)) {
      model_ = mlir::to_onnx(*text_, entry);
      return;
    }
    aten_function_ = &entry;
    model_.body.inputs = mlir::declare_arguments(*text_, entry.regions[0]);
    const size_t count = mlir::terminator(*text_, entry, entry.regions[0]).operands.size();
    for (size_t i = 0; i < count; ++i) model_.body.outputs.push_back({fmt::format("output{}", i)});
  });
  if (aten_function_ == nullptr) text_.reset();
}

onnx::Imported ModelFile::import(onnx::ImportOptions options) const {
  options.path = path_;
  if (aten_function_ == nullptr) return onnx::import_model(model_, options);
  return naming_the_file(
      [&] { return mlir::import_torch(*text_, *aten_function_, options.example); });
}

}  // namespace supple

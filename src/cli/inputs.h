#pragma once

#include <string>
#include <vector>

#include "runtime/tensor.h"

namespace supple::cli {

/// A tensor from the command line.
struct Input {
  runtime::Tensor tensor;
  std::string name{};
  /// The name came from an ONNX tensor, and counts only if an input has it.
  bool is_name_a_hint = false;
};

/// Reads each `--input`: a file or a literal, perhaps after `name=`. Throws InputError.
std::vector<Input> read_inputs(const std::vector<std::string>& arguments);

/// Gives every input one of the `required` or `optional` names. Those that have none take the
/// remaining required ones in order. Throws InputError unless each of those is given once.
std::vector<Input> name_inputs(std::vector<Input> inputs, const std::vector<std::string>& required,
                               const std::vector<std::string>& optional = {});

}  // namespace supple::cli

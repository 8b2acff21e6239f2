#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "module_generated.h"
#include "runtime/tensor.h"
#include "runtime/threads.h"

namespace supple::runtime {

/// The memory of one caller. It grows to the largest request, and is reused.
struct Workspace {
  std::vector<int64_t> registers, arguments;
  /// A stage is reserved before anything in it is live, so growing it moves nothing.
  std::vector<Bytes> stages;
  Bytes scratch;
};

struct RunOptions {
  int threads = 1;
  /// Where outputs go; by default each gets a block of its own.
  std::function<Bytes(size_t)> allocate{};
  /// If set, the time of each launch is added to its entry.
  std::vector<std::chrono::nanoseconds>* launch_times = nullptr;
};

/// Why a variant would not take a call. Nothing was changed.
struct Refusal {
  enum class Kind : uint8_t {
    Signature,   // the number, types or ranks of the arguments
    Assumption,  // another variant might take it
    Requirement,
  };
  Kind kind;
  std::string message;
};

/// One compilation of a model, ready to run from any number of threads.
class Variant {
 public:
  /// `blobs` are the module's. Throws Error if the plan refers to anything that does not exist.
  Variant(format::VariantT plan, std::vector<Bytes> blobs);

  const format::VariantT& plan() const { return plan_; }
  std::optional<Refusal> run(std::span<const TensorView> inputs, std::vector<Tensor>& outputs,
                             Workspace& workspace, const RunOptions& options) const;

 private:
  class Call;

  format::VariantT plan_;
  std::vector<Bytes> blobs_;
  Bytes code_;  // executable; empty if this processor cannot run it
};

}  // namespace supple::runtime

#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "module_generated.h"
#include "runtime/executor.h"

namespace supple::runtime {

/// What one caller needs. It grows to the largest request, and is reused.
struct Workspace {
  std::vector<int64_t> registers;
  std::unique_ptr<Executor> executor;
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
  bool is_random() const { return is_random_; }
  const Bytes& blob(size_t number) const { return blobs_[number]; }
  /// The code as its executor has made it ready to run, which happens at the first call.
  template <class Loaded, class Load>
  const Loaded& loaded(Load load) const {
    if (!is_loaded_.load(std::memory_order_acquire)) {
      const std::scoped_lock lock(loading_);
      if (!loaded_) loaded_ = std::make_shared<const Loaded>(load());
      is_loaded_.store(true, std::memory_order_release);
    }
    return *static_cast<const Loaded*>(loaded_.get());
  }

  std::optional<Refusal> run(std::span<const TensorView> inputs, std::vector<Tensor>& outputs,
                             Workspace& workspace, const RunOptions& options) const;

 private:
  class Call;

  format::VariantT plan_;
  std::vector<Bytes> blobs_;
  bool is_random_ = false;
  mutable std::mutex loading_;
  mutable std::atomic<bool> is_loaded_ = false;
  mutable std::shared_ptr<const void> loaded_;
};

}  // namespace supple::runtime

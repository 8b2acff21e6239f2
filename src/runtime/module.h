#pragma once

#include <atomic>
#include <filesystem>
#include <map>
#include <mutex>

#include "runtime/threads.h"
#include "runtime/variant.h"

namespace supple::runtime {

/// A compiled model: its variants, and the weights that they share. Any number of threads may
/// call it at once, also while a variant is being added.
class Module {
 public:
  static constexpr size_t kMaxVariants = 16;

  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  /// Throws Error if the file is missing, damaged, or not a module.
  static std::unique_ptr<Module> load(const std::filesystem::path& path);
  /// `state` stands in for the module's own.
  void save(const std::filesystem::path& path,
            const std::map<std::string, TensorView>& state = {}) const;

  /// The plan's blob numbers refer to `blobs`. Those that the module already has are dropped.
  void add_variant(format::VariantT plan, const std::vector<Bytes>& blobs);

  size_t variant_count() const { return variant_count_.load(std::memory_order_acquire); }
  const Variant& variant(size_t position) const { return *variants_.at(position); }

  /// Runs one variant. The outputs belong to the caller. A loaded module adds its own state to the
  /// inputs, and then runs one call at a time.
  std::optional<Refusal> try_run(size_t variant, std::span<const TensorView> inputs,
                                 std::vector<Tensor>& outputs, const RunOptions& options) const;
  /// Runs the first variant that takes the call. Throws InputError if none does.
  std::vector<Tensor> run(std::span<const TensorView> inputs, const RunOptions& options) const;

  /// The signature, checks, kernels and memory of each variant, for people.
  std::string explain() const;

 private:
  void publish(format::VariantT plan);
  std::optional<Refusal> run_in_workspace(const Variant& variant,
                                          std::span<const TensorView> inputs,
                                          std::vector<Tensor>& outputs,
                                          const RunOptions& options) const;

  mutable std::mutex growth_mutex_, state_mutex_;
  std::map<std::string, Tensor> state_;
  std::vector<Bytes> blobs_;
  std::map<Digest, int32_t> blob_numbers_;  // filled only once there is something to share
  std::array<std::unique_ptr<Variant>, kMaxVariants> variants_;
  std::atomic<size_t> variant_count_ = 0;
  mutable std::array<std::atomic<Workspace*>, kMaxThreads> idle_workspaces_{};
};

/// The error for a call that every variant refused, and that no new one can be compiled for.
std::string describe_refusals(const std::vector<Refusal>& refusals);

}  // namespace supple::runtime

#pragma once

#include <chrono>
#include <functional>

#include <optional>
#include <utility>
#include "module_generated.h"
#include "runtime/tensor.h"

namespace supple::runtime {

class Variant;

struct RunOptions {
  int threads = 1;
  /// What the call's random numbers follow from. `Module::run` asks the system if there is none.
  std::optional<uint64_t> seed{};
  /// Where outputs go, on the inputs' device. By default each gets a block of its own.
  std::function<Bytes(size_t)> allocate{};
  /// The CUDA stream to work on. A call on tensors in GPU memory returns once its work is queued.
  void* stream = nullptr;
  /// If set, the time of each launch is added to its entry.
  std::vector<std::chrono::nanoseconds>* launch_times = nullptr;
};

/// Carries out a plan's instructions on one kind of device, for one caller at a time. It owns that
/// caller's arena. Addresses are the device's.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual void begin(const Variant& variant, std::span<const TensorView> inputs,
                     const RunOptions& options) = 0;
  /// The input's elements, in row-major order.
  virtual const void* input(const TensorView& view) = 0;
  virtual const void* weight(size_t blob) = 0;
  /// A stage is reserved before anything in it is live, so growing it moves nothing.
  virtual void* reserve(size_t stage, size_t size) = 0;
  void* extend(size_t stage, size_t size) {
    if (stages_[stage].size() >= size) return stages_[stage].data();
    const Bytes old = std::exchange(stages_[stage], {});
    void* const larger = reserve(stage, size);
    if (old.size() > 0) copy(larger, old);
    return larger;
  }
  void exchange(size_t a, size_t b) { std::swap(stages_[a], stages_[b]); }
  virtual Bytes allocate(size_t size) = 0;
  virtual void launch(const format::LaunchT& launch, std::span<const int64_t> registers) = 0;
  virtual int64_t read(const void* address) = 0;
  /// Returns when all that was launched is done.
  virtual void wait() = 0;
  virtual void update(const TensorView& input, const Tensor& content) = 0;
  /// Makes an output the caller's.
  virtual void deliver(Tensor& output) = 0;
  /// Follows every `begin`, even one that threw.
  virtual void end() noexcept = 0;

 protected:
  /// The source may be freed once this returns.
  virtual void copy(void* to, const Bytes& from) = 0;
  template <class Allocate>
  static std::byte* grow(Bytes& block, size_t size, Allocate allocate) {
    if (block.size() < size) {
      block = {};
      // The slack saves growing again for a slightly larger call.
      block = allocate(size + (size / 4));
    }
    return block.data();
  }

  std::vector<Bytes> stages_;
};

std::unique_ptr<Executor> make_cpu_executor();
std::unique_ptr<Executor> make_cuda_executor();
/// Whether a CUDA driver and a device are there.
bool has_gpu();

}  // namespace supple::runtime

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "runtime/cuda/launch_queue.h"
#include "runtime/variant.h"

namespace supple::runtime {
namespace {

using cuda::driver;

/// A variant's kernels and weights, on one device.
struct Loaded {
  int device;
  std::shared_ptr<void> module;
  std::map<uint64_t, void*> functions{};
  Bytes weights{};
  std::map<size_t, size_t> weight_offsets{};
};

Loaded load(const Variant& variant, int device) {
  // The libraries' fastest kernels want this.
  constexpr size_t kWeightAlignment = 256;
  const format::VariantT& plan = variant.plan();
  const std::string code(variant.blob(plan.code).text());
  const cuda::ContextScope context(device);
  void* module = nullptr;
  driver().load_module(&module, code.c_str());
  Loaded loaded{device, cuda::own_in_context(module, driver().unload_module)};
  for (const auto& launch : plan.launches) {
    if (launch->routine != format::Routine::Kernel) continue;
    driver().get_function(&loaded.functions[launch->entry], loaded.module.get(),
                          fmt::format("kernel_{}", launch->entry).c_str());
  }
  size_t total = 0;
  for (const format::Instruction& i : plan.instructions) {
    if (i.opcode() == format::Opcode::WeightData &&
        loaded.weight_offsets.emplace(i.b(), total).second) {
      total += align_up(variant.blob(i.b()).size(), kWeightAlignment);
    }
  }
  loaded.weights = cuda::allocate_on_device(total);
  for (const auto& [number, offset] : loaded.weight_offsets) {
    driver().upload(loaded.weights.data() + offset, variant.blob(number).data(),
                    variant.blob(number).size(), nullptr);
  }
  driver().synchronize(nullptr);
  return loaded;
}

/// Inputs in host memory are uploaded. If all are there, the outputs are downloaded too.
class CudaExecutor : public Executor {
 public:
  void begin(const Variant& variant, std::span<const TensorView> inputs,
             const RunOptions& options) override {
    const auto on_gpu =
        std::ranges::find_if(inputs, [](const TensorView& view) { return view.device != kHost; });
    stays_on_device_ = on_gpu != inputs.end();
    const int wanted = device_ != kHost ? device_ : stays_on_device_ ? on_gpu->device : 0;
    loaded_ = &variant.loaded<Loaded>([&] { return load(variant, wanted); });
    if (device_ == kHost) device_ = loaded_->device;
    context_.emplace(device_);
    for (const TensorView& view : inputs) {
      if (loaded_->device == device_ && (view.device == kHost || view.device == device_)) continue;
      throw InputError(
          "the module runs on GPU {}, where its first call was, and its inputs must be there",
          loaded_->device);
    }
    int capturing = 0;
    driver().is_capturing(options.stream, &capturing);
    if (capturing != 0)
      throw InputError("a call cannot be captured in a CUDA graph, since its arena may move");
    // The last call's work may still be using the arena.
    if (std::exchange(stream_, options.stream) != options.stream && done_)
      driver().await_event(stream_, done_.get(), 0);
    constexpr unsigned kUntimed = 2;
    if (!done_) done_ = cuda::make_handle(driver().create_event, driver().destroy_event, kUntimed);
    options_ = &options;
    if (std::ssize(stages_) < variant.plan().stages) stages_.resize(variant.plan().stages);
  }

  const void* input(const TensorView& view) override {
    const size_t size = byte_size(view.dtype, view.shape);
    if (view.device != kHost) {
      if (!view.is_contiguous()) throw InputError("an input on a GPU must be contiguous");
      return transient_.emplace_back(view.data);
    }
    std::byte* copy = staging(size);
    const Bytes packed = view.is_contiguous() ? Bytes(nullptr, view.data, size) : pack(view);
    // From pageable memory, this returns once the source has been read.
    driver().upload(copy, packed.data(), size, stream_);
    return copy;
  }

  const void* weight(size_t blob) override {
    return loaded_->weights.data() + loaded_->weight_offsets.at(blob);
  }
  void* reserve(size_t stage, size_t size) override {
    // In a loop, work that still waits may use the block that is about to go.
    if (stages_[stage].size() < size) queue_.flush(stream_);
    return grow(stages_[stage], size, cuda::allocate_on_device);
  }

  Bytes allocate(size_t size) override {
    if (!stays_on_device_) return {nullptr, staging(size), size};
    const Bytes block =
        options_->allocate ? options_->allocate(size) : cuda::allocate_on_device(size);
    transient_.push_back(block.data());
    return block;
  }

  void launch(const format::LaunchT& launch, std::span<const int64_t> r) override {
    const bool is_repeatable = std::ranges::none_of(launch.arguments, [&](int32_t argument) {
      return r[argument] != 0 &&
             std::ranges::count(transient_, std::bit_cast<const void*>(r[argument])) > 0;
    });
    queue_.add(
        launch,
        launch.routine == format::Routine::Kernel ? loaded_->functions.at(launch.entry) : nullptr,
        r, is_repeatable, stream_);
  }

  int64_t read(const void* address) override {
    int64_t value = 0;
    fetch(&value, address, sizeof value);
    return value;
  }

  void wait() override {
    queue_.flush(stream_);
    driver().synchronize(stream_);
  }

  void copy(void* to, const Bytes& from) override {
    driver().copy(to, from.data(), from.size(), stream_);
    wait();
  }

  void update(const TensorView& input, const Tensor& content) override {
    if (input.device == kHost) return unpack(on_host(content.bytes).data(), input);
    queue_.flush(stream_);
    driver().copy(input.data, content.bytes.data(), content.bytes.size(), stream_);
  }

  void deliver(Tensor& output) override {
    queue_.flush(stream_);
    if (stays_on_device_) {
      output.device = device_;
    } else {
      output.bytes = on_host(output.bytes);
    }
  }

  void end() noexcept override {
    if (std::exchange(options_, nullptr) != nullptr)
      driver().record_event.unchecked(done_.get(), stream_);
    queue_.discard();
    transient_.clear();
    staged_ = 0;
    context_.reset();
  }

 private:
  /// Device memory that stands in for a host tensor during this call.
  std::byte* staging(size_t size) {
    if (staged_ == staging_.size()) staging_.emplace_back();
    return grow(staging_[staged_++], size, cuda::allocate_on_device);
  }

  void fetch(void* to, const void* from, size_t size) {
    queue_.flush(stream_);
    driver().download(to, from, size, stream_);
    driver().synchronize(stream_);
  }

  Bytes on_host(const Bytes& on_device) {
    Bytes copy = Bytes::allocate(on_device.size());
    fetch(copy.data(), on_device.data(), copy.size());
    return copy;
  }

  int device_ = kHost;
  void* stream_ = nullptr;
  cuda::Handle done_{nullptr, nullptr};  // an event at the end of the last call
  std::optional<cuda::ContextScope> context_;
  const Loaded* loaded_ = nullptr;
  const RunOptions* options_ = nullptr;
  bool stays_on_device_ = false;
  std::vector<Bytes> staging_;
  size_t staged_ = 0;
  std::vector<const void*> transient_;  // the caller's tensors
  cuda::LaunchQueue queue_;
};

}  // namespace

std::unique_ptr<Executor> make_cuda_executor() { return std::make_unique<CudaExecutor>(); }

bool has_gpu() {
  try {
    const cuda::ContextScope context(0);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace supple::runtime

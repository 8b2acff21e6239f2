#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/instruction_set.h"
#include "runtime/block_pool.h"
#include "runtime/cpu/routines.h"
#include "runtime/threads.h"
#include "runtime/variant.h"

namespace supple::runtime {
namespace {

Bytes map_executable(const Bytes& image) {
  const size_t size = std::max<size_t>(image.size(), 1);
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  Bytes code(std::shared_ptr<void>(pages, [size](void* start) { munmap(start, size); }), pages,
             size);
  std::ranges::copy(image.span(), code.data());
  __builtin___clear_cache(static_cast<char*>(pages), static_cast<char*>(pages) + size);
  if (mprotect(pages, size, PROT_READ | PROT_EXEC) != 0)
    throw Error("the system forbids executable memory");
  return code;
}

Bytes load_code(const Variant& variant) {
  const format::VariantT& plan = variant.plan();
  if (!host_supports(plan.target)) {
    throw Error(
        "the module was compiled for {}, which this processor lacks; compile it again here, or "
        "with another target",
        plan.target);
  }
  return map_executable(variant.blob(plan.code));
}

class CpuExecutor : public Executor {
 public:
  void begin(const Variant& variant, std::span<const TensorView> inputs,
             const RunOptions& options) override {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].device == kHost) continue;
      throw InputError("input '{}' is on a GPU, but the module was compiled for the CPU",
                       variant.plan().inputs[i]->name);
    }
    code_ = variant.loaded<Bytes>([&] { return load_code(variant); }).data();
    variant_ = &variant;
    options_ = &options;
    if (std::ssize(stages_) < variant.plan().stages) stages_.resize(variant.plan().stages);
  }

  const void* input(const TensorView& view) override {
    return view.is_contiguous() ? view.data : copies_.emplace_back(pack(view)).data();
  }
  const void* weight(size_t blob) override { return variant_->blob(blob).data(); }
  void* reserve(size_t stage, size_t size) override {
    return grow(stages_[stage], size, Bytes::allocate);
  }
  Bytes allocate(size_t size) override {
    return options_->allocate ? options_->allocate(size) : outputs_.take(size);
  }

  void launch(const format::LaunchT& launch, std::span<const int64_t> r) override {
    arguments_.clear();
    for (const int32_t argument : launch.arguments) arguments_.push_back(r[argument]);
    if (launch.routine != format::Routine::Kernel) return call(launch.routine);
    const int64_t tasks = r[launch.tasks], work = r[launch.work];
    const int threads = threads_for(tasks, work, options_->threads);
    constexpr size_t kPage = 4096;
    const size_t stride = align_up(r[launch.scratch_bytes], kPage);
    const auto kernel = reinterpret_cast<KernelFunction>(code_ + launch.entry);
    run_job({kernel, arguments_.data(), tasks, work,
             grow(scratch_, stride * threads, Bytes::allocate), stride},
            threads);
  }

  int64_t read(const void* address) override {
    int64_t value = 0;
    std::memcpy(&value, address, sizeof value);
    return value;
  }

  void wait() override {}
  void copy(void* to, const Bytes& from) override { std::memcpy(to, from.data(), from.size()); }
  void update(const TensorView& input, const Tensor& content) override {
    unpack(content.bytes.data(), input);
  }
  void deliver(Tensor& /*output*/) override {}
  void end() noexcept override { copies_.clear(); }

 private:
  void call(format::Routine routine) {
    const cpu::RoutineCall call{arguments_, options_->threads, [this](size_t size) {
                                  return grow(scratch_, size, Bytes::allocate);
                                }};
    switch (routine) {
      case format::Routine::Sort: return cpu::sort(call);
      case format::Routine::Suppress: return cpu::suppress(call);
      case format::Routine::Fourier: return cpu::fourier(call);
      default: throw InternalError("the CPU has no such routine");
    }
  }

  const Variant* variant_ = nullptr;
  const RunOptions* options_ = nullptr;
  std::byte* code_ = nullptr;
  std::vector<Bytes> copies_;
  std::vector<int64_t> arguments_;
  Bytes scratch_;
  BlockPool outputs_;
};

}  // namespace

std::unique_ptr<Executor> make_cpu_executor() { return std::make_unique<CpuExecutor>(); }

}  // namespace supple::runtime

#pragma once

#include "module_generated.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/routines.h"

namespace supple::runtime::cuda {

/// Holds launches back, so that a run of them which has been seen before can go to the GPU as one
/// CUDA graph. A launch that touches the caller's tensors goes by itself, since those move.
class LaunchQueue {
 public:
  /// `function` is null for a library's routine.
  void add(const format::LaunchT& launch, void* function, std::span<const int64_t> registers,
           bool is_repeatable, void* stream);
  void flush(void* stream);
  void discard() {
    words_.clear();
    count_ = 0;
  }

 private:
  /// Each launch is these words, and then its arguments.
  enum Header : uint8_t { kRoutine, kFunction, kBlocks, kBlockSize, kArgumentCount, kHeaderSize };
  using Words = std::vector<int64_t>;
  struct Graph {
    Handle instance{nullptr, nullptr};  // made when the run comes a second time
    uint64_t last_use = 0;
  };

  void issue(void* stream);
  Handle capture();

  Words words_;
  size_t count_ = 0;
  std::map<Words, Graph> graphs_;
  uint64_t clock_ = 0;
  Handle capture_stream_{nullptr, nullptr};
  std::unique_ptr<LibraryRoutine> matmul_, convolution_;
  Bytes scratch_;
  std::vector<void*> parameters_;
};

}  // namespace supple::runtime::cuda

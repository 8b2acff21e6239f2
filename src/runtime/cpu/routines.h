#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "runtime/threads.h"

/// Compiles a function for each x86 vector width, and chooses among them when the program starts.
#if defined(__x86_64__)
#define SUPPLE_FOR_EACH_VECTOR_WIDTH __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define SUPPLE_FOR_EACH_VECTOR_WIDTH
#endif

/// Algorithms whose control flow follows the data, and which nothing can be fused into. They gain
/// nothing from being generated, so the runtime has them. `module.fbs` gives their arguments.
namespace supple::runtime::cpu {

struct RoutineCall {
  std::span<const int64_t> arguments;
  int threads;
  /// Uninitialised memory, valid until it is asked for again.
  std::function<std::byte*(size_t)> scratch;

  template <class T>
  T* address(size_t position) const {
    return reinterpret_cast<T*>(arguments[position]);
  }
};

/// Calls `body(task, scratch)` for each task, on as many as `threads` threads, each with
/// `scratch_stride` bytes of its own. `work` is roughly the cycles of all. `body` must not throw.
template <class Body>
void for_each_task(int64_t tasks, int64_t work, int threads, const Body& body,
                   std::byte* scratch = nullptr, size_t scratch_stride = 0) {
  const auto address = reinterpret_cast<int64_t>(&body);
  const auto kernel = [](const int64_t* arguments, int64_t first, int64_t end, void* own) {
    const Body& run = *reinterpret_cast<const Body*>(*arguments);
    for (int64_t task = first; task < end; ++task) run(task, static_cast<std::byte*>(own));
  };
  run_job({kernel, &address, tasks, work, scratch, scratch_stride},
          threads_for(tasks, work, threads));
}

void sort(const RoutineCall& call);
void suppress(const RoutineCall& call);
void fourier(const RoutineCall& call);

}  // namespace supple::runtime::cpu

#pragma once

#include <cstddef>
#include <cstdint>

namespace supple::runtime {

using KernelFunction = void (*)(const int64_t* arguments, int64_t first_task, int64_t end_task,
                                void* scratch);

struct Job {
  KernelFunction kernel;
  const int64_t* arguments;
  int64_t tasks;
  /// Roughly the cycles that all tasks take.
  int64_t work;
  /// Thread i uses the memory from scratch + i * scratch_stride.
  std::byte* scratch;
  size_t scratch_stride;
};

inline constexpr int kMaxThreads = 256;

/// The cores that this process may run on, within its container's quota.
int available_threads();

/// How many of at most `limit` threads the work repays.
int threads_for(int64_t tasks, int64_t work, int limit);

/// Runs every task, on the calling thread and up to `threads - 1` of the process's workers. If
/// another caller has the workers, this one works alone.
void run_job(const Job& job, int threads);

}  // namespace supple::runtime

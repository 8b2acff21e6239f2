#include "runtime/threads.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <fstream>
#include <system_error>
#include <thread>

namespace supple::runtime {
namespace {

/// Handing work to another core costs about as much as this many cycles of work gain.
constexpr int64_t kWorkPerThread = 6000;
/// Long enough to span the gaps between kernels and between calls in a loop.
constexpr std::chrono::microseconds kSpinTime{300};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Each thread owns a contiguous share of the tasks, so it tends to meet the data that it wrote
/// in the kernel before. Having finished, it helps with the others' shares. So the caller never
/// waits for a worker to wake, only for tasks that one has begun.
class Pool {
 public:
  bool try_run(const Job& job, int threads) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    threads_ = std::min(threads, hire(threads - 1) + 1);
    job_ = job;
    for (int i = 0; i < threads_; ++i) {
      const auto boundary = [&](int n) {
        return (job.tasks / threads_ * n) + (job.tasks % threads_ * n / threads_);
      };
      shares_[i].next.store(boundary(i), std::memory_order_relaxed);
      shares_[i].end = boundary(i + 1);
    }
    gate_.store((gate_.load(std::memory_order_relaxed) + kEpoch) | kOpen);
    if (sleepers_.load() > 0) {
      alarm_.fetch_add(1);
      alarm_.notify_all();
    }
    work(0);
    gate_.fetch_and(~kOpen);
    for (int spins = 0; (gate_.load(std::memory_order_acquire) & kInside) != 0; ++spins) {
      constexpr int kSpinsBeforeYield = 20000;
      spins < kSpinsBeforeYield ? relax() : std::this_thread::yield();
    }
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  // The gate counts the workers inside a job, says whether more may enter, and numbers the job.
  static constexpr uint64_t kInside = 0xffff, kOpen = 0x10000, kEpoch = 0x20000;

  struct alignas(128) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  int hire(int workers) {
    try {
      for (; workers_ < workers; ++workers_) std::thread(&Pool::serve, this, workers_ + 1).detach();
    } catch (const std::system_error&) {
      return workers_;  // The system has no more threads to give, and fewer will do.
    }
    return workers_;
  }

  [[noreturn]] void serve(int number) {
    pthread_setname_np(pthread_self(), "supple");
    for (uint64_t finished = 0;;) {
      uint64_t gate = await_job(finished);
      if (!gate_.compare_exchange_strong(gate, gate + 1, std::memory_order_acquire)) continue;
      finished = gate / kEpoch;
      if (number < threads_) work(number);
      gate_.fetch_sub(1, std::memory_order_release);
    }
  }

  uint64_t await_job(uint64_t finished) {
    const auto is_new = [&](uint64_t gate) {
      return (gate & kOpen) != 0 && gate / kEpoch != finished;
    };
    while (true) {
      const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
      do {
        for (int spins = 0; spins < 64; ++spins) {
          if (const uint64_t gate = gate_.load(std::memory_order_relaxed); is_new(gate))
            return gate;
          relax();
        }
      } while (std::chrono::steady_clock::now() < deadline);
      const int alarm = alarm_.load();
      sleepers_.fetch_add(1);
      if (!is_new(gate_.load())) alarm_.wait(alarm);
      sleepers_.fetch_sub(1);
    }
  }

  void work(int number) {
    const int64_t least =
        std::max<int64_t>(kWorkPerThread / std::max<int64_t>(job_.work / job_.tasks, 1), 1);
    for (int i = 0; i < threads_; ++i) {
      Share& share = shares_[(number + i) % threads_];
      for (int64_t seen = share.next.load(std::memory_order_relaxed); seen < share.end;) {
        const int64_t count = std::max((share.end - seen) / 3, least);
        const int64_t first = share.next.fetch_add(count, std::memory_order_relaxed);
        if (first >= share.end) break;
        job_.kernel(job_.arguments, first, std::min(first + count, share.end),
                    job_.scratch + (number * job_.scratch_stride));
        seen = share.next.load(std::memory_order_relaxed);
      }
    }
  }

  alignas(128) std::atomic<uint64_t> gate_ = 0;
  Job job_{};
  int threads_ = 0;
  alignas(128) std::atomic<bool> busy_ = false;
  int workers_ = 0;
  std::atomic<int> sleepers_ = 0, alarm_ = 0;
  std::array<Share, kMaxThreads> shares_{};
};

Pool& pool() {
  // Never destroyed, since workers outlive main. A forked child has none, so it starts afresh.
  static Pool* current = [] {
    pthread_atfork(nullptr, nullptr, [] { current = new Pool; });
    return new Pool;
  }();
  return *current;
}

}  // namespace

int available_threads() {
  cpu_set_t allowed;
  const int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(std::thread::hardware_concurrency());
  // A container's quota is two numbers, or starts with "max" if there is none.
  int64_t quota = 0, period = 0;
  const bool is_limited = std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0;
  const int64_t allowed_cores =
      is_limited ? std::min<int64_t>(count, (quota + period - 1) / period) : count;
  return static_cast<int>(std::clamp<int64_t>(allowed_cores, 1, kMaxThreads));
}

int threads_for(int64_t tasks, int64_t work, int limit) {
  return static_cast<int>(std::clamp<int64_t>(std::min(tasks, work / kWorkPerThread), 1, limit));
}

void run_job(const Job& job, int threads) {
  if (threads <= 1 || !pool().try_run(job, threads))
    job.kernel(job.arguments, 0, job.tasks, job.scratch);
}

}  // namespace supple::runtime

#pragma once

#include <map>
#include <vector>

#include "base/bytes.h"

namespace supple::runtime::cuda {

/// A routine of `module.fbs` that a library carries out, in true float32 and with the same bits
/// in every run. It serves one caller at a time, who has made a context current.
class LibraryRoutine {
 public:
  virtual ~LibraryRoutine() = default;
  virtual void run(std::span<const int64_t> arguments, const Bytes& scratch, void* stream) = 0;

 protected:
  /// Every routine's first arguments are these addresses, and the rest are sizes.
  enum Address : uint8_t { kLeft, kRight, kResult, kAddresses };
};

std::unique_ptr<LibraryRoutine> make_matmul();
std::unique_ptr<LibraryRoutine> make_convolution();

/// Remembers how to run each shape, since asking a library takes longer than a small launch.
template <class Plan>
class PlanCache {
 public:
  template <class Make>
  const Plan& find(std::vector<int64_t> key, Make make) {
    constexpr size_t kMaxPlans = 4096;
    if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
    if (plans_.size() == kMaxPlans) plans_.clear();
    return plans_.emplace(std::move(key), make()).first->second;
  }

 private:
  std::map<std::vector<int64_t>, Plan> plans_;
};

}  // namespace supple::runtime::cuda

#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace supple::runtime {

/// While it lives, this thread rounds to nearest and keeps subnormals, whatever the program has
/// set. Workers are started under it, so a result does not depend on which thread computes it.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    if (is_changed()) write(kDefault);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (is_changed()) write(saved_);
  }

 private:
#if defined(__x86_64__)
  static constexpr uint32_t kDefault = 0x1f80, kStatusBits = 0x3f;
  static uint32_t read() { return _mm_getcsr(); }
  static void write(uint32_t mode) { _mm_setcsr(mode); }
#else
  static constexpr uint32_t kDefault = 0, kStatusBits = 0;
  static uint32_t read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return static_cast<uint32_t>(mode);
  }
  static void write(uint32_t mode) { asm volatile("msr fpcr, %0" : : "r"(uint64_t{mode})); }
#endif
  bool is_changed() const { return (saved_ & ~kStatusBits) != kDefault; }

  uint32_t saved_ = read();
};

}  // namespace supple::runtime

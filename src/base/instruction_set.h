#pragma once

#include <string_view>

namespace supple {

/// Whether this processor can run code for the target with this name.
inline bool host_supports(std::string_view target) {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512cd");
  return avx2 && (target == "avx2" || (target == "avx512" && avx512));
#elif defined(__aarch64__)
  return target == "neon";
#else
  return false;
#endif
}

}  // namespace supple

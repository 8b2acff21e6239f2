#pragma once

#include <cstdint>

namespace supple {

/// Functions of the C library that CPU kernels call, on doubles, where they have no vector form.
/// Module files store these numbers.
enum class HostFunction : uint8_t { Exp, Expm1, Log, Log1p, Tanh, Erf, Sin, Cos, Pow, Fmod };
inline constexpr int kHostFunctionCount = static_cast<int>(HostFunction::Fmod) + 1;

}  // namespace supple

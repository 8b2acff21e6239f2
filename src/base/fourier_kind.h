#pragma once

#include <cstdint>

namespace supple {

/// The discrete Fourier transforms of rows, none of them scaled. A complex row is [n, 2], and the
/// spectrum of a real row is its first n / 2 + 1 terms. Module files hold these numbers.
enum class FourierKind : uint8_t { Forward, Inverse, FromReal, ToReal };

}  // namespace supple

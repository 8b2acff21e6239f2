#pragma once

#include "kernel/builder.h"

/// Float32 functions for any lane count, accurate to a few units in the last place, with the C
/// library's results for zeros, infinities, NaN and subnormals.
namespace supple::kernel {

Reg exp(Reg x);
Reg expm1(Reg x);
Reg log(Reg x);
Reg log1p(Reg x);
Reg pow(Reg x, Reg y);
Reg sin(Reg x);
Reg cos(Reg x);
Reg tanh(Reg x);
Reg erf(Reg x);

}  // namespace supple::kernel

#pragma once

#include "ops/elementwise.h"

/// The weight and the bias are optional throughout.
namespace supple::ops {

/// Normalises over the axes from `first_axis` on.
Value layer_norm(Value x, int first_axis, Value weight, Value bias, double epsilon);
Value rms_norm(Value x, int first_axis, Value weight, double epsilon);
/// These take channels on axis 1.
Value group_norm(Value x, Size groups, Value weight, Value bias, double epsilon);
Value batch_norm(Value x, Value mean, Value variance, Value weight, Value bias, double epsilon);

}  // namespace supple::ops

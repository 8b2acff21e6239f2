#pragma once

#include "ops/elementwise.h"

/// The weight and the bias are optional throughout.
namespace supple::ops {

struct Moments {
  Value mean, inverse_deviation;
};
/// Over the axes from `first_axis` on, which stay with size 1.
Moments moments(Value x, int first_axis, double epsilon);

/// Normalises over the axes from `first_axis` on.
Value layer_norm(Value x, int first_axis, Value weight, Value bias, double epsilon);
Value rms_norm(Value x, int first_axis, Value weight, double epsilon);
/// These take channels on axis 1.
Value group_norm(Value x, Size groups, Value weight, Value bias, double epsilon);
Value instance_norm(Value x, Value weight, Value bias, double epsilon);
/// With no mean and variance, it takes those of the batch.
Value batch_norm(Value x, Value mean, Value variance, Value weight, Value bias, double epsilon);

}  // namespace supple::ops

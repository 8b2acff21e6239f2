#include "ops/normalization.h"

#include "ops/reduction.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

Over trailing(Value x, int first_axis) {
  Axes axes = build::identity_permutation(x.rank());
  axes.erase(axes.begin(), axes.begin() + first_axis);
  return {axes, true};
}

Value inverse_root(Value x, double epsilon) { return 1 / apply(Op::Sqrt, x + epsilon); }

Value standardize(Value x, const Over& over, double epsilon) {
  return (x - mean(x, over)) * inverse_root(variance(x, over), epsilon);
}

Value affine(Value x, Value weight, Value bias) {
  if (weight) x = x * build::convert(weight, x.dtype());
  return bias ? x + build::convert(bias, x.dtype()) : x;
}

Value per_channel(Value vector, Value x) {
  if (!vector) return vector;
  x.graph().require(eq(vector.count(), x.size(1)), "the input of shape ", x.shape(), " must have ",
                    vector.count(), " channels");
  return along_axis(build::convert(vector, x.dtype()), 1, x.rank());
}

}  // namespace

Moments moments(Value x, int first_axis, double epsilon) {
  x = build::convert(x, compute_type(x.dtype()));
  const Over over = trailing(x, first_axis);
  // PyTorch gives an empty row the mean 0 here.
  const Size count = max(product(part_of(x.shape(), first_axis, x.rank())), 1);
  return {sum(x, over) / scalar(x.graph(), x.dtype(), count),
          inverse_root(variance(x, over), epsilon)};
}

Value layer_norm(Value x, int first_axis, Value weight, Value bias, double epsilon) {
  return widened(x, [&](Value y) {
    return affine(standardize(y, trailing(y, first_axis), epsilon), weight, bias);
  });
}

Value rms_norm(Value x, int first_axis, Value weight, double epsilon) {
  return widened(x, [&](Value y) {
    return affine(y * inverse_root(mean(y * y, trailing(y, first_axis)), epsilon), weight, {});
  });
}

Value group_norm(Value x, Size groups, Value weight, Value bias, double epsilon) {
  return widened(x, [&](Value y) {
    const Value scale = per_channel(weight, y), shift = per_channel(bias, y);
    y.graph().require(both(gt(groups, 0), eq(mod(y.size(1), groups), 0)), "cannot split ",
                      y.size(1), " channels into ", groups, " groups");
    Shape shape = with_axis(y.shape(), 1, groups);
    shape[2] = floor_div(y.size(1), groups);
    const Value grouped = build::reshape(y, shape);
    return affine(build::reshape(standardize(grouped, trailing(grouped, 2), epsilon), y.shape()),
                  scale, shift);
  });
}

Value instance_norm(Value x, Value weight, Value bias, double epsilon) {
  if (x.rank() < 2) throw CompileError("needs a batch of channels, but has rank {}", x.rank());
  return widened(x, [&](Value y) {
    return affine(standardize(y, trailing(y, 2), epsilon), per_channel(weight, y),
                  per_channel(bias, y));
  });
}

Value batch_norm(Value x, Value mean, Value variance, Value weight, Value bias, double epsilon) {
  return widened(x, [&](Value y) {
    if (!mean) {
      Over others = trailing(y, 0);
      std::erase(others.axes, 1);
      return affine(standardize(y, others, epsilon), per_channel(weight, y), per_channel(bias, y));
    }
    // In this form everything but one multiplication and one addition folds into constants.
    const Value scale =
        affine(inverse_root(per_channel(variance, y), epsilon), per_channel(weight, y), {});
    return affine(y, scale, affine(-per_channel(mean, y), scale, per_channel(bias, y)));
  });
}

}  // namespace supple::ops

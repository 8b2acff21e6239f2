#include "ops/convolution.h"

#include "ops/shape.h"

namespace supple::ops {

Value convolution(Value x, Value weights, Value bias, const build::Sliding& sliding,
                  int64_t groups) {
  if (x.rank() < 3 || x.rank() != weights.rank() || x.dtype() != weights.dtype() ||
      compute_type(x.dtype()) != DType::F32) {
    throw CompileError(
        "needs an input and weights of one rank, in float32 or a 16-bit float, but has {} and {}",
        type_text(x.dtype(), x.shape()), type_text(weights.dtype(), weights.shape()));
  }
  Graph& graph = x.graph();
  // Kernels are specialised to the weights' shape.
  for (const Size size : Shape(weights.shape())) {
    if (const std::optional<int64_t> value = graph.example_value(size)) {
      graph.assume(eq(size, *value), "the weights have the shape ", weights.shape(),
                   ", unlike the example's");
    }
  }
  graph.require(eq(x.size(1), weights.size(1) * groups), "the input of shape ", x.shape(),
                " must have ", weights.size(1) * groups, " channels");
  // The kernels need the number itself, where a check may only show that a * b equals it.
  x = slice(x, 1, {0, weights.size(1) * groups});
  if (bias)
    graph.require(eq(bias.count(), weights.size(0)), "the bias must have ", weights.size(0),
                  " elements");
  const Value filters = move_axis(move_axis(build::convert(weights, DType::F32), 1, -1), 0, -1);
  return widened(x, [&](Value wide) {
    const Value result = build::conv(move_axis(wide, 1, -1), filters, sliding);
    return move_axis(bias ? result + build::convert(bias, DType::F32) : result, -1, 1);
  });
}

Value transposed_convolution(Value x, Value weights, Value bias, const build::Sliding& sliding,
                             int64_t groups) {
  if (x.rank() < 3 || x.rank() != weights.rank() || groups <= 0) {
    throw CompileError("cannot convolve {} with {} in {} groups", to_string(x.shape()),
                       to_string(weights.shape()), groups);
  }
  Shape grouped = with_axis(weights.shape(), 0, groups);
  grouped[1] = floor_div(weights.size(0), groups);
  weights = swap_axes(build::reshape(weights, grouped), 1, 2);
  weights = build::reshape(weights, merge_axes(weights.shape(), 0, 2));
  Sizes before(x.rank()), after(x.rank());
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Size stride = sliding.strides.at(axis - 2);
    const Size reach = (weights.size(axis) - 1) * sliding.dilations.at(axis - 2);
    before[axis] = reach - sliding.before.at(axis - 2);
    after[axis] = reach - sliding.after.at(axis - 2) - (stride - 1);
    x = spread(x, axis, stride);
    weights = flip(weights, axis);
  }
  const Sizes none(x.rank() - 2);
  return convolution(build::pad(x, like(x, 0), before, after), weights, bias,
                     {Sizes(none.size(), 1), sliding.dilations, none, none}, groups);
}

void pad_to_same(build::Sliding& sliding, Value x, const Sizes& window, bool extra_before) {
  sliding.before.clear();
  sliding.after.clear();
  for (int i = 0; i < std::ssize(window); ++i) {
    const Size extent = x.size(i - std::ssize(window)), stride = sliding.strides.at(i);
    const Size span = (window[i] - 1) * sliding.dilations.at(i) + 1;
    const Size total = max((ceil_div(extent, stride) - 1) * stride + span - extent, 0);
    sliding.before.push_back(floor_div(total + (extra_before ? 1 : 0), 2));
    sliding.after.push_back(total - sliding.before.back());
  }
}

}  // namespace supple::ops

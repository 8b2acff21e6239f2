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
  if (bias)
    graph.require(eq(bias.count(), weights.size(0)), "the bias must have ", weights.size(0),
                  " elements");
  const Value filters = move_axis(move_axis(build::convert(weights, DType::F32), 1, -1), 0, -1);
  return widened(x, [&](Value wide) {
    const Value result = build::conv(move_axis(wide, 1, -1), filters, sliding);
    return move_axis(bias ? result + build::convert(bias, DType::F32) : result, -1, 1);
  });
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

#include "frontend/onnx/call.h"
#include "frontend/onnx/windows.h"
#include "ops/convolution.h"
#include "ops/einsum.h"
#include "ops/factorization.h"
#include "ops/linear.h"
#include "ops/reduction.h"
#include "ops/sampling.h"
#include "ops/shape.h"

namespace supple::onnx {
namespace {

using C = const Call&;
using ops::apply;
using ops::Over;

Value gemm(C c) {
  if (c[1].rank() != 2 || (c.opset < 29 && c[0].rank() != 2))
    throw CompileError("needs matrices, but has ranks {} and {}", c[0].rank(), c[1].rank());
  const auto side = [&](size_t position, std::string_view flag) {
    const Value x = c[position];
    return c.integer(flag, 0) != 0 && x.rank() > 1 ? ops::swap_axes(x, -1, -2) : x;
  };
  const Value result = ops::matmul(side(0, "transA"), side(1, "transB")) * c.real("alpha", 1);
  // With a beta of zero, not even a NaN in C counts.
  const double beta = c.real("beta", 1);
  return c.optional(2) && beta != 0 ? result + ops::broadcast_to(c[2] * beta, result.shape())
                                    : result;
}

Value conv(C c) {
  return ops::convolution(c[0], c[1], c.optional(2), sliding(c, c[0], window_of(c[1])),
                          c.integer("group", 1));
}

Value conv_transpose(C c) {
  const Sizes window = window_of(c[1]);
  build::Sliding crop = sliding(c, c[0], window);
  const Sizes extra = c.integers("output_padding", Sizes(window.size()));
  const Sizes wanted = c.integers("output_shape", {});
  if (extra.size() != window.size() || (!wanted.empty() && wanted.size() < window.size()))
    throw CompileError("the output's padding and shape do not suit an input of rank {}",
                       c[0].rank());
  const std::string_view mode = automatic_padding(c);
  for (int i = 0; i < std::ssize(window); ++i) {
    if (!wanted.empty() || mode.starts_with("SAME")) {
      const Size extent = c[0].size(2 + i);
      const Size whole = (extent - 1) * crop.strides[i] + (window[i] - 1) * crop.dilations[i] + 1;
      const Size size =
          wanted.empty() ? extent * crop.strides[i] : wanted[wanted.size() - window.size() + i];
      const Size total = whole + extra[i] - size;
      crop.before[i] = max(floor_div(total + (mode == "SAME_UPPER" ? 0 : 1), 2), 0);
      crop.after[i] = total - crop.before[i];
    }
    crop.after[i] = crop.after[i] - extra[i];
  }
  return ops::transposed_convolution(c[0], c[1], c.optional(2), crop, c.integer("group", 1));
}

auto reduction(Value (*function)(Value, const Over&)) {
  return [function](C c) {
    std::vector<int64_t> axes = c.fixed(1, "axes").value_or(std::vector<int64_t>());
    if (axes.empty() && c.integer("noop_with_empty_axes", 0) == 0) {
      for (int axis = 0; axis < c[0].rank(); ++axis) axes.push_back(axis);
    }
    return function(c[0], ops::over(c[0], axes, c.integer("keepdims", 1) != 0));
  };
}

auto position_of(Op combiner) {
  return [combiner](C c) {
    const int axis = c.axis(0);
    const bool keep = c.integer("keepdims", 1) != 0;
    if (c.integer("select_last_index", 0) == 0)
      return ops::position_of_extreme(c[0], combiner, axis, keep);
    return ops::scalar(c.graph, DType::I64, c[0].size(axis) - 1) -
           ops::position_of_extreme(ops::flip(c[0], axis), combiner, axis, keep);
  };
}

auto softmax(Value (*function)(Value, int)) {
  return [function](C c) {
    if (c.opset >= 13) return function(c[0], c.axis(-1));
    // Older opsets take every axis from `axis` on as one.
    const int axis = c.axis(1);
    return build::reshape(
        function(build::reshape(c[0], ops::merge_axes(c[0].shape(), axis, c[0].rank())), axis),
        c[0].shape());
  };
}

Value hardmax(Value x, int axis) {
  const Value chosen = ops::position_of_extreme(x, Op::Max, axis, true);
  return build::convert(ops::equal(ops::positions(x.graph(), x.shape(), axis), chosen), x.dtype());
}

Value determinant(C c) {
  const Value x = build::convert(c[0], DType::F64);
  c.graph.require(eq(x.size(-2), x.size(-1)), "the matrices of ", x.shape(), " must be square");
  return build::convert(
      ops::reduce(ops::signed_pivots(ops::lu_factor(x)), Op::Mul, {{x.rank() - 2}}), c[0].dtype());
}

Value deform_conv(C c) {
  const Value result = ops::deformable_convolution(
      c[0], c[1], c[2], c.optional(4), sliding(c, c[0], window_of(c[1])), c.integer("group", 1),
      c.integer("offset_group", 1));
  return c.optional(3) ? result + ops::along_axis(c[3], 1, result.rank()) : result;
}

}  // namespace

Table network_operators() {
  return {
      {"ArgMax", position_of(Op::Max)},
      {"ArgMin", position_of(Op::Min)},
      {"Conv", conv},
      {"ConvTranspose", conv_transpose},
      {"DeformConv", deform_conv},
      {"Det", determinant},
      {"Einsum", [](C c) { return ops::einsum(c.attribute("equation").text, c.all()); }},
      {"Gemm", gemm},
      {"Hardmax", softmax(hardmax)},
      {"LogSoftmax", softmax(ops::log_softmax)},
      {"MatMul", [](C c) { return ops::matmul(c[0], c[1]); }},
      {"ReduceL1",
       reduction([](Value x, const Over& over) { return ops::sum(apply(Op::Abs, x), over); })},
      {"ReduceL2",
       reduction([](Value x, const Over& over) { return ops::vector_norm(x, 2, over); })},
      {"ReduceLogSum",
       reduction([](Value x, const Over& over) { return apply(Op::Log, ops::sum(x, over)); })},
      {"ReduceLogSumExp", reduction(ops::log_sum_exp)},
      {"ReduceMax",
       reduction([](Value x, const Over& over) { return ops::extreme(x, Op::Max, over); })},
      {"ReduceMean", reduction(ops::mean)},
      {"ReduceMin",
       reduction([](Value x, const Over& over) { return ops::extreme(x, Op::Min, over); })},
      {"ReduceProd",
       reduction([](Value x, const Over& over) { return ops::reduce(x, Op::Mul, over); })},
      {"ReduceSum", reduction(ops::sum)},
      {"ReduceSumSquare",
       reduction([](Value x, const Over& over) { return ops::sum(x * x, over); })},
      {"Softmax", softmax(ops::softmax)},
  };
}

}  // namespace supple::onnx

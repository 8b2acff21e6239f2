#include <cfloat>

#include "frontend/aten/windows.h"
#include "ops/convolution.h"
#include "ops/linear.h"
#include "ops/normalization.h"
#include "ops/pooling.h"

namespace supple::aten {
namespace {

using C = const Call&;

Value linear(C c) {
  const Value weight = c.tensor("weight");
  const Value result =
      ops::matmul(c.x(), weight.rank() == 2 ? ops::swap_axes(weight, 0, 1) : weight);
  return c.has("bias") ? result + c.tensor("bias") : result;
}

auto add_product(std::string_view left, std::string_view right) {
  return [=](C c) {
    const Value product = ops::matmul(c.tensor(left), c.tensor(right));
    const Value scaled = product * c["alpha"].value(c.graph, product.dtype());
    // With a beta of 0, even a NaN in `self` is ignored.
    return c.real("beta", 1) == 0
               ? scaled
               : scaled + ops::broadcast_to(c.x() * c.real("beta", 1), product.shape());
  };
}

Tensor convolution(C c) {
  const Value weight = c.tensor("weight");
  const bool batched = c.self().rank() != weight.rank() - 1;
  const Value x = batched ? c.x() : ops::unsqueeze(c.x(), 0);
  const Sizes window = part_of(weight.shape(), std::min(weight.rank(), 2), weight.rank());
  build::Sliding steps = sliding(c, window.size(), {1});
  if (const auto* mode = c["padding"].find<std::string>(); mode != nullptr && *mode == "same")
    ops::pad_to_same(steps, x, window);
  const bool transposed = c.flag("transposed");
  for (size_t i = 0; transposed && i < window.size(); ++i)
    steps.after[i] = steps.after[i] - c.per_axis("output_padding", window.size(), {0})[i];
  const Value result = (transposed ? ops::transposed_convolution : ops::convolution)(
      x, weight, c.tensor("bias"), steps, c.integer("groups", 1));
  for (int axis = 2; axis < x.rank(); ++axis)
    c.graph.require(either(gt(x.size(axis), 0), eq(x.size(0), 0)),
                    "cannot convolve an input of shape ", x.shape());
  return laid_out_like_input(
      c, batched ? result : build::reshape(result, ops::without_axis(result.shape(), 0)));
}

auto max_pool(size_t rank) {
  return [rank](C c) { return laid_out_like_input(c, ops::max_pool(c.x(), pooling(c, rank))); };
}

auto max_pool_with_indices(size_t rank) {
  return [rank](C c) {
    c.integers("kernel_size");  // The taps are unrolled, so their number must be fixed.
    return Argument::List{max_pool(rank)(c),
                          laid_out_like_input(c, ops::max_pool_positions(c.x(), pooling(c, rank)))};
  };
}

auto average_pool(size_t rank) {
  return [rank](C c) {
    return laid_out_like_input(
        c, ops::average_pool(c.x(), pooling(c, rank), c.flag("count_include_pad"),
                             c.integer("divisor_override")));
  };
}

auto adaptive_average_pool(size_t rank) {
  return [rank](C c) {
    return laid_out_like_input(
        c, ops::adaptive_average_pool(c.x(), c.per_axis("output_size", rank, {})));
  };
}

int first_normalized_axis(C c) {
  const Shape wanted = c.sizes("normalized_shape"), shape = c.self().shape();
  Size fits = wanted.size() <= shape.size() ? 1 : 0;
  for (size_t i = 1; i <= std::min(wanted.size(), shape.size()); ++i)
    fits = both(fits, eq(wanted[wanted.size() - i], shape[shape.size() - i]));
  c.graph.require(fits, "the input of shape ", shape, " must end in ", wanted);
  return static_cast<int>(shape.size() - wanted.size());
}

Value layer_norm(C c) {
  const int axis = first_normalized_axis(c);
  return ops::layer_norm(c.x(), axis, c.tensor("weight"), c.tensor("bias"), c.real("eps", 1e-5));
}

Argument::List native_layer_norm(C c) {
  const auto [mean, scale] = ops::moments(c.x(), first_normalized_axis(c), c.real("eps", 1e-5));
  return {layer_norm(c), mean, scale};
}

Value rms_norm(C c) {
  const int axis = first_normalized_axis(c);
  return ops::rms_norm(c.x(), axis, c.tensor("weight"),
                       c.real("eps", c.self().dtype() == DType::F64 ? DBL_EPSILON : FLT_EPSILON));
}

Tensor batch_norm(C c) {
  const bool has_statistics = c.has("running_mean");
  if (has_statistics != c.has("running_var") || (!has_statistics && !c.flag("training")))
    throw CompileError("needs both a running mean and a running variance");
  if (has_statistics && c.flag("training"))
    throw CompileError("updating running statistics is not supported; call eval() on the model");
  return laid_out_like_input(
      c, ops::batch_norm(c.x(), c.tensor("running_mean"), c.tensor("running_var"),
                         c.tensor("weight"), c.tensor("bias"), c.real("eps", 1e-5)));
}

Tensor group_norm(C c) {
  return laid_out_like_input(
      c, ops::group_norm(c.x(), c.size(c.has("group") ? "group" : "num_groups"), c.tensor("weight"),
                         c.tensor("bias"), c.real("eps", 1e-5)));
}

Argument::List native_group_norm(C c) {
  const Tensor result = group_norm(c);
  const Shape groups = {c.size("N"), c.size("group")};
  const Size each = floor_div(c.size("C"), groups[1]) * c.size("HxW");
  const auto [mean, scale] =
      ops::moments(build::reshape(c.x(), ops::with_axis(groups, 2, each)), 2, c.real("eps", 1e-5));
  return {result, build::reshape(mean, groups), build::reshape(scale, groups)};
}

Tensor attention(C c) {
  if (c.real("dropout_p", 0) > 0)
    throw CompileError("dropout is not supported; call eval() on the model");
  const Value query = c.tensor("query");
  const Value scale =
      c.has("scale") ? c["scale"].value(c.graph, compute_type(query.dtype())) : Value();
  const Value result =
      ops::attention(query, c.tensor("key"), c.tensor("value"),
                     {c.tensor("attn_mask"), scale, c.flag("is_causal"), c.flag("enable_gqa")});
  // Where PyTorch's fused kernel applies, it lays the result out like the query.
  const Axes order = c["query"].as<Tensor>().memory_order();
  const bool is_fused = query.rank() == 4 && order.back() == 3 && result.shape() == query.shape();
  return is_fused ? Tensor(result, order) : Tensor(result);
}

}  // namespace

Table network_operators() {
  return {
      {"_adaptive_avg_pool2d", adaptive_average_pool(2)},
      {"_native_batch_norm_legit_no_training",
       [](C c) { return Argument::List{batch_norm(c), {}, {}}; }},
      {"adaptive_avg_pool1d", adaptive_average_pool(1)},
      {"adaptive_avg_pool2d", adaptive_average_pool(2)},
      {"adaptive_avg_pool3d", adaptive_average_pool(3)},
      {"addmm", add_product("mat1", "mat2")},
      {"avg_pool1d", average_pool(1)},
      {"avg_pool2d", average_pool(2)},
      {"avg_pool3d", average_pool(3)},
      {"baddbmm", add_product("batch1", "batch2")},
      {"batch_norm", batch_norm},
      {"bmm", [](C c) { return ops::matmul(c.x(), c.tensor("mat2")); }},
      {"conv1d", convolution},
      {"conv2d", convolution},
      {"conv3d", convolution},
      {"convolution", convolution},
      {"group_norm", group_norm},
      {"layer_norm", layer_norm},
      {"linear", linear},
      {"matmul", [](C c) { return ops::matmul(c.x(), c.tensor("other")); }},
      {"max_pool1d", max_pool(1)},
      {"max_pool2d", max_pool(2)},
      {"max_pool2d_with_indices", max_pool_with_indices(2)},
      {"max_pool3d", max_pool(3)},
      {"max_pool3d_with_indices", max_pool_with_indices(3)},
      {"mm", [](C c) { return ops::matmul(c.x(), c.tensor("mat2")); }},
      {"native_group_norm", native_group_norm},
      {"native_layer_norm", native_layer_norm},
      {"rms_norm", rms_norm},
      {"scaled_dot_product_attention", attention},
  };
}

}  // namespace supple::aten

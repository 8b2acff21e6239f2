#include "frontend/aten/windows.h"
#include "ops/convolution.h"
#include "ops/einsum.h"
#include "ops/linear.h"
#include "ops/pooling.h"
#include "ops/reduction.h"
#include "ops/scatter.h"
#include "ops/segments.h"

namespace supple::aten {
namespace {

using C = const Call&;

Value linear(C c) {
  const Value weight = c.tensor("weight");
  const Value matrix = weight.rank() == 2 ? ops::swap_axes(weight, 0, 1) : weight;
  if (!c.has("bias")) return ops::matmul(c.x(), matrix);
  // A 16-bit result is rounded once, after the bias.
  return ops::widened(c.x(), [&](Value x) {
    const auto wide = [&](Value y) {
      return y.dtype() == c.self().dtype() ? build::convert(y, x.dtype()) : y;
    };
    return ops::matmul(x, wide(matrix)) + wide(c.tensor("bias"));
  });
}

Value bilinear(C c) {
  const Value result = ops::einsum("...i,oij,...j->...o",
                                   {c.tensor("input1"), c.tensor("weight"), c.tensor("input2")});
  return c.has("bias") ? result + c.tensor("bias") : result;
}

Tensor einsum(C c) {
  const DType dtype = result_type(c.list("tensors"));
  Values operands;
  for (const Argument& each : c.list("tensors")) operands.push_back(each.value(c.graph, dtype));
  return Tensor(ops::einsum(c.text("equation"), operands, c.integers("path")))
      .with_guessed_layout();
}

auto add_product(std::string_view left, std::string_view right, bool sums_batches = false) {
  return [=](C c) {
    const Value product = sums_batches
                              ? ops::einsum("bij,bjk->ik", {c.tensor(left), c.tensor(right)})
                              : ops::matmul(c.tensor(left), c.tensor(right));
    const Value scaled = product * c["alpha"].value(c.graph, product.dtype());
    // With a beta of 0, even a NaN in `self` is ignored.
    return c.real("beta", 1) == 0
               ? scaled
               : scaled + ops::broadcast_to(c.x() * c.real("beta", 1), product.shape());
  };
}

Tensor convolve(C c, bool transposed) {
  const Value weight = c.tensor("weight");
  const bool batched = c.self().rank() != weight.rank() - 1;
  const Value x = batched ? c.x() : ops::unsqueeze(c.x(), 0);
  const Sizes window = part_of(weight.shape(), std::min(weight.rank(), 2), weight.rank());
  build::Sliding steps = sliding(c, window.size(), {1});
  if (const auto* mode = c["padding"].find<std::string>(); mode != nullptr && *mode == "same")
    ops::pad_to_same(steps, x, window);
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

Tensor convolution(C c) { return convolve(c, c.flag("transposed")); }
Tensor transposed_convolution(C c) { return convolve(c, true); }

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

auto adaptive_max_pool(size_t rank) {
  return [rank](C c) {
    const auto [values, positions] =
        ops::adaptive_max_pool(c.x(), c.per_axis("output_size", rank, {}));
    return Argument::List{laid_out_like_input(c, values), laid_out_like_input(c, positions)};
  };
}

auto adaptive_average_pool(size_t rank) {
  return [rank](C c) {
    return laid_out_like_input(
        c, ops::adaptive_average_pool(c.x(), c.per_axis("output_size", rank, {})));
  };
}

auto embedding_bag(bool is_public) {
  return [is_public](C c) {
    const Value table = c.tensor("weight"), indices = c.tensor("indices");
    const int64_t mode = c.integer("mode"), padding = c.integer("padding_idx", -1);
    if (mode < 0 || mode > 2) throw CompileError("there is no mode {}", mode);
    ops::BagOptions options{static_cast<ops::BagMode>(mode), c.tensor("per_sample_weights"),
                            c.flag("include_last_offset")};
    if (is_public ? c.has("padding_idx") : padding >= 0)
      options.padding = ops::checked_position(c.graph, padding, table.size(0), 0);
    const ops::Bags bags = ops::embedding_bag(table, indices, c.tensor("offsets"), options);
    // The others are for the backward pass. PyTorch's fast sum leaves the first of them empty.
    const bool is_fast = mode == 0 && !options.padding && table.dtype() != DType::F64;
    const auto integers = [&](Value x) {
      return build::convert(x, result_type({c["indices"], c["offsets"]}));
    };
    return Argument::List{
        bags.result, integers(ops::slice(bags.bag_of_index, 0, {0, is_fast ? 0 : indices.count()})),
        integers(bags.counts), integers(bags.chosen ? bags.chosen : bags.counts)};
  };
}

/// Scales down the rows of an embedding table that are looked up and are too long.
Value embedding_renorm(C c) {
  const Value table = c.x(), limit = c["max_norm"].value(c.graph, table.dtype());
  const Value rows = ops::take(table, c.tensor("indices"), 0, ops::Negative::Wraps);
  const Value norms = ops::vector_norm(rows, c.real("norm_type", 2), {{rows.rank() - 1}, true});
  return ops::put(table, {c.tensor("indices")}, {0},
                  ops::where(ops::less(limit, norms), rows * (limit / (norms + 1e-7)), rows),
                  ops::kReplace);
}

Tensor attention(C c) {
  const Value query = c.tensor("query");
  const Value scale =
      c.has("scale") ? c["scale"].value(c.graph, compute_type(query.dtype())) : Value();
  const double dropout = c.real("dropout_p", 0);
  const Value result = ops::attention(
      query, c.tensor("key"), c.tensor("value"),
      {c.tensor("attn_mask"), scale, c.flag("is_causal"), c.flag("enable_gqa"), dropout});
  if (dropout > 0) return result;
  // Where PyTorch's fused kernel applies, it lays the result out like the query.
  const Axes order = c["query"].as<Tensor>().memory_order();
  const bool is_fused = query.rank() == 4 && order.back() == 3 && result.shape() == query.shape();
  return is_fused ? Tensor(result, order) : Tensor(result);
}

}  // namespace

Table network_operators() {
  return {
      {"_adaptive_avg_pool2d", adaptive_average_pool(2)},
      {"_convolution", convolution},
      {"_embedding_bag", embedding_bag(false)},
      {"_embedding_bag_forward_only", embedding_bag(false)},
      {"adaptive_avg_pool1d", adaptive_average_pool(1)},
      {"adaptive_avg_pool2d", adaptive_average_pool(2)},
      {"adaptive_avg_pool3d", adaptive_average_pool(3)},
      {"adaptive_max_pool1d", adaptive_max_pool(1)},
      {"adaptive_max_pool2d", adaptive_max_pool(2)},
      {"adaptive_max_pool3d", adaptive_max_pool(3)},
      {"addbmm", add_product("batch1", "batch2", true)},
      {"addmm", add_product("mat1", "mat2")},
      {"avg_pool1d", average_pool(1)},
      {"avg_pool2d", average_pool(2)},
      {"avg_pool3d", average_pool(3)},
      {"baddbmm", add_product("batch1", "batch2")},
      {"bilinear", bilinear},
      {"bmm", [](C c) { return ops::matmul(c.x(), c.tensor("mat2")); }},
      {"conv1d", convolution},
      {"conv2d", convolution},
      {"conv3d", convolution},
      {"conv_transpose1d", transposed_convolution},
      {"conv_transpose2d", transposed_convolution},
      {"conv_transpose3d", transposed_convolution},
      {"convolution", convolution},
      {"einsum", einsum},
      {"embedding_bag", embedding_bag(true)},
      {"embedding_renorm", embedding_renorm},
      {"linear", linear},
      {"matmul", [](C c) { return ops::matmul(c.x(), c.tensor("other")); }},
      {"max_pool1d", max_pool(1)},
      {"max_pool1d_with_indices", max_pool_with_indices(1)},
      {"max_pool2d", max_pool(2)},
      {"max_pool2d_with_indices", max_pool_with_indices(2)},
      {"max_pool3d", max_pool(3)},
      {"max_pool3d_with_indices", max_pool_with_indices(3)},
      {"mm", [](C c) { return ops::matmul(c.x(), c.tensor("mat2")); }},
      {"scaled_dot_product_attention", attention},
  };
}

}  // namespace supple::aten

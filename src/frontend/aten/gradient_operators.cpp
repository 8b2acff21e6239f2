#include "frontend/aten/windows.h"
#include "ops/gradients.h"

/// Backward operators, and the forward forms that return what those need.
namespace supple::aten {
namespace {

using C = const Call&;
using List = Argument::List;

Value gradient(C c) { return c.tensor(c.has("grad_out") ? "grad_out" : "grad_output"); }

/// In the type that it is computed in. No value if the argument is None.
Value wide(Value x) { return x ? build::convert(x, compute_type(x.dtype())) : x; }

/// The results that `output_mask` asks for.
List masked(C c, const std::array<std::function<Value()>, 3>& results) {
  const std::vector<int64_t> wanted = c.integers("output_mask");
  List given(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (wanted.at(i) != 0) given[i] = results[i]();
  }
  return given;
}

Value per_channel(C c, std::string_view name) {
  return ops::along_axis(wide(c.tensor(name)), 1, c.self().rank());
}

List convolution_backward(C c) {
  const Value grad = gradient(c), x = c.x(), weights = c.tensor("weight");
  const build::Sliding steps = sliding(c, std::max(x.rank(), 2) - 2, {1});
  const int64_t groups = c.integer("groups");
  const bool transposed = c.flag("transposed");
  const auto of_input = [&] {
    return transposed
               ? ops::transposed_convolution_input_gradient(grad, x.shape(), weights, steps, groups)
               : ops::convolution_input_gradient(grad, x.shape(), weights, steps, groups);
  };
  const auto of_weights = [&] {
    return ops::convolution_weight_gradient(transposed ? x : grad, transposed ? grad : x,
                                            weights.shape(), steps, groups);
  };
  return masked(
      c, {of_input, of_weights, [&] { return ops::sum(grad, {ops::all_but_channels(x.rank())}); }});
}

auto max_pool_backward(int rank) {
  return [rank](C c) {
    return laid_out_like_input(
        c, ops::max_pool_gradient(gradient(c), c.self().shape(), c.tensor("indices"), rank));
  };
}

auto average_pool_backward(int rank) {
  return [rank](C c) {
    return laid_out_like_input(
        c, ops::average_pool_gradient(gradient(c), c.self().shape(), pooling(c, rank),
                                      c.flag("count_include_pad"), c.integer("divisor_override")));
  };
}

auto adaptive_average_pool_backward(int rank) {
  return [rank](C c) {
    return laid_out_like_input(
        c, ops::adaptive_average_pool_gradient(gradient(c), c.self().shape(), rank));
  };
}

auto padding_backward(ops::Border border) {
  return [border](C c) {
    const Sizes padding = c.sizes("padding");
    Value grad = gradient(c);
    for (int i = 0; i + 1 < std::ssize(padding); i += 2) {
      grad = ops::padding_gradient(grad, normalize_axis(-1 - i / 2, grad.rank()), padding[i],
                                   padding[i + 1], border);
    }
    return laid_out_like_input(c, build::reshape(grad, c.self().shape()));
  };
}

/// A norm's three gradients. Its weight and bias were shared along `shared`, and `of_input` takes
/// the gradient of `standard`.
List norm_backward(C c, Value standard, Value weight, const Axes& shared,
                   const std::function<Value(Value)>& of_input) {
  const Value grad = wide(gradient(c));
  const DType dtype = c.self().dtype();
  const auto total = [&](Value x) {
    return build::convert(ops::sum(x, {shared}), weight ? c.tensor("weight").dtype() : dtype);
  };
  return masked(c, {[&] { return build::convert(of_input(weight ? grad * weight : grad), dtype); },
                    [&] { return total(grad * standard); }, [&] { return total(grad); }});
}

List channel_norm_backward(C c, Value standard, const std::function<Value(Value)>& of_input) {
  return norm_backward(c, standard, c.has("weight") ? per_channel(c, "weight") : Value(),
                       ops::all_but_channels(standard.rank()), of_input);
}

List layer_norm_backward(C c) {
  const Value scale = wide(c.tensor("rstd"));
  const Value standard = (wide(c.x()) - wide(c.tensor("mean"))) * scale;
  const Axes all = build::identity_permutation(standard.rank());
  const auto first = all.end() - std::min(std::ssize(c.sizes("normalized_shape")), std::ssize(all));
  return norm_backward(c, standard, wide(c.tensor("weight")), {all.begin(), first}, [&](Value g) {
    return ops::standardization_gradient(g, standard, scale, {first, all.end()});
  });
}

List batch_norm_backward(C c) {
  const bool trains = c.flag("train");
  const Value scale =
      trains ? per_channel(c, "save_invstd")
             : 1 / ops::apply(Op::Sqrt, per_channel(c, "running_var") + c.real("eps", 1e-5));
  const Value standard =
      (wide(c.x()) - per_channel(c, trains ? "save_mean" : "running_mean")) * scale;
  return channel_norm_backward(c, standard, [&](Value g) {
    return trains
               ? ops::standardization_gradient(g, standard, scale, ops::all_but_channels(g.rank()))
               : g * scale;
  });
}

List group_norm_backward(C c) {
  const Shape shape = c.self().shape();
  const Size groups = c.integer("group");
  c.graph.require(gt(groups, 0), "there must be at least one group");
  const auto grouped = [&](Value x) {
    return build::reshape(x, {shape[0], groups, floor_div(c.size("C"), groups) * c.size("HxW")});
  };
  const Value scale = ops::unsqueeze(wide(c.tensor("rstd")), 2);
  const Value standard = (grouped(wide(c.x())) - ops::unsqueeze(wide(c.tensor("mean")), 2)) * scale;
  return channel_norm_backward(c, build::reshape(standard, shape), [&](Value g) {
    return build::reshape(ops::standardization_gradient(grouped(g), standard, scale, {2}), shape);
  });
}

ops::AttentionOptions attention_options(C c) {
  if (c.real("dropout_p", 0) > 0) throw CompileError("this form of attention has no dropout");
  const DType dtype = compute_type(c.tensor("query").dtype());
  return {c.tensor("attn_mask"), c.has("scale") ? c["scale"].value(c.graph, dtype) : Value(),
          c.flag("is_causal"), true};
}

List attention_forward(C c) {
  const Value q = c.tensor("query"), k = c.tensor("key");
  const ops::AttentionOptions options = attention_options(c);
  return {ops::attention(q, k, c.tensor("value"), options),
          ops::attention_normalizers(q, k, options)};
}

List attention_backward(C c) {
  const auto [q, k, v] =
      ops::attention_gradients(gradient(c), c.tensor("query"), c.tensor("key"), c.tensor("value"),
                               c.tensor("out"), c.tensor("logsumexp"), attention_options(c));
  return {q, k, v};
}

auto softmax_backward(Value (*function)(Value, Value, int)) {
  return [=](C c) {
    return function(gradient(c), c.tensor("output"), static_cast<int>(c.integer("dim")));
  };
}

Value embedding_backward(C c) {
  return ops::embedding_gradient(gradient(c), c.tensor("indices"), c.size("num_weights"),
                                 c.size("padding_idx"), c.flag("scale_grad_by_freq"));
}

}  // namespace

Table gradient_operators() {
  return {
      {"_adaptive_avg_pool2d_backward", adaptive_average_pool_backward(2)},
      {"_adaptive_avg_pool3d_backward", adaptive_average_pool_backward(3)},
      {"_log_softmax_backward_data", softmax_backward(ops::log_softmax_gradient)},
      {"_scaled_dot_product_flash_attention_for_cpu", attention_forward},
      {"_scaled_dot_product_flash_attention_for_cpu_backward", attention_backward},
      {"_softmax_backward_data", softmax_backward(ops::softmax_gradient)},
      {"adaptive_max_pool2d_backward", max_pool_backward(2)},
      {"adaptive_max_pool3d_backward", max_pool_backward(3)},
      {"avg_pool2d_backward", average_pool_backward(2)},
      {"avg_pool3d_backward", average_pool_backward(3)},
      {"convolution_backward", convolution_backward},
      {"embedding_dense_backward", embedding_backward},
      {"max_pool2d_with_indices_backward", max_pool_backward(2)},
      {"max_pool3d_with_indices_backward", max_pool_backward(3)},
      {"native_batch_norm_backward", batch_norm_backward},
      {"native_group_norm_backward", group_norm_backward},
      {"native_layer_norm_backward", layer_norm_backward},
      {"reflection_pad1d_backward", padding_backward(ops::Border::Reflect)},
      {"reflection_pad2d_backward", padding_backward(ops::Border::Reflect)},
      {"reflection_pad3d_backward", padding_backward(ops::Border::Reflect)},
      {"replication_pad1d_backward", padding_backward(ops::Border::Replicate)},
      {"replication_pad2d_backward", padding_backward(ops::Border::Replicate)},
      {"replication_pad3d_backward", padding_backward(ops::Border::Replicate)},
  };
}

}  // namespace supple::aten

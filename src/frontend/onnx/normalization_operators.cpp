#include "frontend/onnx/call.h"
#include "ops/gradients.h"
#include "ops/shape.h"

namespace supple::onnx {
namespace {

using C = const Call&;
using ops::apply;
using ops::like;
using ops::Over;

Values layer_norm(C c) {
  const int axis = c.axis(-1);
  const double epsilon = c.real("epsilon", 1e-5);
  Over over{{}, true};
  for (int i = axis; i < c[0].rank(); ++i) over.axes.push_back(i);
  const Value wide = build::convert(c[0], DType::F32);
  return {ops::layer_norm(c[0], axis, c[1], c.optional(2), epsilon), ops::mean(wide, over),
          1 / apply(Op::Sqrt, ops::variance(wide, over) + epsilon)};
}

Values batch_norm(C c) {
  const double epsilon = c.real("epsilon", 1e-5), momentum = c.real("momentum", 0.9);
  Value x = c[0];
  if (x.rank() == 1) x = ops::unsqueeze(x, 1);
  // Opset 7 may keep statistics for each element, rather than each channel.
  if (c.integer("spatial", 1) == 0) x = build::reshape(x, ops::merge_axes(x.shape(), 1, x.rank()));
  const auto normalized = [&](Value mean, Value variance) {
    return build::reshape(ops::batch_norm(x, mean, variance, c[1], c[2], epsilon), c[0].shape());
  };
  if (c.integer("training_mode", c.opset < 14 && c.node.outputs.size() > 1 ? 1 : 0) == 0)
    return {normalized(c[3], c[4])};
  const Value wide = build::convert(x, compute_type(x.dtype()));
  const Over others{ops::all_but_channels(x.rank())};
  const Value mean = ops::mean(wide, others), variance = ops::variance(wide, others);
  const auto like_input = [&](Value now) {
    return build::convert(build::reshape(now, c[3].shape()), c[3].dtype());
  };
  const auto running = [&](Value old, Value now) {
    return old * momentum + like_input(now) * (1 - momentum);
  };
  return {normalized(mean, variance), running(c[3], mean), running(c[4], variance),
          like_input(mean), like_input(variance)};
}

Value group_norm(C c) {
  const int64_t groups = c.integer("num_groups");
  if (groups < 1) throw CompileError("cannot have {} groups", groups);
  // Opset 18 has a scale and a bias for each group.
  const auto per_channel = [&](Value x) {
    return c.opset < 21 ? ops::repeat_each(x, 0, floor_div(c[0].size(1), groups)) : x;
  };
  return ops::group_norm(c[0], groups, per_channel(c[1]), per_channel(c[2]),
                         c.real("epsilon", 1e-5));
}

Value lp_norm(C c) {
  return ops::widened(c[0], [&](Value x) {
    const Over over{{c.axis(-1)}, true};
    const auto divided = [](Value a, Value b) {
      return a / ops::where(ops::equal(b, like(b, 0)), like(b, 1), b);
    };
    // Scaled first, the squares cannot overflow.
    const Value largest = ops::extreme(apply(Op::Abs, x), Op::Max, over);
    x = divided(x, ops::where(ops::is_infinite(largest), like(x, 1), largest));
    return divided(x, ops::vector_norm(x, static_cast<double>(c.integer("p", 2)), over));
  });
}

Value mean_variance_norm(C c) {
  const std::vector<int64_t> axes =
      c.has("axes") ? c.attribute("axes").integers : std::vector<int64_t>{0, 2, 3};
  const Over over = axes.empty() ? Over{build::identity_permutation(c[0].rank()), true}
                                 : ops::over(c[0], axes, true);
  return ops::widened(c[0], [&](Value x) {
    return (x - ops::mean(x, over)) /
           (apply(Op::Sqrt, ops::variance(x, over)) + c.real("epsilon", 1e-9));
  });
}

Value local_response_norm(C c) {
  const int64_t size = c.integer("size");
  if (size < 1 || c[0].rank() < 2) throw CompileError("needs channels, and a size of at least 1");
  const ops::Pooling neighbours{{size}, {{1}, {1}, {(size - 1) / 2}, {size / 2}}};
  return ops::widened(c[0], [&](Value x) {
    const Value energy =
        ops::move_axis(ops::average_pool(ops::move_axis(x * x, 1, -1), neighbours, true), -1, 1);
    return x / ops::power(energy * c.real("alpha", 1e-4) + c.real("bias", 1),
                          like(x, c.real("beta", 0.75)));
  });
}

}  // namespace

Table normalization_operators() {
  return {
      {"BatchNormalization", batch_norm},
      {"GroupNormalization", group_norm},
      {"InstanceNormalization",
       [](C c) {
         return ops::group_norm(c[0], c[1].count(), c[1], c[2], c.real("epsilon", 1e-5));
       }},
      {"LRN", local_response_norm},
      {"LayerNormalization", layer_norm},
      {"LpNormalization", lp_norm},
      {"MeanVarianceNormalization", mean_variance_norm},
      {"RMSNormalization",
       [](C c) { return ops::rms_norm(c[0], c.axis(-1), c[1], c.real("epsilon", 1e-5)); }},
  };
}

}  // namespace supple::onnx

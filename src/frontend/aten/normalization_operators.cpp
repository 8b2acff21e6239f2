#include <cfloat>

#include "frontend/aten/call.h"
#include "ops/normalization.h"
#include "ops/reduction.h"

namespace supple::aten {
namespace {

using C = const Call&;

int first_normalized_axis(C c) {
  const Shape wanted = c.sizes("normalized_shape"), shape = c.self().shape();
  Size fits = wanted.size() <= shape.size() ? 1 : 0;
  for (size_t i = 1; i <= std::min(wanted.size(), shape.size()); ++i)
    fits = both(fits, eq(wanted[wanted.size() - i], shape[shape.size() - i]));
  c.graph.require(fits, "the input of shape ", shape, " must end in ", wanted);
  return static_cast<int>(shape.size() - wanted.size());
}

/// A 16-bit input may have float32 parameters, and its saved statistics then follow those.
Value saved(C c, Value statistic) {
  for (const auto* name : {"weight", "bias", "running_mean"}) {
    if (c.has(name)) return build::convert(statistic, c[name].as<Tensor>().dtype());
  }
  return build::convert(statistic, c.self().dtype());
}

Value layer_norm(C c) {
  const int axis = first_normalized_axis(c);
  return ops::layer_norm(c.x(), axis, c.tensor("weight"), c.tensor("bias"), c.real("eps", 1e-5));
}

Argument::List native_layer_norm(C c) {
  const auto [mean, scale] = ops::moments(c.x(), first_normalized_axis(c), c.real("eps", 1e-5));
  return {layer_norm(c), saved(c, mean), saved(c, scale)};
}

Value rms_norm(C c) {
  const int axis = first_normalized_axis(c);
  return ops::rms_norm(c.x(), axis, c.tensor("weight"),
                       c.real("eps", c.self().dtype() == DType::F64 ? DBL_EPSILON : FLT_EPSILON));
}

void require_statistics(C c, bool measures) {
  if (c.has("running_mean") != c.has("running_var") || (!c.has("running_mean") && !measures))
    throw CompileError("needs both a running mean and a running variance");
}

/// The running mean and variance, moved toward those of the input over `axes`.
Values updated_statistics(C c, const Axes& axes) {
  const Value x = build::convert(c.x(), compute_type(c.self().dtype()));
  const Value momentum = c["momentum"].value(c.graph, x.dtype());
  const auto updated = [&](Value old, Value measured) {
    if (measured.rank() == 2) measured = ops::mean(measured, {{0}});
    const Value blend = build::convert(old, x.dtype()) * (-momentum + 1) + measured * momentum;
    // An empty input leaves them as they are.
    return ops::where(ops::scalar(c.graph, DType::Bool, eq(x.count(), 0)), old,
                      build::convert(blend, old.dtype()));
  };
  return {updated(c.tensor("running_mean"), ops::mean(x, {axes})),
          updated(c.tensor("running_var"), ops::variance(x, {axes}, 1))};
}

void write_statistics(C c, const Axes& axes) {
  if (!c.has("running_mean")) return;
  const Values updated = updated_statistics(c, axes);
  c["running_mean"].as<Tensor>().write(updated[0]);
  c["running_var"].as<Tensor>().write(updated[1]);
}

Axes all_but_channels(C c) {
  Axes axes = build::identity_permutation(c.self().rank());
  std::erase(axes, normalize_axis(1, c.self().rank()));
  return axes;
}

/// The result, and the mean and inverse deviation that the backward pass needs. Writes nothing.
Argument::List normalize_batch(C c, bool training) {
  require_statistics(c, training);
  const double epsilon = c.real("eps", 1e-5);
  const Value x = c.x(), mean = c.tensor("running_mean"), weight = c.tensor("weight");
  const Tensor result =
      laid_out_like_input(c, ops::batch_norm(x, training ? Value() : mean, c.tensor("running_var"),
                                             weight, c.tensor("bias"), epsilon));
  const Value none = saved(c, ops::positions(c.graph, {0}, 0));
  if (!training) return {result, none, none};
  const Value wide = build::convert(x, compute_type(x.dtype()));
  const ops::Over over{all_but_channels(c)};
  return {result, saved(c, ops::mean(wide, over)),
          saved(c, 1 / ops::apply(Op::Sqrt, ops::variance(wide, over) + epsilon))};
}

enum BatchNormForm : uint8_t { kTrains = 1, kHasReserve = 2, kReturnsStatistics = 4 };

auto native_batch_norm(unsigned form) {
  return [form](C c) {
    const bool training = (form & kTrains) != 0 || c.flag("training");
    Argument::List results = normalize_batch(c, training);
    if ((form & kHasReserve) != 0)
      results.emplace_back(ops::broadcast_to(ops::scalar(c.graph, DType::U8, 0), {0}));
    if ((form & kReturnsStatistics) != 0) {
      const Values statistics = training
                                    ? updated_statistics(c, all_but_channels(c))
                                    : Values{c.tensor("running_mean"), c.tensor("running_var")};
      results.insert(results.end(), statistics.begin(), statistics.end());
    } else if (training) {
      write_statistics(c, all_but_channels(c));
    }
    return results;
  };
}

Argument batch_norm(C c) {
  if (c.self().rank() >= 2) return native_batch_norm(0)(c)[0];
  c.graph.require(eq(c.x().count(), 0), "the input of shape ", c.self().shape(),
                  " has no channels");
  return c.x();
}

Argument instance_norm(C c) {
  if (!c.flag("use_input_stats")) return normalize_batch(c, false)[0];
  require_statistics(c, true);
  const Value result =
      ops::instance_norm(c.x(), c.tensor("weight"), c.tensor("bias"), c.real("eps", 1e-5));
  const Axes axes = all_but_channels(c);
  write_statistics(c, {axes.begin() + 1, axes.end()});
  return result;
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
  return {result, saved(c, build::reshape(mean, groups)), saved(c, build::reshape(scale, groups))};
}

}  // namespace

Table normalization_operators() {
  return {
      {"_batch_norm_no_update", native_batch_norm(kHasReserve)},
      {"_batch_norm_with_update", native_batch_norm(kTrains | kHasReserve)},
      {"_batch_norm_with_update_functional",
       native_batch_norm(kTrains | kHasReserve | kReturnsStatistics)},
      {"_native_batch_norm_legit", native_batch_norm(0)},
      {"_native_batch_norm_legit_functional", native_batch_norm(kReturnsStatistics)},
      {"_native_batch_norm_legit_no_training", native_batch_norm(0)},
      {"batch_norm", batch_norm},
      {"group_norm", group_norm},
      {"instance_norm", instance_norm},
      {"layer_norm", layer_norm},
      {"native_batch_norm", native_batch_norm(0)},
      {"native_group_norm", native_group_norm},
      {"native_layer_norm", native_layer_norm},
      {"rms_norm", rms_norm},
  };
}

}  // namespace supple::aten

#include "ops/convolution.h"

#include "ops/reduction.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

/// For the types that have no tuned kernel: one sum over the channels and the window.
Value convolution_as_sum(Value x, Value weights, const build::Sliding& sliding, int64_t groups) {
  Graph& graph = x.graph();
  const int space = x.rank() - 2;
  const auto on_all_axes = [](Sizes sizes, Size other) {
    sizes.insert(sizes.begin(), 2, other);
    return sizes;
  };
  x = build::pad(x, like(x, 0), on_all_axes(sliding.before, 0), on_all_axes(sliding.after, 0));
  const Sizes window = part_of(weights.shape(), 2, weights.rank());
  const Shape slid =
      build::window(x, Op::Add, on_all_axes(window, 1), on_all_axes(sliding.strides, 1),
                    on_all_axes(sliding.dilations, 1))
          .shape();
  graph.require(eq(mod(weights.size(0), groups), 0), "cannot split ", weights.size(0),
                " channels into ", Size(groups), " groups");

  // The terms are [batch, group, channel out, space..., channel in, window...].
  Shape terms = with_axis(slid, 1, groups);
  terms[2] = floor_div(weights.size(0), groups);
  const int first_summed = space + 3;
  terms.insert(terms.end(), weights.shape().begin() + 1, weights.shape().end());
  const auto at = build::axis_variable;
  Values index = {build::iota(graph, terms, at(0)),
                  build::iota(graph, terms, at(1) * weights.size(1) + at(first_summed))};
  Over summed{{first_summed}};
  Shape filters = terms;
  filters[0] = 1;
  for (int i = 0; i < space; ++i) {
    summed.axes.push_back(first_summed + 1 + i);
    filters[3 + i] = 1;
    index.push_back(build::iota(
        graph, terms,
        at(3 + i) * sliding.strides[i] + at(summed.axes.back()) * sliding.dilations[i]));
  }
  const Value total = sum(build::gather(x, index, build::identity_permutation(x.rank())) *
                              build::reshape(weights, filters),
                          summed);
  return build::reshape(total, merge_axes(total.shape(), 1, 3));
}

}  // namespace

Value convolution(Value x, Value weights, Value bias, const build::Sliding& sliding,
                  int64_t groups) {
  if (x.rank() < 3 || x.rank() != weights.rank() || x.dtype() != weights.dtype() ||
      x.dtype() == DType::Bool || groups <= 0) {
    throw CompileError(
        "needs an input and weights of one rank and one numeric type, but has {} and {}",
        type_text(x.dtype(), x.shape()), type_text(weights.dtype(), weights.shape()));
  }
  Graph& graph = x.graph();
  // Kernels are specialised to the weights' shape.
  for (const Size size : Shape(weights.shape())) {
    if (const std::optional<int64_t> value = graph.observed_value(size)) {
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
  if (compute_type(x.dtype()) != DType::F32) {
    const Value result = convolution_as_sum(x, weights, sliding, groups);
    return bias ? result + along_axis(build::convert(bias, x.dtype()), 1, x.rank()) : result;
  }
  const Value filters = move_axis(move_axis(build::convert(weights, DType::F32), 1, -1), 0, -1);
  return widened(x, [&](Value wide) {
    const Value result = build::conv(move_axis(wide, 1, -1), filters, sliding);
    return move_axis(bias ? result + build::convert(bias, DType::F32) : result, -1, 1);
  });
}

namespace {

/// With a stride of s, every s-th output comes from every s-th tap. Each such phase is a plain
/// convolution, which spares multiplying by the zeros between the inputs. A window that the stride
/// does not divide would need zero weights, and those would turn an infinite input into NaN.
bool splits_into_phases(Value weights, const build::Sliding& sliding, int i, int64_t groups) {
  const Size stride = sliding.strides.at(i);
  return weights.count().is_constant() && stride.is_constant() && stride.value() > 1 &&
         mod(weights.size(i + 2), stride) == 0 && sliding.dilations.at(i) == 1 &&
         ge(min(sliding.before.at(i), sliding.after.at(i)), 0) == 1 &&
         (groups == 1 || weights.size(1) != 1);
}

/// [(group, out), in, ..., (tap, phase), ...] -> [(group, phase, out), in, ..., tap, ...]
Value phases_to_channels(Value weights, int axis, Size phases, int64_t groups) {
  Shape shape = with_axis(weights.shape(), axis + 1, phases);
  shape[axis] = floor_div(shape[axis], phases);
  shape[0] = floor_div(shape[0], groups);
  weights = move_axis(build::reshape(weights, with_axis(shape, 0, groups)), axis + 2, 1);
  return build::reshape(weights, merge_axes(weights.shape(), 0, 3));
}

/// [..., place, ..., (group, phase, out)] -> [..., (place, phase), ..., (group, out)]
Value channels_to_phases(Value y, int axis, Size phases, int64_t groups) {
  Shape shape = without_axis(y.shape(), y.rank() - 1);
  shape.insert(shape.end(), {groups, phases, floor_div(y.size(-1), phases * groups)});
  y = move_axis(build::reshape(y, shape), -2, axis + 1);
  return build::reshape(y,
                        merge_axes(merge_axes(y.shape(), y.rank() - 2, y.rank()), axis, axis + 2));
}

}  // namespace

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
  const int space = x.rank() - 2;
  build::Sliding plain{Sizes(space, 1), sliding.dilations, Sizes(space), Sizes(space)};
  Sizes before(x.rank()), after(x.rank()), phases(space, 1);
  for (int i = space; i-- > 0;) {
    const int axis = i + 2;
    const Size stride = sliding.strides.at(i);
    if (splits_into_phases(weights, sliding, i, groups)) {
      phases[i] = stride;
      weights = phases_to_channels(weights, axis, stride, groups);
      plain.before[i] = plain.after[i] = weights.size(axis) - 1;
    } else {
      const Size reach = (weights.size(axis) - 1) * sliding.dilations.at(i);
      before[axis] = reach - sliding.before.at(i);
      after[axis] = reach - sliding.after.at(i) - (stride - 1);
      x = spread(x, axis, stride);
    }
    weights = flip(weights, axis);
  }
  if (bias) {
    const Value each = build::reshape(bias, {groups, 1, floor_div(bias.count(), groups)});
    bias = build::reshape(broadcast_to(each, {groups, product(phases), each.size(2)}),
                          {bias.count() * product(phases)});
  }
  Value y = move_axis(
      convolution(build::pad(x, like(x, 0), before, after), weights, bias, plain, groups), 1, -1);
  for (int i = 0; i < space; ++i) {
    if (phases[i] == 1) continue;
    y = channels_to_phases(y, i + 1, phases[i], groups);
    y = slice(y, i + 1, {sliding.before[i], y.size(i + 1) - sliding.before[i] - sliding.after[i]});
  }
  return move_axis(y, -1, 1);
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

#include "frontend/onnx/call.h"
#include "ops/fourier.h"
#include "ops/shape.h"

namespace supple::onnx {
namespace {

using C = const Call&;
using ops::apply;
using ops::like;
using ops::where;

Value in_output_type(C c, Value x) {
  return build::convert(x, element_type(c.integer("output_datatype", 1)));
}

Value window(C c, const std::vector<double>& weights) {
  const Value points = ops::window_points(c.graph, c.size(0), c.integer("periodic", 1) != 0);
  // Unlike PyTorch's, a periodic window of one point is its edge.
  const Value first = ops::scalar(c.graph, DType::Bool,
                                  both(eq(c.size(0), 1), c.integer("periodic", 1) != 0 ? 1 : 0));
  return in_output_type(c, ops::cosine_window(where(first, like(points, 0), points), weights));
}

Value hamming(C c) {
  if (c.opset < 29) return window(c, {25.0 / 46, -21.0 / 46});
  return window(c, {c.real("alpha", 0.54), -c.real("beta", 0.46)});
}

/// The last axis of `x` holds a real number, or the two parts of a complex one.
Value transform(C c, Value x, int axis, Size length, bool inverse, bool one_sided) {
  const int last = x.rank() - 1;
  const int64_t parts = c.pin(x.size(last));
  if (axis == last || (parts != 1 && parts != 2))
    throw CompileError("the last axis must have size 1 or 2, and is not one to transform");
  const ops::Scaling scaling = inverse ? ops::Scaling::Length : ops::Scaling::None;
  return ops::widened(ops::slice(x, last, {0, parts}), [&](Value y) {
    if (parts == 1 && one_sided && !inverse)
      return ops::fourier(build::reshape(y, ops::without_axis(y.shape(), last)), axis, length,
                          FourierKind::FromReal, scaling);
    y = ops::fit_axis(y, last, 2);
    if (inverse && one_sided)
      return ops::unsqueeze(ops::fourier(y, axis, length, FourierKind::ToReal, scaling), -1);
    y = ops::fourier(y, axis, length, inverse ? FourierKind::Inverse : FourierKind::Forward,
                     scaling);
    return one_sided ? ops::slice(y, axis, {0, floor_div(length, 2) + 1}) : y;
  });
}

Value dft(C c) {
  const int axis =
      c.optional(2) ? normalize_axis(c.pin(c.size(2)), c[0].rank()) : c.axis(c.opset < 20 ? 1 : -2);
  const bool inverse = c.integer("inverse", 0) != 0, one_sided = c.integer("onesided", 0) != 0;
  const Size given = c[0].size(axis), whole = inverse && one_sided ? 2 * (given - 1) : given;
  return transform(c, c[0], axis, c.optional(1) ? c.size(1) : whole, inverse, one_sided);
}

Value stft(C c) {
  // PyTorch's exporter leaves out the last axis of a real signal.
  const Value x = c[0].rank() == 2 ? ops::unsqueeze(c[0], -1) : c[0];
  if (x.rank() != 3) throw CompileError("needs a signal of rank 3, not {}", x.rank());
  const Size hop = c.size(1), samples = x.size(1), parts = c.pin(x.size(2));
  const Size length = c.optional(3) ? c.size(3) : c.optional(2) ? c[2].count() : samples;
  c.graph.require(both(gt(hop, 0), both(gt(length, 0), le(length, samples))),
                  "cannot take frames of ", length, " every ", hop, " from ", samples, " samples");
  const Size count = floor_div(samples - length, max(hop, 1)) + 1;
  const Value flat = ops::frames(build::reshape(x, {x.size(0), samples * parts}), count,
                                 length * parts, hop * parts);
  Value frames = build::reshape(flat, {x.size(0), count, length, parts});
  if (c.optional(2)) frames = frames * build::reshape(c[2], {length, 1});
  return transform(c, frames, 2, length, false, c.integer("onesided", 1) != 0);
}

Value mel_weights(C c) {
  const auto number = [&](size_t position) {
    return build::convert(build::reshape(c[position], {}), DType::F64);
  };
  const auto counting = [&](Size count) {
    return build::convert(ops::positions(c.graph, {count}, 0), DType::F64);
  };
  // Mels are a multiple of this logarithm, and the multiple cancels out.
  const Value low = apply(Op::Log1p, number(3) / 700), high = apply(Op::Log1p, number(4) / 700);
  const auto edge = [&](int offset) {
    const Value mels = low + (counting(c.size(0)) + offset) * (high - low) / (number(0) + 2);
    return apply(Op::Floor, (number(1) + 1) * apply(Op::Expm1, mels) * 700 / number(2));
  };
  const Value left = edge(0), peak = edge(1), right = edge(2), zero = like(low, 0);
  const Value bin = ops::unsqueeze(counting(floor_div(c.size(1), 2) + 1), 1);
  const Value slope =
      where(ops::less(bin, peak), (bin - left) / (peak - left), (right - bin) / (right - peak));
  return in_output_type(c, where(ops::equal(bin, peak), like(low, 1), ops::maximum(slope, zero)));
}

}  // namespace

Table signal_operators() {
  return {
      {"BlackmanWindow", [](C c) { return window(c, {0.42, -0.5, 0.08}); }},
      {"DFT", dft},
      {"HammingWindow", hamming},
      {"HannWindow", [](C c) { return window(c, {0.5, -0.5}); }},
      {"MelWeightMatrix", mel_weights},
      {"STFT", stft},
  };
}

}  // namespace supple::onnx

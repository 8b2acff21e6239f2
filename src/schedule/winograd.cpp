#include "schedule/winograd.h"

#include "graph/builder.h"

namespace supple::winograd {
namespace {

constexpr int kTaps = 3;

bool is_constant(Value value, int depth = 8) {
  return value.is(Op::Constant) ||
         (depth > 0 && !value->operands.empty() &&
          std::ranges::all_of(value->operands, [&](Value x) { return is_constant(x, depth - 1); }));
}

/// What a tap contributes to the filter's value at a point, over that point's Lagrange divisor.
double coefficient(int point, int tap) {
  constexpr std::array kPoints = {0.0, kNear, -kNear, kFar, -kFar};
  if (point == std::ssize(kPoints)) return tap == kTaps - 1 ? 1 : 0;
  double result = std::pow(kPoints[point], tap);
  for (int other = 0; other < std::ssize(kPoints); ++other) {
    if (other != point) result /= kPoints[point] - kPoints[other];
  }
  return result;
}

}  // namespace

bool suits(const Node& conv) {
  // With few channels the transforms outweigh the saving. With many, images are small, and the
  // time goes to reading weights.
  constexpr int64_t kLeastChannels = 32, kMostPairs = int64_t{256} * 256;
  const Value x = conv.operands[0], weights = conv.operands[1];
  const Sizes ones = {1, 1};
  if (weights.shape() != Shape{kTaps, kTaps, x.size(-1), weights.size(-1)} ||
      conv.attributes[attribute::kStrides] != ones ||
      conv.attributes[attribute::kDilations] != ones) {
    return false;
  }
  const int64_t in = x.size(-1).value(), out = weights.size(-1).value();
  return std::min(in, out) >= kLeastChannels && in * out <= kMostPairs && is_constant(weights);
}

Value transform_weights(Value weights) {
  constexpr int kWindow = kTaps * kTaps;
  std::vector<float> matrix;
  for (int plane = 0; plane < kPlanes; ++plane) {
    for (int tap = 0; tap < kWindow; ++tap) {
      matrix.push_back(static_cast<float>(coefficient(plane / kInputs, tap / kTaps) *
                                          coefficient(plane % kInputs, tap % kTaps)));
    }
  }
  const auto data =
      std::make_shared<Data>(Bytes::copy_of(matrix.data(), matrix.size() * sizeof(float)));
  const Size in = weights.size(2), out = weights.size(3);
  const Value product =
      build::matmul(build::constant(weights.graph(), DType::F32, {kPlanes, kWindow}, data),
                    build::reshape(weights, {kWindow, in * out}));
  return build::reshape(product, {kPlanes, in, out});
}

}  // namespace supple::winograd

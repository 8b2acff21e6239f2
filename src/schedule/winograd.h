#pragma once

#include "graph/graph.h"

/// Winograd's F(4x4, 3x3) gives 16 outputs for 36 multiplications, where the plain way takes 144.
namespace supple::winograd {

inline constexpr int kOutputs = 4, kInputs = 6, kPlanes = kInputs * kInputs;
/// The polynomials are evaluated at 0, +-kNear, +-kFar and infinity. These points are exact in
/// binary, and lose less precision than the customary 1 and 2.
inline constexpr double kNear = 0.625, kFar = 1.5;

/// Whether it applies to this Conv, and is worth weights that are four times as large.
bool suits(const Node& conv);

/// [3, 3, c, o] -> [36, c, o]
Value transform_weights(Value weights);

}  // namespace supple::winograd

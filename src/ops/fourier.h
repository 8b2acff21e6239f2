#pragma once

#include "ops/complex.h"

/// Fourier transforms in float32 and float64. A complex tensor is given as its pairs, so its axes
/// are counted from the front.
namespace supple::ops {

/// What a transform of n points is divided by: 1, the root of n, or n.
enum class Scaling : uint8_t { None, Root, Length };

/// Transforms `length` points along `axis`, which is first cropped, or padded with zeros, to fit.
Value fourier(Value x, int axis, Size length, FourierKind kind, Scaling scaling);

/// [batch, time] -> [batch, frame, length], with a frame every `hop` samples.
Value frames(Value signal, Size count, Size length, Size hop);
/// [batch, frame, length] -> [batch, time], the sum of frames that start `hop` samples apart.
Value overlap_add(Value frames, Size hop);

/// Crops `axis` to `length`, or pads it with zeros, after putting `before` zeros in front.
Value fit_axis(Value x, int axis, Size length, Size before = 0);

/// In float64, the points at which a window is sampled, from 0 to 1. A periodic one lacks the last.
Value window_points(Graph& graph, Size length, bool is_periodic);
/// The sum of weights[k] * cos(2 pi k t): the windows of Hann, Hamming and Blackman.
Value cosine_window(Value points, const std::vector<double>& weights);

}  // namespace supple::ops

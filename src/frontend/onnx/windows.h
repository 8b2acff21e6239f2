#pragma once

#include "frontend/onnx/call.h"

/// The attributes that convolutions and pools share.
namespace supple::onnx {

/// The attribute `auto_pad`.
std::string_view automatic_padding(const Call& c);
/// Of weights [out, in, window...].
Sizes window_of(Value weights);
/// How `window` moves over `x`, which is [batch, channel, space...].
build::Sliding sliding(const Call& c, Value x, const Sizes& window);

}  // namespace supple::onnx

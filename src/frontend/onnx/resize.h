#pragma once

#include "frontend/onnx/call.h"

namespace supple::onnx {

/// Resize, and the older Upsample.
Value resize(const Call& c);

}  // namespace supple::onnx

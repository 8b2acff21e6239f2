#pragma once

#include "frontend/aten/call.h"
#include "ops/pooling.h"

/// The arguments that convolutions and pools share with their backward operators.
namespace supple::aten {

build::Sliding sliding(const Call& c, size_t rank, const Sizes& default_strides);
ops::Pooling pooling(const Call& c, size_t rank);

}  // namespace supple::aten

#pragma once

#include "cpu/scope.h"

/// The loop nest of each form of kernel.
namespace supple::cpu {

void emit(Frame& frame, const Map& form);
void emit(Frame& frame, const Product& form);
void emit(Frame& frame, const Depthwise& form);
void emit(Frame& frame, const Attention& form);

}  // namespace supple::cpu

#pragma once

#include "cpu/frame.h"

/// The loop nest of each form of kernel.
namespace supple::cpu {

void emit(Frame& frame, const Map& form);
void emit(Frame& frame, const Product& form);
void emit(Frame& frame, const Depthwise& form);
void emit(Frame& frame, const Attention& form);
void emit(Frame& frame, const Scan& form);
void emit(Frame& frame, const Compact& form);
void emit(Frame& frame, const Scatter& form);

/// The arguments are in the order that `module.fbs` gives for each routine.
codegen::Launch routine_launch(const Kernel& kernel, const LibraryCall& form);

/// Emits a Map whose operands lie across its result, and otherwise nothing.
bool try_transposing(Frame& frame, Size work);

/// The same for a Map with rows much shorter than a vector. `cost` is that of one element.
bool try_interleaving(Frame& frame, Size work, int64_t cost);

/// For a Product that has Winograd panels: the other loop nest, and the sizes at which to use it.
void emit_winograd(Frame& frame, const Product& form);
Size winograd_repays(const Kernel& kernel);

}  // namespace supple::cpu

#pragma once

#include "codegen/program.h"
#include "module_generated.h"

namespace supple {

/// A variant and the blobs, code and weights, that it refers to.
struct Compiled {
  format::VariantT plan;
  std::vector<Bytes> blobs;
};

/// Writes the instructions that bind sizes, check them, lay out memory and launch the kernels.
/// Unless `may_borrow`, weights that belong to the user's model are copied.
Compiled write_plan(const Graph& graph, const std::vector<Step>& steps,
                    const codegen::Program& program, bool may_borrow);

/// Like (ids: i64[batch, seq]) -> f32[batch, 384].
std::string signature_of(const Graph& graph);

}  // namespace supple

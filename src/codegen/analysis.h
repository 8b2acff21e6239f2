#pragma once

#include <functional>

#include "schedule/kernel.h"

/// Questions about a kernel's terms, for choosing its loop nest.
namespace supple::codegen {

/// Calls `visit` once for each term under `root`, those that gathers look up included. It is not
/// called for the operands of a term for which it returns false.
void for_each_term(const Terms& terms, const Term* root,
                   const std::function<bool(const Term*)>& visit);

/// Whether the loads under `term` that depend on `index` step by at most `most` elements as it
/// grows.
bool is_contiguous_along(const Terms& terms, const Term* term, Size index, int64_t most = 1);

/// Up to this stride, whole vectors are read and shuffled, which is much faster than gathering.
inline constexpr int64_t kShortStride = 4;

/// The trips through a nest of loops.
Size steps_of(std::span<const Size> loops);

struct Reduction {
  const Term* term;
  /// How many of the kernel's loops it must be inside.
  size_t level;
};
std::vector<Reduction> reductions_of(const Kernel& kernel);

/// How many outer loops can be shared among tasks. A reduction that serves a whole row is done
/// once, by the task that owns the row.
size_t shareable_loops(const Kernel& kernel);

}  // namespace supple::codegen

#pragma once

#include "cpu/frame.h"

namespace supple::cpu {

/// A place in a loop nest: what the indices are there, and which terms are already in registers.
/// An inner scope is a copy, so nothing made inside a loop or a branch leaks out of it.
class Scope {
 public:
  explicit Scope(Frame& frame) : frame_(&frame) {}

  Scope with(Size index, Reg value) const;
  /// The index counts up from `first` across the lanes. At most one index does.
  Scope with_lanes(Size index, Reg first, Lanes lanes) const;
  Scope with_accumulator(Reg value) const;

  Reg size(Size size);
  Reg term(const Term* term);
  /// Computes now the reductions under `root` whose indices are all known, so inner loops need not.
  void hoist_reductions(const Term* root);
  /// Computes the kernel's term, and writes it to the result.
  void store_result();

 private:
  Reg compute(const Term& term);
  Reg literal(const Term& term);
  Reg load(const Term& term);
  Reg guard(const Term& term);
  Reg reduce(const Term& term);
  void accumulate(const Term& term, size_t depth, const Variable& total, bool along_lanes);
  Reg library_call(HostFunction function, Reg a, Reg b);
  Reg leaf(Size size, bool all_lanes);
  /// The value in the first lane, of a size that has a stride across them.
  Reg first_lane(Size size);

  Frame* frame_;
  std::vector<std::pair<Size, Reg>> indices_;
  Size lane_index_;
  Lanes lanes_;
  Reg accumulator_;
  std::unordered_map<const Term*, Reg> terms_;
};

/// Whether the loads under `term` that depend on `index` read adjacent elements as it grows.
bool is_contiguous_along(const Terms& terms, const Term* term, Size index);

/// Calls `visit` once for each term under `root`, those that gathers look up included. It is not
/// called for the operands of a term for which it returns false.
void for_each_term(const Terms& terms, const Term* root,
                   const std::function<bool(const Term*)>& visit);

}  // namespace supple::cpu

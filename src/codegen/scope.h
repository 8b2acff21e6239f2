#pragma once

#include "codegen/frame.h"

namespace supple::codegen {

/// A place in a loop nest: what the indices are there, and which terms are already in registers.
/// An inner scope is a copy, so nothing made inside a loop or a branch leaks out of it.
class Scope {
 public:
  explicit Scope(Frame& frame) : frame_(&frame) {}

  Scope with(Size index, Reg value) const;
  /// The index counts up from `first` across the lanes. At most one index does.
  Scope with_lanes(Size index, Reg first, Lanes lanes) const;
  Scope without_lanes() const;
  Scope with_accumulator(Reg value) const;

  Lanes lanes() const { return lanes_; }
  bool varies_across_lanes(const Term& term) const { return term.depends_on(lane_index_); }

  Reg size(Size size);
  Reg term(const Term* term);
  /// Gives a term a value that the loop nest has found by other means.
  void provide(const Term* term, Reg value) { terms_[term] = value; }
  /// Computes now the reductions under `root` whose indices are all known, so inner loops need not.
  void hoist_reductions(const Term* root);
  /// Computes the kernel's term, and writes it to the result.
  void store_result();
  /// The range of a window's taps that are not in the padding.
  std::pair<Reg, Reg> taps_inside(const WindowAxis& axis);

 private:
  Reg compute(const Term& term);
  Reg literal(const Term& term);
  Reg load(const Term& term);
  Reg guard(const Term& term);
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

}  // namespace supple::codegen

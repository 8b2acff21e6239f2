#include "cpu/kernels.h"

namespace supple::cpu {
namespace {

/// The elements of a long row that make one task.
constexpr int64_t kElementsPerTask = 4096, kReductionsPerTask = 64;

class MapEmitter {
 public:
  explicit MapEmitter(Frame& frame)
      : frame_(frame),
        b_(frame.b),
        loops_(frame.kernel.loops),
        shared_loops_(codegen::shareable_loops(frame.kernel)),
        vectorized_(!loops_.empty()) {
    const Terms& terms = frame.kernel.terms;
    for (const Term& term : terms.all())
      cost_ += term.kind == Term::Kind::Apply && has(term.op, kCostly) ? 8 : 1;
    for (const auto [term, level] : codegen::reductions_of(frame.kernel)) {
      elements_ = max(
          elements_, codegen::steps_of(part_of(loops_, 0, level)) * codegen::steps_of(term->loops));
      if (level < loops_.size() || level == 0) continue;
      reduces_each_element_ = true;
      // The lanes then run along the rows that are reduced, rather than across them.
      const bool is_narrow = loops_.back().extent().bounds().high <= codegen::kShortStride;
      if (is_long_row(*term, is_narrow ? codegen::kShortStride : 1) &&
          (is_narrow || !codegen::is_contiguous_along(terms, term, loops_.back())))
        vectorized_ = false;
    }
  }

  void emit() {
    const Size work = floor_div(elements_ * (cost_ + 4), frame_.target.lanes);
    if (try_interleaving(frame_, work, cost_) || try_transposing(frame_, work)) return;
    const bool splits_rows = vectorized_ && shared_loops_ == loops_.size();
    const size_t whole = splits_rows ? loops_.size() - 1 : shared_loops_;
    Sizes grid;
    for (size_t i = 0; i < whole; ++i) grid.push_back(loops_[i].extent());
    const int64_t piece = reduces_each_element_ ? kReductionsPerTask : kElementsPerTask;
    if (splits_rows) grid.push_back(ceil_div(loops_.back().extent(), piece));

    frame_.for_each_task(grid, work, [&](std::span<const Reg> task) {
      Scope scope(frame_);
      for (size_t i = 0; i < whole; ++i) scope = scope.with(loops_[i], task[i]);
      if (!splits_rows) return nest(scope, whole);
      const Reg begin = task.back() * piece;
      row(scope, begin, min(begin + piece, frame_.size(loops_.back().extent())));
    });
  }

 private:
  bool is_long_row(const Term& reduction, int64_t most_stride) const {
    const Size inner = reduction.loops.back();
    return inner.extent().bounds().high >= frame_.target.lanes / 2 &&
           codegen::is_contiguous_along(frame_.kernel.terms, reduction.operands[0], inner,
                                        most_stride);
  }

  void nest(Scope scope, size_t level) {
    if (level == loops_.size()) return scope.store_result();
    scope.hoist_reductions(frame_.kernel.term);
    const Reg extent = frame_.size(loops_[level].extent());
    if (vectorized_ && level + 1 == loops_.size()) return row(scope, b_.integer(0), extent);
    b_.loop(extent, [&](Reg at) { nest(scope.with(loops_[level], at), level + 1); });
  }

  void row(const Scope& scope, Reg begin, Reg end) {
    frame_.for_each_vector(
        begin, end, frame_.is_whole_vectors(loops_.back().extent()),
        [&](Reg at, Lanes lanes) { scope.with_lanes(loops_.back(), at, lanes).store_result(); });
  }

  Frame& frame_;
  Builder& b_;
  const Sizes& loops_;
  size_t shared_loops_;  // the outer loops, which threads share out
  bool vectorized_, reduces_each_element_ = false;
  Size elements_ = frame_.kernel.result.count();
  int64_t cost_ = 0;
};

}  // namespace

void emit(Frame& frame, const Map& /*form*/) { MapEmitter(frame).emit(); }

}  // namespace supple::cpu

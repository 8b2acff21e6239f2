#include "cpu/kernels.h"

namespace supple::cpu {
namespace {

/// The elements of a long row that make one task.
constexpr int64_t kElementsPerTask = 4096, kReductionsPerTask = 64;

class MapEmitter {
 public:
  explicit MapEmitter(Frame& frame)
      : frame_(frame), b_(frame.b), loops_(frame.kernel.loops), shared_loops_(loops_.size()) {
    const Terms& terms = frame.kernel.terms;
    bool rows_to_reduce = false;
    for_each_term(terms, frame.kernel.term, [&](const Term* term) {
      cost_ += term->kind == Term::Kind::Apply && has(term->op, kCostly) ? 8 : 1;
      if (term->kind != Term::Kind::Reduce) return true;
      size_t level = loops_.size();
      while (level > 0 && !term->depends_on(loops_[level - 1])) --level;
      Size steps = 1;
      for (size_t i = 0; i < level; ++i) steps = steps * loops_[i].extent();
      for (const Size loop : term->loops) steps = steps * loop.extent();
      elements_ = max(elements_, steps);
      // A reduction that serves a whole row is done once, by the task that owns the row.
      if (level < loops_.size() && !is_nested(*term))
        shared_loops_ = std::min(shared_loops_, level);
      if (level == loops_.size() && level > 0) {
        reduces_each_element_ = true;
        rows_to_reduce |= is_long_row(*term) && !is_contiguous_along(terms, term, loops_.back());
      }
      return true;
    });
    vectorized_ = !loops_.empty() && !rows_to_reduce;
  }

  void emit() {
    const bool splits_rows = vectorized_ && shared_loops_ == loops_.size();
    const size_t whole = splits_rows ? loops_.size() - 1 : shared_loops_;
    Sizes grid;
    for (size_t i = 0; i < whole; ++i) grid.push_back(loops_[i].extent());
    const int64_t piece = reduces_each_element_ ? kReductionsPerTask : kElementsPerTask;
    if (splits_rows) grid.push_back(ceil_div(loops_.back().extent(), piece));

    frame_.for_each_task(grid, floor_div(elements_ * (cost_ + 4), frame_.target.lanes),
                         [&](std::span<const Reg> task) {
                           Scope scope(frame_);
                           for (size_t i = 0; i < whole; ++i)
                             scope = scope.with(loops_[i], task[i]);
                           if (!splits_rows) return nest(scope, whole);
                           const Reg begin = task.back() * piece;
                           row(scope, begin,
                               min(begin + piece, frame_.size(loops_.back().extent())));
                         });
  }

 private:
  bool is_nested(const Term& reduction) const {
    return std::ranges::any_of(reduction.indices,
                               [&](Size index) { return std::ranges::count(loops_, index) == 0; });
  }

  bool is_long_row(const Term& reduction) const {
    const Size inner = reduction.loops.back();
    return inner.extent().bounds().high >= frame_.target.lanes / 2 &&
           is_contiguous_along(frame_.kernel.terms, reduction.operands[0], inner);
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
  bool vectorized_ = true, reduces_each_element_ = false;
  Size elements_ = frame_.kernel.result.count();
  int64_t cost_ = 0;
};

}  // namespace

void emit(Frame& frame, const Map& /*form*/) { MapEmitter(frame).emit(); }

}  // namespace supple::cpu

#include "cpu/frame.h"
#include "kernel/elementwise.h"

namespace supple::cpu {
namespace {

/// A sum takes this many steps before it is set aside, which bounds the growth of its error.
constexpr int64_t kSumBlock = 256;
constexpr int64_t kMaxUnrolledSteps = 9;

/// Under a vector loop each lane has its own reduction. Otherwise the lanes share one.
class ReductionEmitter {
 public:
  ReductionEmitter(Frame& frame, const Term& term, bool lanes_share)
      : frame_(frame),
        b_(frame.b),
        term_(term),
        lanes_share_(lanes_share),
        most_steps_(codegen::steps_of(term.loops).bounds().high) {}

  Reg emit(const Scope& scope) {
    const Variable total = start();
    accumulate(lanes_share_ ? scope.without_lanes() : scope, 0, total);
    return lanes_share_ ? kernel::combine_lanes(term_.op, total.get()) : total.get();
  }

 private:
  Variable start() {
    return Variable(b_.splat(kernel::identity(b_, term_.op, term_.dtype), frame_.target.lanes));
  }

  void accumulate(Scope scope, size_t depth, const Variable& total) {
    if (depth == term_.loops.size()) {
      const Reg value = scope.term(term_.operands[0]),
                combined = kernel::combine(term_.op, total.get(), value);
      const Reg mask = scope.lanes().mask;
      total.set(lanes_share_ && mask ? select(mask, combined, total.get()) : combined);
      return;
    }
    if (depth > 0) scope.hoist_reductions(term_.operands[0]);
    const Size loop = term_.loops[depth];
    const bool vectorized = lanes_share_ && depth + 1 == term_.loops.size();
    if (!vectorized && most_steps_ <= kMaxUnrolledSteps && loop.extent().is_constant() &&
        most_steps_ > 0) {
      for (int64_t i = 0; i < loop.extent().value(); ++i)
        accumulate(scope.with(loop, b_.integer(i)), depth + 1, total);
      return;
    }
    const auto run = [&](Reg begin, Reg end, const Variable& into) {
      if (!vectorized)
        return b_.loop(begin, end, 1,
                       [&](Reg at) { accumulate(scope.with(loop, at), depth + 1, into); });
      frame_.for_each_vector(begin, end, frame_.is_whole_vectors(loop.extent()),
                             [&](Reg at, Lanes lanes) {
                               accumulate(scope.with_lanes(loop, at, lanes), depth + 1, into);
                             });
    };
    const Reg extent = frame_.size(loop.extent());
    const int64_t block = kSumBlock * (vectorized ? frame_.target.lanes : 1);
    if (term_.op != Op::Add || !is_float(term_.dtype) || most_steps_ <= block)
      return run(b_.integer(0), extent, total);
    b_.loop(b_.integer(0), extent, block, [&](Reg begin) {
      const Variable part = start();
      run(begin, min(begin + block, extent), part);
      total.set(total.get() + part.get());
    });
  }

  Frame& frame_;
  Builder& b_;
  const Term& term_;
  bool lanes_share_;
  int64_t most_steps_;
};

}  // namespace

Reg Frame::reduce(const Scope& scope, const Term& reduction) {
  return ReductionEmitter(*this, reduction, !scope.varies_across_lanes(reduction)).emit(scope);
}

}  // namespace supple::cpu

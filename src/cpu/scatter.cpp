#include "cpu/kernels.h"
#include "kernel/elementwise.h"

namespace supple::cpu {
namespace {

/// A task owns a band of the result's rows. It copies them, and then applies the updates that fall
/// there, in order. So no two threads write one place, and a repeated position is deterministic.
class ScatterEmitter {
 public:
  ScatterEmitter(Frame& frame, const Scatter& form)
      : frame_(frame),
        b_(frame.b),
        form_(form),
        row_(frame.kernel.loops[0]),
        column_(frame.kernel.loops[1]) {}

  void emit() {
    const Size rows = row_.extent(), updates = form_.update.extent(), bands = band_count();
    const Size work = (rows + updates) * (ceil_div(column_.extent(), frame_.target.lanes) + 1);
    frame_.for_each_task({bands}, work, [&](std::span<const Reg> task) {
      const Reg height = frame_.size(ceil_div(rows, bands));
      top_ = min(task[0] * height, frame_.size(rows));
      bottom_ = min(top_ + height, frame_.size(rows));
      copy_band();
      if (form_.ascending) {
        const Reg first = first_update_from(top_);
        return apply_updates(first, first_update_from(bottom_));
      }
      const Reg each = frame_.size(floor_div(updates, max(form_.parts, 1)));
      const Reg first = select(frame_.size(gt(form_.parts, 1)) == 1, task[0] * each, b_.integer(0));
      apply_updates(first, first + each);
    });
  }

 private:
  enum Operands : uint8_t { kOld, kPositions, kUpdates };

  Reg operand(Scope scope, Operands which) const {
    return scope.term(frame_.kernel.operands[which].term);
  }

  Size band_count() const {
    constexpr int64_t kElementsPerBand = 16384, kColumnsPerBand = 32, kMostBands = 16;
    if (form_.ascending)
      return clamp(ceil_div(row_.extent() * column_.extent(), kElementsPerBand), 1,
                   max(row_.extent(), 1));
    // Otherwise every task reads every position of its part, which repays only for wide rows.
    return select(gt(form_.parts, 1), form_.parts,
                  clamp(floor_div(column_.extent(), kColumnsPerBand), 1, kMostBands));
  }

  void for_each_column(const Scope& scope, const std::function<void(const Scope&, Reg)>& body) {
    frame_.for_each_vector(
        b_.integer(0), frame_.size(column_.extent()), frame_.is_whole_vectors(column_.extent()),
        [&](Reg at, Lanes lanes) { body(scope.with_lanes(column_, at, lanes), at); });
  }

  void copy_band() {
    const auto copy = [&](const Scope& scope, Reg /*column*/) {
      scope.with_accumulator(operand(scope, kOld)).store_result();
    };
    if (column_.extent() != 1)
      return b_.loop(top_, bottom_, 1,
                     [&](Reg at) { for_each_column(Scope(frame_).with(row_, at), copy); });
    frame_.for_each_vector(top_, bottom_, false, [&](Reg at, Lanes lanes) {
      copy(Scope(frame_).with(column_, b_.integer(0)).with_lanes(row_, at, lanes), {});
    });
  }

  /// A binary search.
  Reg first_update_from(Reg row) {
    const Size updates = form_.update.extent();
    const Variable found(b_.integer(0)), left(frame_.size(updates));
    b_.loop(b_.integer(64), [&](Reg /*step*/) {
      b_.branch(left.get() >= 1, [&] {
        const Reg half = b_.shift_right(left.get(), 1), middle = found.get() + half;
        const Reg is_before = operand(Scope(frame_).with(form_.update, middle), kPositions) < row;
        found.set(select(is_before, middle + 1, found.get()));
        left.set(select(is_before, left.get() - half - 1, half));
      });
    });
    return found.get();
  }

  void in_band(Reg position, const std::function<void()>& then) {
    b_.branch((top_ <= position) & (position < bottom_), then);
  }

  void update(Pointer place, Reg value, Lanes lanes) {
    b_.store(place,
             form_.combiner == Op::Select
                 ? value
                 : kernel::combine(form_.combiner, b_.load(place, lanes), value),
             lanes);
  }

  void apply_updates(Reg first, Reg end) {
    if (column_.extent() == 1) return apply_single_elements(first, end);
    b_.loop(first, end, 1, [&](Reg number) {
      Scope scope = Scope(frame_).with(form_.update, number);
      const Reg position = scope.term(frame_.kernel.operands[kPositions].term);
      in_band(position, [&] {
        for_each_column(scope, [&](const Scope& inner, Reg at) {
          update(frame_.destination() + position * frame_.size(column_.extent()) + at,
                 operand(inner, kUpdates), inner.lanes());
        });
      });
    });
  }

  /// Positions and values are computed a vector at a time, and only the writes are scalar.
  void apply_single_elements(Reg first, Reg end) {
    const int width = frame_.target.lanes;
    const Pointer positions = b_.stack(DType::I64, width),
                  values = b_.stack(frame_.kernel.result.dtype(), width);
    frame_.for_each_vector(first, end, false, [&](Reg at, Lanes lanes) {
      const Scope scope =
          Scope(frame_).with(column_, b_.integer(0)).with_lanes(form_.update, at, lanes);
      b_.store(positions, operand(scope, kPositions), frame_.all_lanes());
      b_.store(values, operand(scope, kUpdates), frame_.all_lanes());
      b_.loop(lanes.mask ? end - at : b_.integer(width), [&](Reg i) {
        const Reg position = b_.load(positions + i);
        in_band(position,
                [&] { update(frame_.destination() + position, b_.load(values + i), {}); });
      });
    });
  }

  Frame& frame_;
  Builder& b_;
  const Scatter& form_;
  Size row_, column_;
  Reg top_, bottom_;
};

}  // namespace

void emit(Frame& frame, const Scatter& form) { ScatterEmitter(frame, form).emit(); }

}  // namespace supple::cpu

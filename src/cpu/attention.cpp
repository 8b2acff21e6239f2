#include <limits>

#include "cpu/kernels.h"
#include "kernel/elementwise.h"
#include "kernel/math.h"

namespace supple::cpu {
namespace {

/// A task is one block of one head's queries. The head's keys and values are packed into panels,
/// once for all its blocks, and only that block's scores ever exist:
///
///     scores = queries x keys;  weights = exp(scores - their row's maximum)
///     result = weights x values / their row's sum
class AttentionEmitter {
 public:
  AttentionEmitter(Frame& frame, const Attention& form)
      : frame_(frame),
        b_(frame.b),
        form_(form),
        query_(frame.kernel.loops[1]),
        feature_(frame.kernel.loops[3]),
        lanes_(frame.target.lanes),
        key_vectors_(2),
        value_vectors_(feature_.extent().is_constant()
                           ? frame.target.tile_vectors(feature_.extent().value())
                           : frame.target.wide_tile_vectors()),
        key_width_(key_vectors_ * lanes_),
        value_width_(value_vectors_ * lanes_),
        padded_keys_(ceil_div(form.key.extent(), key_width_) * key_width_),
        padded_depth_(ceil_div(form.depth, lanes_) * lanes_),
        value_panels_(ceil_div(feature_.extent(), value_width_)) {}

  void emit() {
    const Sizes& loops = frame_.kernel.loops;
    keys_ = frame_.scratch(DType::F32, padded_keys_ * padded_depth_);
    values_ = frame_.scratch(DType::F32, value_panels_ * form_.key.extent() * value_width_);
    scores_ = frame_.scratch(DType::F32, padded_keys_ * kBlock);
    table_ = b_.stack(DType::I64, kBlock);
    factors_ = b_.stack(DType::F32, kBlock);

    const Variable packed_head(b_.integer(-1));
    const Size heads = loops[0].extent() * loops[2].extent();
    const Size work = floor_div(
        heads * (query_.extent() + 8) * padded_keys_ * (form_.depth + feature_.extent() + 40),
        2 * lanes_);
    frame_.for_each_task({loops[0].extent(), loops[2].extent(), ceil_div(query_.extent(), kBlock)},
                         work, [&](std::span<const Reg> task) {
                           const Scope scope =
                               Scope(frame_).with(loops[0], task[0]).with(loops[2], task[1]);
                           const Reg head = task[0] * frame_.size(loops[2].extent()) + task[1];
                           b_.branch(~(packed_head.get() == head), [&] {
                             pack_keys(scope);
                             pack_values(scope);
                             packed_head.set(head);
                           });
                           const Reg first = task[2] * kBlock,
                                     count = min(frame_.size(query_.extent()) - first, kBlock);
                           score(scope, first, count);
                           b_.loop(count, [&](Reg i) { weigh(scope.with(query_, first + i), i); });
                           mix(scope, first, count);
                         });
  }

 private:
  static constexpr int64_t kBlock = 60;

  Reg key_count() { return frame_.size(form_.key.extent()); }
  Pointer score_row(Reg i) { return scores_ + i * frame_.size(padded_keys_); }

  Pointer row_of(const Operand& operand, Scope scope) {
    return frame_.buffer(operand.stored) + scope.size(operand.offset);
  }

  Lanes lanes_within(Size extent, Reg at, int64_t multiple) {
    return mod(extent, multiple) == 0 ? frame_.all_lanes()
                                      : frame_.first_lanes(frame_.size(extent) - at);
  }

  /// [key, depth] -> [panel, depth, key]. Lanes past the last key repeat it, and are never used.
  void pack_keys(const Scope& scope) {
    const Reg depth = frame_.size(padded_depth_);
    b_.loop(b_.integer(0), frame_.size(padded_keys_), lanes_, [&](Reg key) {
      const Reg column = key & (key_width_ - 1);
      const Pointer panel = keys_ + (key - column) * depth + column;
      b_.loop(b_.integer(0), depth, lanes_, [&](Reg d) {
        const Lanes lanes = lanes_within(form_.depth, d, lanes_);
        std::vector<Reg> block;
        block.reserve(lanes_);
        for (int64_t i = 0; i < lanes_; ++i) {
          block.push_back(b_.load(
              row_of(form_.k, scope.with(form_.key, min(key + i, key_count() - 1))) + d, lanes));
        }
        block = kernel::transpose(block);
        for (int64_t i = 0; i < lanes_; ++i) b_.store(panel + (d + i) * key_width_, block[i]);
      });
    });
  }

  /// [key, feature] -> [panel, key, feature]
  void pack_values(const Scope& scope) {
    b_.loop(frame_.size(value_panels_), [&](Reg panel) {
      b_.loop(key_count(), [&](Reg key) {
        const Pointer from = row_of(form_.v, scope.with(form_.key, key)),
                      to = values_ + (panel * key_count() + key) * value_width_;
        for (int64_t j = 0; j < value_width_; j += lanes_) {
          const Reg at = panel * value_width_ + j;
          b_.store(to + j, b_.load(from + at, lanes_within(feature_.extent(), at, value_width_)));
        }
      });
    });
  }

  void for_each_tile(int vectors, Reg count, const std::function<void(Reg start, Reg rows)>& body) {
    const int rows = frame_.target.tile_rows(vectors);
    b_.loop(b_.integer(0), count, rows, [&](Reg start) { body(start, min(count - start, rows)); });
  }

  void score(const Scope& scope, Reg first, Reg count) {
    b_.loop(count, [&](Reg i) {
      b_.store(table_ + i, row_of(form_.q, scope.with(query_, first + i)).address());
    });
    b_.loop(b_.integer(0), key_count(), key_width_, [&](Reg key) {
      for_each_tile(key_vectors_, count, [&](Reg start, Reg rows) {
        frame_.tiles.call(key_vectors_, {.rows = rows,
                                         .table = table_ + start,
                                         .depth = frame_.size(form_.depth),
                                         .panel = keys_ + key * frame_.size(padded_depth_),
                                         .sums = score_row(start) + key,
                                         .sums_stride = frame_.size(padded_keys_)});
      });
    });
  }

  /// Turns one row of scores into weights, and notes what will normalise them.
  void weigh(Scope scope, Reg i) {
    const Pointer row = score_row(i);
    const Reg scale = scope.term(frame_.kernel.operands[0].term),
              lowest = b_.real(-std::numeric_limits<double>::infinity());
    const Variable largest(b_.splat(lowest, frame_.target.lanes)),
        total(b_.splat(b_.real(0), frame_.target.lanes));
    frame_.for_each_vector(
        b_.integer(0), key_count(), frame_.is_whole_vectors(form_.key.extent()),
        [&](Reg key, Lanes lanes) {
          Reg value = b_.load(row + key, frame_.all_lanes()) * scale;
          if (frame_.kernel.operands.size() > 1)
            value = value +
                    scope.with_lanes(form_.key, key, lanes).term(frame_.kernel.operands[1].term);
          if (lanes.mask) value = select(lanes.mask, value, lowest);
          b_.store(row + key, value);
          // A NaN is passed over here, and reaches the total through its own
          // exponential.
          largest.set(max(value, largest.get()));
        });
    Reg shift = kernel::combine_lanes(Op::Max, largest.get());
    shift = select(shift == lowest, b_.real(0), shift);
    b_.loop(b_.integer(0), key_count(), lanes_, [&](Reg key) {
      const Reg weight = kernel::exp(b_.load(row + key, frame_.all_lanes()) - shift);
      b_.store(row + key, weight);
      total.set(total.get() + weight);
    });

    // The total is at least 1, unless it is NaN, or 0 because every score is minus infinity.
    const Reg sum = kernel::combine_lanes(Op::Add, total.get());
    Reg zeroed = form_.nan_rows == NanRows::Keep ? key_count() == 0 : sum == 0;
    if (form_.nan_rows == NanRows::Zero) {
      zeroed = zeroed | ~(sum == sum);
      b_.branch(~(sum == sum), [&] {
        b_.loop(b_.integer(0), key_count(), lanes_,
                [&](Reg key) { b_.store(row + key, b_.real(0), frame_.all_lanes()); });
      });
    }
    b_.store(factors_ + i, select(zeroed, b_.real(0), b_.real(1) / sum));
    b_.store(table_ + i, row.address());
  }

  void mix(const Scope& scope, Reg first, Reg count) {
    const Pointer sums =
        b_.stack(DType::F32, frame_.target.tile_rows(value_vectors_) * value_width_);
    b_.loop(frame_.size(value_panels_), [&](Reg panel) {
      const Reg column = panel * value_width_;
      const Reg columns = mod(feature_.extent(), value_width_) == 0
                              ? b_.integer(value_width_)
                              : min(frame_.size(feature_.extent()) - column, value_width_);
      for_each_tile(value_vectors_, count, [&](Reg start, Reg rows) {
        frame_.tiles.call(value_vectors_, {.rows = rows,
                                           .table = table_ + start,
                                           .depth = key_count(),
                                           .panel = values_ + column * key_count(),
                                           .sums = sums,
                                           .sums_stride = b_.integer(value_width_)});
        b_.loop(rows, [&](Reg i) {
          const Reg factor = b_.load(factors_ + start + i);
          frame_.for_each_vector(
              b_.integer(0), columns, frame_.is_whole_vectors(feature_.extent()),
              [&](Reg j, Lanes lanes) {
                const Reg value = b_.load(sums + i * value_width_ + j, frame_.all_lanes()) * factor;
                scope.with(query_, first + start + i)
                    .with_lanes(feature_, column + j, lanes)
                    .with_accumulator(value)
                    .store_result();
              });
        });
      });
    });
  }

  Frame& frame_;
  Builder& b_;
  const Attention& form_;
  Size query_, feature_;
  int64_t lanes_;
  int key_vectors_, value_vectors_;
  int64_t key_width_, value_width_;
  Size padded_keys_, padded_depth_, value_panels_;
  Pointer keys_, values_, scores_, table_, factors_;
};

}  // namespace

void emit(Frame& frame, const Attention& form) { AttentionEmitter(frame, form).emit(); }

}  // namespace supple::cpu

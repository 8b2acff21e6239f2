#include <limits>

#include "cuda/frame.h"
#include "kernel/math.h"

namespace supple::cuda {
namespace {

/// A block takes 16 queries of one head, four to a warp, and passes once over the keys:
///
///     for each tile of 32 keys, staged in shared memory with their values:
///       each lane scores one key against the warp's queries
///       the running maximum, total and sums are rescaled, and the tile is added
class AttentionEmitter {
 public:
  AttentionEmitter(Frame& frame, const Attention& form)
      : frame_(frame),
        b_(frame.b),
        form_(form),
        query_(frame.kernel.loops[1]),
        feature_(frame.kernel.loops[3]),
        depth_(form.depth.value()),
        features_(feature_.extent().value()),
        parts_((features_ + kWarpSize - 1) / kWarpSize),
        key_stride_(depth_ | 1) {}

  void emit() {
    const Sizes& loops = frame_.kernel.loops;
    queries_ = b_.shared(DType::F32, (kQueries * depth_) + (kWarpSize * (key_stride_ + features_)));
    keys_ = queries_ + kQueries * depth_;
    values_ = keys_ + kWarpSize * key_stride_;
    const Size group = Size::index("group", ceil_div(query_.extent(), kQueries));
    frame_.for_each_block({loops[0], loops[2], group}, kWarps * kWarpSize, [&](Scope scope) {
      const Reg first = scope.size(group) * kQueries;
      lane_ = frame_.thread() & (kWarpSize - 1);
      slot_ = frame_.thread() / kWarpSize * kRows;
      std::vector<Row> rows;
      rows.reserve(kRows);
      for (int64_t i = 0; i < kRows; ++i) rows.push_back(start_row(first + slot_ + i));
      b_.barrier();
      stage(scope, form_.q, query_, first, kQueries, depth_, queries_, depth_);
      b_.loop(b_.integer(0), frame_.size(form_.key.extent()), kWarpSize, [&](Reg key) {
        b_.barrier();
        stage(scope, form_.k, form_.key, key, kWarpSize, depth_, keys_, key_stride_);
        stage(scope, form_.v, form_.key, key, kWarpSize, features_, values_, features_);
        b_.barrier();
        add_tile(scope, key, rows);
      });
      for (const Row& row : rows) finish(scope, row);
    });
  }

 private:
  static constexpr int64_t kWarps = 4, kRows = 4, kQueries = kWarps * kRows;

  struct Row {
    Reg query;
    Variable largest, total;     // the total is this lane's share
    std::vector<Variable> sums;  // of features lane, lane + 32, ...
  };

  Reg lowest() { return b_.real(-std::numeric_limits<double>::infinity()); }

  Row start_row(Reg query) {
    Row row{query, Variable(lowest()), Variable(b_.real(0)), {}};
    for (int64_t part = 0; part < parts_; ++part) row.sums.emplace_back(b_.real(0));
    return row;
  }

  /// Copies `count` rows into shared memory. Those past the end are zeros.
  void stage(const Scope& scope, const Operand& operand, Size index, Reg first, int64_t count,
             int64_t width, Pointer to, int64_t stride) {
    frame_.for_each_thread(b_.integer(count * width), [&](Reg flat) {
      const Reg row = b_.convert(b_.convert(flat, DType::U32) / width, DType::I64),
                column = flat - row * width;
      const Reg last = frame_.size(index.extent() - 1);
      const Pointer from = frame_.buffer(operand.stored) +
                           scope.with(index, min(first + row, last)).size(operand.offset);
      const Reg value = b_.load(from + column, {}, true);
      b_.store(to + row * stride + column, select(first + row <= last, value, b_.real(0)));
    });
  }

  void add_tile(const Scope& scope, Reg first_key, const std::vector<Row>& rows) {
    std::vector<Variable> scores;
    scores.reserve(kRows);
    for (int64_t i = 0; i < kRows; ++i) scores.emplace_back(b_.real(0));
    b_.loop(b_.integer(depth_), [&](Reg d) {
      const Reg key = b_.load(keys_ + lane_ * key_stride_ + d);
      for (int64_t i = 0; i < kRows; ++i) {
        const Reg query = b_.load(queries_ + (slot_ + i) * depth_ + d);
        scores[i].set(fma(query, key, scores[i].get()));
      }
    });
    std::vector<Reg> weights;
    weights.reserve(kRows);
    for (int64_t i = 0; i < kRows; ++i)
      weights.push_back(weigh(scope, first_key + lane_, rows[i], scores[i].get()));
    b_.loop(b_.integer(kWarpSize), [&](Reg key) {
      std::vector<Reg> values;
      values.reserve(parts_);
      for (int64_t part = 0; part < parts_; ++part)
        values.push_back(
            b_.load(values_ + key * features_ + min(lane_ + part * kWarpSize, features_ - 1)));
      for (int64_t i = 0; i < kRows; ++i) {
        const Reg weight = frame_.from_lane(weights[i], key);
        for (int64_t part = 0; part < parts_; ++part)
          rows[i].sums[part].set(fma(weight, values[part], rows[i].sums[part].get()));
      }
    });
  }

  Reg weigh(const Scope& outer, Reg key, const Row& row, Reg score) {
    const Reg last_key = frame_.size(form_.key.extent() - 1);
    Scope scope = outer.with(query_, min(row.query, frame_.size(query_.extent() - 1)))
                      .with(form_.key, min(key, last_key));
    score = score * scope.term(frame_.kernel.operands[0].term);
    if (frame_.kernel.operands.size() > 1)
      score = score + scope.term(frame_.kernel.operands[1].term);
    score = select(key <= last_key, score, lowest());
    // A NaN is passed over here, and reaches the total through its own exponential.
    const Reg before = row.largest.get(),
              largest = frame_.combine_warp(Op::Max, max(score, before));
    const Reg shift = select(largest == lowest(), b_.real(0), largest);
    const Reg weight = kernel::exp(score - shift), decay = kernel::exp(before - shift);
    row.largest.set(largest);
    row.total.set(fma(row.total.get(), decay, weight));
    for (const Variable& sum : row.sums) sum.set(sum.get() * decay);
    return weight;
  }

  void finish(const Scope& scope, const Row& row) {
    const Reg total = frame_.combine_warp(Op::Add, row.total.get());
    Reg zeroed =
        form_.nan_rows == NanRows::Keep ? frame_.size(form_.key.extent()) == 0 : total == 0;
    if (form_.nan_rows == NanRows::Zero) zeroed = zeroed | ~(total == total);
    for (int64_t part = 0; part < parts_; ++part) {
      const Reg feature = lane_ + part * kWarpSize,
                value = select(zeroed, b_.real(0), row.sums[part].get() / total);
      b_.branch((feature < features_) & (row.query < frame_.size(query_.extent())), [&] {
        scope.with(query_, row.query)
            .with(feature_, feature)
            .with_accumulator(value)
            .store_result();
      });
    }
  }

  Frame& frame_;
  Builder& b_;
  const Attention& form_;
  Size query_, feature_;
  int64_t depth_, features_, parts_;
  int64_t key_stride_;  // odd, so that the lanes' keys lie in different banks
  Pointer queries_, keys_, values_;
  Reg lane_, slot_;
};

}  // namespace

void emit(Frame& frame, const Attention& form) { AttentionEmitter(frame, form).emit(); }

}  // namespace supple::cuda

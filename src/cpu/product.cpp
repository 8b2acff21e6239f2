#include "cpu/kernels.h"
#include "schedule/layout.h"

namespace supple::cpu {
namespace {

/// Matrix products and convolutions. A task is one block of rows against one panel:
///
///     for each chunk of the depth that fits in the cache:
///       for each tile of rows:
///         sums += rows x chunk, while the next chunk is fetched
///         after the last chunk: run the epilogue on the sums, and store
class ProductEmitter {
 public:
  ProductEmitter(Frame& frame, const Product& form)
      : frame_(frame),
        b_(frame.b),
        form_(form),
        batch_(frame.kernel.loops[0]),
        row_(frame.kernel.loops[1]),
        column_(frame.kernel.loops[2]),
        width_(form.panel_width),
        vectors_(static_cast<int>(width_ / frame.target.lanes)),
        tile_rows_(frame.target.tile_rows(vectors_)),
        by_offsets_(form.grouped && form.depth.value() < kFewChannels) {
    for (const WindowAxis& axis : form.window) taps_ *= axis.taps;
    choose_chunks();
  }

  void emit() {
    const Size rows = row_.extent(), panels = form_.panel_count;
    // Equal blocks of whole tiles. There are enough to share out even if there is one panel.
    const Size tiles = ceil_div(rows, tile_rows_);
    const Size wanted_blocks =
        max(ceil_div(tiles, kTableRows / tile_rows_),
            min(floor_div(kLeastTasks, max(panels * batch_.extent(), 1)), floor_div(tiles, 2)));
    block_rows_ = max(ceil_div(tiles, max(wanted_blocks, 1)), 1) * tile_rows_;
    const Size blocks = ceil_div(rows, block_rows_);
    // Each thread streams through all of the smaller operand, and its share of the larger.
    const Size rows_outside = ge(rows, form_.columns * taps_);
    const Size work =
        floor_div(batch_.extent() * (rows + 2) * panels * vectors_ * (form_.depth * taps_ + 8), 2);

    table_ = frame_.scratch(DType::I64, kTableRows * (by_offsets_ ? 1 : taps_));
    sums_ = frame_.scratch(DType::F32, kTableRows * width_);
    if (by_offsets_) fill_offsets();
    const Variable table_holds(b_.integer(-1));
    const Sizes grid = {batch_.extent(), select(rows_outside, blocks, panels),
                        select(rows_outside, panels, blocks)};
    frame_.for_each_task(grid, work, [&](std::span<const Reg> task) {
      const Reg outside = frame_.size(rows_outside) == 1;
      const Reg block = select(outside, task[1], task[2]),
                panel = select(outside, task[2], task[1]);
      const Reg first_row = block * frame_.size(block_rows_);
      const Reg count = min(frame_.size(block_rows_), frame_.size(rows) - first_row);
      const Scope scope = Scope(frame_).with(batch_, task[0]);
      const Reg key = task[0] * frame_.size(blocks) + block;
      b_.branch(~(table_holds.get() == key), [&] {
        fill_table(scope, first_row, count);
        table_holds.set(key);
      });
      multiply(scope, task[0], panel, first_row, count);
    });
  }

 private:
  static constexpr int64_t kLeastTasks = 8;

  /// A chunk is several whole taps, or else a part of one.
  void choose_chunks() {
    const int64_t most = frame_.target.cache_bytes / 4 / (width_ * byte_width(DType::F32));
    if (by_offsets_) {
      chunk_taps_ = taps_;
      return;
    }
    pieces_ = max(ceil_div(form_.depth, most), 1);
    piece_depth_ = ceil_div(form_.depth, pieces_);
    if (taps_ > 1 && pieces_ == 1) {
      const int64_t chunks = ceil_div(Size(taps_), most / form_.depth.value()).value();
      chunk_taps_ = ceil_div(Size(taps_), chunks).value();
    }
  }

  void fill_offsets() {
    const Size k = Size::index("k", form_.depth * taps_);
    Shape shape;
    for (const WindowAxis& axis : form_.window) shape.emplace_back(axis.taps);
    shape.push_back(form_.depth);
    const Index position = delinearize(k, shape);
    Size offset = position.back() * form_.depth_stride;
    for (size_t i = 0; i < form_.window.size(); ++i)
      offset = offset + position[i] * form_.window[i].dilation * form_.window[i].stride;
    offsets_ = frame_.scratch(DType::I64, k.extent());
    b_.loop(frame_.size(k.extent()),
            [&](Reg at) { b_.store(offsets_ + at, Scope(frame_).with(k, at).size(offset)); });
  }

  /// Writes where each tap of each row starts. A tap in the padding reads zeros.
  void fill_table(const Scope& outer, Reg first_row, Reg count) {
    const Lanes lanes{frame_.target.lanes / 2};
    const Reg input = frame_.buffer(form_.input.stored).address();
    b_.loop(b_.integer(0), count, lanes.count, [&](Reg at) {
      Scope scope = outer.with_lanes(row_, first_row + at, lanes);
      const Variable entry(at);
      const Reg origin = scope.size(form_.input.offset);
      std::vector<Reg> firsts;
      firsts.reserve(form_.window.size());
      for (const WindowAxis& axis : form_.window)
        firsts.push_back(axis.padded ? scope.size(axis.first) : Reg());
      const std::function<void(size_t, Reg, Reg)> along = [&](size_t i, Reg offset, Reg inside) {
        if (by_offsets_ || i == form_.window.size()) {
          const Reg address = input + offset * byte_width(DType::F32);
          b_.store(
              table_ + entry.get(),
              inside ? select(inside, address, b_.zeros(form_.depth.value()).address()) : address,
              lanes);
          entry.set(entry.get() + kTableRows);
          return;
        }
        const WindowAxis& axis = form_.window[i];
        b_.loop(b_.integer(axis.taps), [&](Reg tap) {
          const Reg shift = tap * frame_.size(axis.dilation);
          Reg holds = inside;
          if (axis.padded) {
            const Reg position = firsts[i] + shift,
                      within = (position >= 0) & (position < frame_.size(axis.extent));
            holds = inside ? inside & within : within;
          }
          along(i + 1, axis.taps == 1 ? offset : offset + shift * frame_.size(axis.stride), holds);
        });
      };
      along(0, origin, {});
    });
  }

  void multiply(const Scope& scope, Reg batch, Reg panel, Reg first_row, Reg count) {
    const Reg depth = frame_.size(form_.depth), tiles = ceil_div(count, tile_rows_);
    const Reg panel_number = batch * frame_.size(form_.panel_count) + panel;
    const Pointer weights = frame_.buffer(form_.panels) + panel_number * depth * (taps_ * width_);
    const bool one_chunk = pieces_ == 1 && chunk_taps_ == taps_;
    // The tiles share the fetching of the next chunk, which follows this one in memory.
    const int64_t row_bytes = width_ * byte_width(DType::F32);
    const Reg ahead_step = min(ceil_div(b_.integer(row_bytes), tiles), kAlignment);

    b_.loop(b_.integer(0), b_.integer(taps_), chunk_taps_, [&](Reg tap) {
      b_.loop(frame_.size(pieces_), [&](Reg piece) {
        const Reg skip = piece * frame_.size(piece_depth_),
                  taps = min(b_.integer(taps_) - tap, chunk_taps_);
        const Reg run = by_offsets_ ? depth * taps_ : min(frame_.size(piece_depth_), depth - skip);
        const Reg steps = by_offsets_ ? run : run * taps;
        const Pointer chunk = weights + (tap * depth + skip) * width_;
        const Reg is_last = (tap + taps == taps_) & (piece + 1 == frame_.size(pieces_));
        b_.loop(tiles, [&](Reg tile) {
          const Reg start = tile * tile_rows_, rows = min(count - start, tile_rows_);
          const Pointer sums = one_chunk ? sums_ : sums_ + start * width_;
          frame_.tiles.call(vectors_,
                            {.rows = rows,
                             .table = table_ + tap * kTableRows + start,
                             .taps = taps,
                             .skip = skip,
                             .offsets = offsets_,
                             .depth = run,
                             .panel = chunk,
                             .sums = sums,
                             .sums_stride = b_.integer(width_),
                             .resumes = ~(tap + piece == 0),
                             .ahead = chunk.as(DType::U8) + steps * (tile * ahead_step + row_bytes),
                             .ahead_step = ahead_step});
          b_.branch(is_last, [&] { epilogue(scope, batch, panel, first_row + start, rows, sums); });
        });
      });
    });
  }

  void epilogue(const Scope& outer, Reg batch, Reg panel, Reg first_row, Reg rows, Pointer sums) {
    const Reg columns = frame_.size(form_.columns), start = panel * width_;
    const Reg first_column = form_.grouped ? batch * columns + start : start;
    const Reg count =
        mod(form_.columns, width_) == 0 ? b_.integer(width_) : min(columns - start, width_);
    frame_.for_each_vector(b_.integer(0), count, frame_.is_whole_vectors(form_.columns),
                           [&](Reg j, Lanes lanes) {
                             // With rows inside, what belongs to the columns alone, such as a bias,
                             // is loaded once.
                             b_.loop(rows, [&](Reg i) {
                               const Reg sum = b_.load(sums + i * width_ + j, frame_.all_lanes());
                               outer.with(row_, first_row + i)
                                   .with_lanes(column_, first_column + j, lanes)
                                   .with_accumulator(sum)
                                   .store_result();
                             });
                           });
  }

  Frame& frame_;
  Builder& b_;
  const Product& form_;
  Size batch_, row_, column_;
  int64_t width_;
  int vectors_, tile_rows_;
  bool by_offsets_;
  int64_t taps_ = 1, chunk_taps_ = 1;
  Size pieces_ = 1, piece_depth_ = form_.depth, block_rows_;
  Pointer table_, sums_, offsets_;
};

}  // namespace

void emit(Frame& frame, const Product& form) { ProductEmitter(frame, form).emit(); }

}  // namespace supple::cpu

#include "schedule/winograd.h"

#include "cpu/kernels.h"

namespace supple::cpu {
namespace {

using namespace winograd;
using Line = std::vector<Reg>;

Reg scale_add(double factor, Reg a, Reg b) { return fma(a, constant(a, factor), b); }

Line transform_inputs(const Line& d) {
  constexpr double kNear2 = kNear * kNear, kFar2 = kFar * kFar;
  const auto outer = [&](int i) {
    return scale_add(kNear2 * kFar2, d[i], scale_add(-(kNear2 + kFar2), d[i + 2], d[i + 4]));
  };
  Line result = {outer(0)};
  for (const auto& [point, other_squared] : {std::pair(kNear, kFar2), std::pair(kFar, kNear2)}) {
    const Reg even = scale_add(-other_squared, d[2], d[4]),
              odd = scale_add(-other_squared, d[1], d[3]);
    result.insert(result.end(), {scale_add(point, odd, even), scale_add(-point, odd, even)});
  }
  result.push_back(outer(1));
  return result;
}

Line transform_outputs(const Line& m) {
  const Reg near_even = m[1] + m[2], near_odd = m[1] - m[2], far_even = m[3] + m[4],
            far_odd = m[3] - m[4];
  return {m[0] + near_even + far_even, scale_add(kFar, far_odd, near_odd * kNear),
          scale_add(kFar * kFar, far_even, near_even * (kNear * kNear)),
          scale_add(kFar * kFar * kFar, far_odd, scale_add(kNear * kNear * kNear, near_odd, m[5]))};
}

/// Applies `transform` down the columns of a 6 x 6 patch, and then along the rows.
void transform_patch(Line (*transform)(const Line&), const std::function<Reg(int64_t)>& load,
                     const std::function<void(int64_t, Reg)>& store) {
  std::vector<Line> columns;
  for (int x = 0; x < kInputs; ++x) {
    Line column;
    for (int y = 0; y < kInputs; ++y) column.push_back(load((y * kInputs) + x));
    columns.push_back(transform(column));
  }
  int64_t position = 0;
  for (size_t y = 0; y < columns[0].size(); ++y) {
    Line row;
    for (const Line& column : columns) row.push_back(column[y]);
    for (const Reg value : transform(row)) store(position++, value);
  }
}

/// A patch is 4 x 4 outputs. A task is one block of patches against one panel:
///
///     transform each patch's inputs into 36 planes, once for all panels
///     for each plane: sums = inputs x weights
///     transform each patch's sums into outputs, run the epilogue, and store
class WinogradEmitter {
 public:
  WinogradEmitter(Frame& frame, const Product& form)
      : frame_(frame),
        b_(frame.b),
        form_(form),
        row_(frame.kernel.loops[1]),
        column_(frame.kernel.loops[2]),
        height_(frame.kernel.anchor.size(1)),
        width_(frame.kernel.anchor.size(2)),
        depth_(form.depth.value()),
        padded_depth_(static_cast<int64_t>(align_up(depth_, frame.target.lanes))),
        vectors_(static_cast<int>(form.panel_width / frame.target.lanes)),
        tile_rows_(frame.target.tile_rows(vectors_)),
        most_patches_(kTilesInBlock * tile_rows_),
        input_plane_((most_patches_ * padded_depth_) + kSkew),
        sum_plane_((most_patches_ * form.panel_width) + kSkew) {}

  void emit() {
    frame_.launch.method = "Winograd";
    const Size patches =
        frame_.kernel.anchor.size(0) * ceil_div(height_, kOutputs) * ceil_div(width_, kOutputs);
    const Size tiles = max(ceil_div(patches, tile_rows_), 1);
    const Size block = ceil_div(tiles, ceil_div(tiles, kTilesInBlock)) * tile_rows_;
    inputs_ = frame_.scratch(DType::F32, kPlanes * input_plane_);
    sums_ = frame_.scratch(DType::F32, kPlanes * sum_plane_);
    sources_ = frame_.scratch(DType::I64, kPlanes * most_patches_);
    table_ = b_.stack(DType::I64, most_patches_);
    b_.loop(b_.integer(most_patches_),
            [&](Reg i) { b_.store(table_ + i, (inputs_ + i * padded_depth_).address()); });

    const Variable transformed(b_.integer(-1));
    const Size work = patches * form_.panel_count * (kPlanes * depth_ * vectors_);
    frame_.for_each_task(
        {ceil_div(patches, block), form_.panel_count}, work, [&](std::span<const Reg> task) {
          const Reg first = task[0] * frame_.size(block),
                    count = min(frame_.size(block), frame_.size(patches) - first);
          b_.branch(~(transformed.get() == task[0]), [&] {
            b_.loop(count, [&](Reg i) { read_patch(locate(first + i), i); });
            transformed.set(task[0]);
          });
          multiply(task[1], count);
          b_.loop(count, [&](Reg i) { write_patch(locate(first + i), i, task[1]); });
        });
  }

 private:
  static constexpr int64_t kTilesInBlock = 4;
  /// Keeps the planes out of one another's cache sets.
  static constexpr int64_t kSkew = 16;

  struct Patch {
    Reg row;            // of its first output
    Reg height, width;  // less than 4 at the edges
  };

  Patch locate(Reg number) {
    const Reg across = frame_.size(ceil_div(width_, kOutputs)),
              down = frame_.size(ceil_div(height_, kOutputs));
    const Reg height = frame_.size(height_), width = frame_.size(width_), strip = number / across;
    const Reg image = strip / down, y = (strip - image * down) * kOutputs,
              x = (number - strip * across) * kOutputs;
    return {(image * height + y) * width + x, min(height - y, kOutputs), min(width - x, kOutputs)};
  }

  Scope at_row(Reg row) {
    return Scope(frame_).with(frame_.kernel.loops[0], b_.integer(0)).with(row_, row);
  }

  void read_patch(const Patch& patch, Reg i) {
    Scope scope = at_row(patch.row);
    const WindowAxis &down = form_.window[0], &across = form_.window[1];
    const Pointer origin = frame_.buffer(form_.input.stored) + scope.size(form_.input.offset),
                  sources = sources_ + i * kPlanes;
    const Reg top = scope.size(down.first), left = scope.size(across.first),
              zeros = b_.zeros(padded_depth_).address();
    const auto within = [&](Reg position, const WindowAxis& axis) {
      return (position >= 0) & (position < frame_.size(axis.extent));
    };
    b_.loop(b_.integer(kInputs), [&](Reg y) {
      for (int64_t x = 0; x < kInputs; ++x) {
        const Pointer source =
            origin + y * frame_.size(down.stride) + frame_.size(across.stride * x);
        b_.store(sources + y * kInputs + x,
                 select(within(top + y, down) & within(left + x, across), source.address(), zeros));
      }
    });
    b_.loop(b_.integer(0), b_.integer(depth_), frame_.target.lanes, [&](Reg channel) {
      const Lanes lanes = depth_ == padded_depth_
                              ? frame_.all_lanes()
                              : frame_.first_lanes(b_.integer(depth_) - channel);
      transform_patch(
          transform_inputs,
          [&](int64_t n) {
            return b_.load(b_.pointer(b_.load(sources + n), DType::F32) + channel, lanes);
          },
          [&](int64_t n, Reg value) {
            b_.store(inputs_ + i * padded_depth_ + channel + n * input_plane_, value);
          });
    });
  }

  void multiply(Reg panel, Reg count) {
    const int64_t plane_size = depth_ * form_.panel_width,
                  row_bytes = form_.panel_width * byte_width(DType::F32);
    const Reg tiles = ceil_div(count, tile_rows_),
              ahead_step = min(ceil_div(b_.integer(row_bytes), tiles), kAlignment);
    b_.loop(b_.integer(kPlanes), [&](Reg plane) {
      const Pointer weights =
          frame_.buffer(form_.winograd_panels) + (panel * kPlanes + plane) * plane_size;
      b_.loop(tiles, [&](Reg tile) {
        const Reg start = tile * tile_rows_;
        frame_.tiles.call(
            vectors_, {.rows = min(count - start, tile_rows_),
                       .table = table_ + start,
                       .skip = plane * input_plane_,
                       .depth = b_.integer(depth_),
                       .panel = weights,
                       .sums = sums_ + plane * sum_plane_ + start * form_.panel_width,
                       .sums_stride = b_.integer(form_.panel_width),
                       .ahead = (weights + plane_size).as(DType::U8) + tile * ahead_step * depth_,
                       .ahead_step = ahead_step});
      });
    });
  }

  void write_patch(const Patch& patch, Reg i, Reg panel) {
    const Lanes all = frame_.all_lanes();
    const Pointer outputs = b_.stack(DType::F32, int64_t{kOutputs} * kOutputs * all.count);
    const Reg start = panel * form_.panel_width,
              count = min(frame_.size(form_.columns) - start, form_.panel_width);
    b_.loop(b_.integer(0), count, all.count, [&](Reg j) {
      Reg total;
      transform_patch(
          transform_outputs,
          [&](int64_t n) {
            return b_.load(sums_ + i * form_.panel_width + j + n * sum_plane_, all);
          },
          [&](int64_t n, Reg value) {
            b_.store(outputs + n * all.count, value);
            total = total ? total + value : value;
          });
      // The transforms would spread an infinity or a NaN over the whole patch.
      b_.branch(b_.any(~(total * 0 == 0)), [&] { convolve_plainly(i, panel, j, outputs); });
      const Lanes lanes =
          frame_.is_whole_vectors(form_.columns) ? all : frame_.first_lanes(count - j);
      b_.loop(patch.height, [&](Reg y) {
        b_.loop(patch.width, [&](Reg x) {
          const Reg value = b_.load(outputs + (y * kOutputs + x) * all.count, all);
          at_row(patch.row + y * frame_.size(width_) + x)
              .with_lanes(column_, start + j, lanes)
              .with_accumulator(value)
              .store_result();
        });
      });
    });
  }

  void convolve_plainly(Reg i, Reg panel, Reg j, Pointer outputs) {
    constexpr int64_t kTaps = 3;
    const Lanes all = frame_.all_lanes();
    b_.loop(b_.integer(int64_t{kOutputs} * kOutputs), [&](Reg output) {
      const Variable sum(b_.splat(b_.real(0), all.count));
      b_.loop(b_.integer(kTaps * kTaps), [&](Reg tap) {
        const Reg source =
            (output / kOutputs + tap / kTaps) * kInputs + output % kOutputs + tap % kTaps;
        const Pointer input = b_.pointer(b_.load(sources_ + i * kPlanes + source), DType::F32);
        const Pointer weights = frame_.buffer(form_.panels) +
                                (panel * (kTaps * kTaps) + tap) * (depth_ * form_.panel_width) + j;
        b_.loop(b_.integer(depth_), [&](Reg k) {
          sum.set(
              fma(b_.load(input + k), b_.load(weights + k * form_.panel_width, all), sum.get()));
        });
      });
      b_.store(outputs + output * all.count, sum.get());
    });
  }

  Frame& frame_;
  Builder& b_;
  const Product& form_;
  Size row_, column_, height_, width_;
  int64_t depth_, padded_depth_;
  int vectors_;
  int64_t tile_rows_, most_patches_, input_plane_, sum_plane_;
  Pointer inputs_, sums_, sources_, table_;
};

}  // namespace

void emit_winograd(Frame& frame, const Product& form) { WinogradEmitter(frame, form).emit(); }

Size winograd_repays(const Kernel& kernel) {
  // Below this, reading the larger weights takes longer than the plain multiplications.
  constexpr int64_t kLeastOutputs = 48;
  const Value result = kernel.anchor;
  return both(ge(kernel.loops[1].extent(), kLeastOutputs),
              ge(min(result.size(1), result.size(2)), kOutputs - 1));
}

}  // namespace supple::cpu

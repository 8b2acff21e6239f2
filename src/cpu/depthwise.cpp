#include "cpu/kernels.h"

namespace supple::cpu {
namespace {

/// A task is one output row. Channels fill the lanes, and a strip of adjacent outputs is held in
/// registers, so that each input is loaded once for all the windows that cover it.
class DepthwiseEmitter {
 public:
  DepthwiseEmitter(Frame& frame, const Depthwise& form)
      : frame_(frame),
        b_(frame.b),
        form_(form),
        loops_(frame.kernel.loops),
        x_(loops_[loops_.size() - 2]),
        channel_(loops_.back()),
        across_(form.window.back()),
        strip_(frame.target.registers / 4) {}

  void emit() {
    Sizes grid;
    for (size_t i = 0; i + 2 < loops_.size(); ++i) grid.push_back(loops_[i].extent());
    int64_t taps = 1;
    for (const WindowAxis& axis : form_.window) taps *= axis.taps;
    const Pointer finished = b_.stack(DType::F32, strip_ * frame_.target.lanes);

    frame_.for_each_task(
        grid, floor_div(frame_.kernel.result.count() * (taps + 8), frame_.target.lanes),
        [&](std::span<const Reg> task) {
          Scope row(frame_);
          for (size_t i = 0; i < grid.size(); ++i) row = row.with(loops_[i], task[i]);
          const Reg width = frame_.size(x_.extent());
          b_.loop(b_.integer(0), width, strip_, [&](Reg x) {
            frame_.for_each_vector(
                b_.integer(0), frame_.size(channel_.extent()),
                frame_.is_whole_vectors(channel_.extent()), [&](Reg channel, Lanes lanes) {
                  convolve_strip(row.with(x_, x).with(channel_, channel), channel, lanes, finished);
                  b_.loop(min(width - x, strip_), [&](Reg i) {
                    const Reg sum = b_.load(finished + i * lanes.count, frame_.all_lanes());
                    row.with(x_, x + i)
                        .with_lanes(channel_, channel, lanes)
                        .with_accumulator(sum)
                        .store_result();
                  });
                });
          });
        });
  }

 private:
  void convolve_strip(Scope scope, Reg channel, Lanes lanes, Pointer finished) {
    std::vector<Variable> sums;
    sums.reserve(strip_);
    for (int64_t i = 0; i < strip_; ++i) sums.emplace_back(b_.splat(b_.real(0), lanes.count));
    const Reg first_x = scope.size(across_.first);

    // Taps along the outer axes are loops, which skip the padding.
    const std::function<void(size_t, Pointer, Reg)> along = [&](size_t i, Pointer input,
                                                                Reg tap_row) {
      if (i + 1 == form_.window.size()) {
        const Pointer weights =
            frame_.buffer(form_.weights) + tap_row * (across_.taps * channels()) + channel;
        return add_row(sums, input, weights, first_x, lanes);
      }
      const WindowAxis& axis = form_.window[i];
      const auto [first_tap, end_tap] = scope.taps_inside(axis);
      b_.loop(first_tap, end_tap, 1, [&](Reg tap) {
        along(i + 1, input + tap * frame_.size(axis.dilation * axis.stride),
              tap_row * axis.taps + tap);
      });
    };
    along(0, frame_.buffer(form_.input.stored) + scope.size(form_.input.offset), b_.integer(0));
    for (int64_t i = 0; i < strip_; ++i) b_.store(finished + i * lanes.count, sums[i].get());
  }

  void add_row(const std::vector<Variable>& sums, Pointer input, Pointer weights, Reg first_x,
               Lanes lanes) {
    std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> readers;  // of each input column
    std::vector<Reg> factors;
    for (int64_t tap = 0; tap < across_.taps; ++tap) {
      factors.push_back(b_.load(weights + tap * channels(), lanes));
      for (int64_t i = 0; i < strip_; ++i)
        readers[(i * across_.step.value()) + (tap * across_.dilation.value())].emplace_back(i, tap);
    }
    const Reg zeros = b_.zeros(lanes.count).address(),
              extent = b_.reinterpret(frame_.size(across_.extent), DType::U64);
    for (const auto& [column, uses] : readers) {
      const Reg inside = b_.reinterpret(first_x + column, DType::U64) < extent;
      const Reg address =
          select(inside, (input + frame_.size(across_.stride * column)).address(), zeros);
      const Reg value = b_.load(b_.pointer(address, DType::F32), lanes);
      for (const auto& [i, tap] : uses) sums[i].set(fma(value, factors[tap], sums[i].get()));
    }
  }

  int64_t channels() const { return channel_.extent().value(); }

  Frame& frame_;
  Builder& b_;
  const Depthwise& form_;
  const Sizes& loops_;
  Size x_, channel_;
  const WindowAxis& across_;
  int64_t strip_;
};

}  // namespace

void emit(Frame& frame, const Depthwise& form) { DepthwiseEmitter(frame, form).emit(); }

}  // namespace supple::cpu

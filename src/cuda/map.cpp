#include "cuda/frame.h"

namespace supple::cuda {
namespace {

/// A thread does a reduction this short by itself.
constexpr int64_t kShortReduction = 32;
constexpr int64_t kStepsPerThread = 4;

/// The loops from `level` on, inside one block. Its threads share the innermost.
void emit_row(Frame& frame, Scope scope, size_t level) {
  const Sizes& loops = frame.kernel.loops;
  scope.hoist_reductions(frame.kernel.term);
  if (level == loops.size())
    return frame.for_each_thread(frame.b.integer(1), [&](Reg) { scope.store_result(); });
  const Reg extent = frame.size(loops[level].extent());
  if (level + 1 == loops.size())
    return frame.for_each_thread(extent,
                                 [&](Reg at) { scope.with(loops[level], at).store_result(); });
  frame.b.loop(extent, [&](Reg at) { emit_row(frame, scope.with(loops[level], at), level + 1); });
}

}  // namespace

void emit(Frame& frame, const Map& /*form*/) {
  const Sizes& loops = frame.kernel.loops;
  Size longest = 0;
  for (const codegen::Reduction& reduction : codegen::reductions_of(frame.kernel)) {
    longest = max(longest, codegen::steps_of(reduction.term->loops));
  }
  const size_t shared = codegen::shareable_loops(frame.kernel);
  if (shared == loops.size() && longest.bounds().high <= kShortReduction) {
    return frame.for_each_point(loops, [](Scope scope) { scope.store_result(); });
  }
  const Size warps =
      clamp(ceil_div(longest, kStepsPerThread * kWarpSize), 1, kMaxBlockSize / kWarpSize);
  frame.for_each_block(part_of(loops, 0, shared), warps * kWarpSize,
                       [&](const Scope& scope) { emit_row(frame, scope, shared); });
}

void emit(Frame& frame, const Depthwise& form) {
  Builder& b = frame.b;
  const Size channel = frame.kernel.loops.back();
  frame.for_each_point(frame.kernel.loops, [&](Scope scope) {
    const Variable sum(b.real(0));
    const std::function<void(size_t, Pointer, Reg)> along = [&](size_t i, Pointer input,
                                                                Reg tap_number) {
      if (i == form.window.size()) {
        const Reg weight =
            b.load(frame.buffer(form.weights) + tap_number * frame.size(channel.extent()) +
                       scope.size(channel),
                   {}, true);
        const Reg value = b.load(input, {}, true);
        return sum.set(fma(value, weight, sum.get()));
      }
      const WindowAxis& axis = form.window[i];
      const auto [first_tap, end_tap] = scope.taps_inside(axis);
      b.loop(first_tap, end_tap, 1, [&](Reg tap) {
        along(i + 1, input + tap * frame.size(axis.dilation * axis.stride),
              tap_number * axis.taps + tap);
      });
    };
    along(0, frame.buffer(form.input.stored) + scope.size(form.input.offset), b.integer(0));
    scope.with_accumulator(sum.get()).store_result();
  });
}

}  // namespace supple::cuda

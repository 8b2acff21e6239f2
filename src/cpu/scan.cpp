#include "cpu/kernels.h"
#include "kernel/elementwise.h"

namespace supple::cpu {
namespace {

const Term* operand(const Frame& frame, size_t position) {
  return frame.kernel.operands[position].term;
}

/// Each lane becomes the combination of itself and all before it.
Reg scan_lanes(Op op, Reg x, Reg identity) {
  for (int distance = 1; distance < x.lanes; distance *= 2) {
    std::vector<int> picks(x.lanes);
    for (int i = 0; i < x.lanes; ++i) picks[i] = i < distance ? x.lanes : i - distance;
    x = kernel::combine(op, x.builder->shuffle(x, identity, picks), x);
  }
  return x;
}

}  // namespace

/// With columns, each lane scans its own. Without, the lanes lie along the scan.
void emit(Frame& frame, const Scan& form) {
  Builder& b = frame.b;
  const Size outer = frame.kernel.loops[0], step = frame.kernel.loops[1],
             column = frame.kernel.loops[2];
  const int lanes = frame.target.lanes;
  const Reg identity =
      b.splat(kernel::identity(b, form.combiner, frame.kernel.anchor.dtype()), lanes);
  frame.for_each_task(
      {outer.extent(), ceil_div(column.extent(), lanes)}, frame.kernel.result.count(),
      [&](std::span<const Reg> task) {
        const Scope scope = Scope(frame).with(outer, task[0]);
        const Variable total(identity);
        if (column.extent() == 1) {
          return frame.for_each_vector(
              b.integer(0), frame.size(step.extent()), frame.is_whole_vectors(step.extent()),
              [&](Reg at, Lanes active) {
                Scope inner = scope.with(column, b.integer(0)).with_lanes(step, at, active);
                const Reg scanned = scan_lanes(
                    form.combiner, b.splat(inner.term(operand(frame, 0)), lanes), identity);
                const Reg result = kernel::combine(form.combiner, total.get(), scanned);
                inner.with_accumulator(result).store_result();
                total.set(b.lane(result, b.integer(lanes - 1)));
              });
        }
        const Reg first = task[1] * lanes;
        const Lanes active = frame.first_lanes(frame.size(column.extent()) - first);
        b.loop(frame.size(step.extent()), [&](Reg at) {
          Scope inner = scope.with(step, at).with_lanes(column, first, active);
          const Reg value = inner.term(operand(frame, 0));
          total.set(kernel::combine(form.combiner, total.get(), value));
          inner.with_accumulator(total.get()).store_result();
        });
      });
}

/// A task is one row of the mask, which knows where its positions start.
void emit(Frame& frame, const Compact& /*form*/) {
  Builder& b = frame.b;
  const Size row = frame.kernel.loops[0], column = frame.kernel.loops[1];
  frame.for_each_task(
      {row.extent()}, floor_div(row.extent() * column.extent(), 2), [&](std::span<const Reg> task) {
        Scope scope = Scope(frame).with(row, task[0]);
        const Reg width = frame.size(column.extent()),
                  capacity = frame.size(frame.kernel.result.count());
        const Variable next(max(scope.term(operand(frame, 1)), 0));
        frame.for_each_vector(
            b.integer(0), width, frame.is_whole_vectors(column.extent()), [&](Reg at, Lanes lanes) {
              Reg kept =
                  b.splat(scope.with_lanes(column, at, lanes).term(operand(frame, 0)), lanes.count);
              if (lanes.mask) kept = kept & lanes.mask;
              const Reg count = b.count(kept);
              // The second test fails only if the caller changes the mask during the call.
              b.branch((count >= 1) & (count <= capacity - next.get()), [&] {
                b.store_packed(frame.destination() + next.get(),
                               b.lane_numbers(lanes.count) + (task[0] * width + at), kept);
                next.set(next.get() + count);
              });
            });
      });
}

}  // namespace supple::cpu

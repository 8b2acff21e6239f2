#include "codegen/analysis.h"
#include "cpu/kernels.h"

namespace supple::cpu {
namespace {

constexpr int64_t kRowsPerTask = 2048;
/// Past these costs of an element, full vectors repay even gathers, and unrolling is too long.
constexpr int64_t kRepaysGathers = 48, kMostUnrolled = 400;

/// Vector `part` of those that list lane 0 of each column, then lane 1, and so on.
Reg interleaved(const std::vector<Reg>& columns, int part) {
  const int lanes = columns[0].lanes, count = static_cast<int>(columns.size());
  Reg result = columns[0];
  for (int column = 0; column < count; ++column) {
    std::vector<int> picks(lanes);
    for (int i = 0; i < lanes; ++i) {
      const int element = (part * lanes) + i;
      picks[i] = element % count == column ? lanes + (element / count) : i;
    }
    result = result.builder->shuffle(result, columns[column], picks);
  }
  return result;
}

}  // namespace

/// The lanes run down the rows, each column is computed by itself, and shuffles put them in order.
bool try_interleaving(Frame& frame, Size work, int64_t cost) {
  const Kernel& kernel = frame.kernel;
  const Sizes& loops = kernel.loops;
  const int lanes = frame.target.lanes;
  if (loops.size() < 2 || !loops.back().extent().is_constant() ||
      kernel.result.dtype() == DType::Bool || cost > kMostUnrolled ||
      !codegen::reductions_of(kernel).empty())
    return false;
  const Size row = loops[loops.size() - 2], column = loops.back();
  const int64_t width = column.extent().value();
  if (width < 2 || width > std::min<int64_t>(codegen::kShortStride, lanes / 2) ||
      row.extent().bounds().high < lanes ||
      (cost < kRepaysGathers &&
       !codegen::is_contiguous_along(kernel.terms, kernel.term, row, codegen::kShortStride)))
    return false;

  Builder& b = frame.b;
  Sizes grid;
  for (size_t i = 0; i + 2 < loops.size(); ++i) grid.push_back(loops[i].extent());
  grid.push_back(ceil_div(row.extent(), kRowsPerTask));
  frame.for_each_task(grid, work, [&](std::span<const Reg> task) {
    Scope scope(frame);
    for (size_t i = 0; i + 2 < loops.size(); ++i) scope = scope.with(loops[i], task[i]);
    const Reg begin = task.back() * kRowsPerTask,
              end = min(begin + kRowsPerTask, frame.size(row.extent()));
    frame.for_each_vector(
        begin, end, frame.is_whole_vectors(row.extent()), [&](Reg at, Lanes rows) {
          std::vector<Reg> columns;
          columns.reserve(width);
          for (int64_t i = 0; i < width; ++i)
            columns.push_back(b.splat(
                scope.with(column, b.integer(i)).with_lanes(row, at, rows).term(kernel.term),
                lanes));
          const Pointer first = frame.destination() +
                                scope.with(row, at).with(column, b.integer(0)).size(kernel.offset);
          for (int part = 0; part < width; ++part) {
            const int64_t before = int64_t{part} * lanes;
            b.store(first + before, interleaved(columns, part),
                    rows.mask ? frame.first_lanes((end - at) * width - before) : frame.all_lanes());
          }
        });
  });
  return true;
}

}  // namespace supple::cpu

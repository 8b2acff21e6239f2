#include "cpu/kernels.h"
#include "kernel/elementwise.h"

namespace supple::cpu {
namespace {

constexpr int64_t kElementsPerRow = 256;

/// The loads that read along `across`, where the result is written along the innermost loop.
std::vector<const Term*> crossing_loads(const Kernel& kernel, Size across) {
  std::vector<const Term*> loads;
  codegen::for_each_term(kernel.terms, kernel.term, [&](const Term* term) {
    // A padded load is taken whole, guard and all.
    const bool is_padded =
        term->kind == Term::Kind::Guard && term->operands[1]->kind == Term::Kind::Literal;
    const Term* load = is_padded ? term->operands[0] : term;
    if (load->kind == Term::Kind::Load && load->dtype == DType::F32 &&
        load->depends_on(kernel.loops.back()) &&
        kernel.terms.stride(load->size, kernel.loops.back()) != Size(1) &&
        kernel.terms.stride(load->size, across) == Size(1)) {
      loads.push_back(term);
    }
    return term->kind != Term::Kind::Guard;
  });
  return loads;
}

/// A task is a band of rows, as many as a vector has lanes. Each square of the band is read along
/// the rows' axis and transposed in registers, which is several times faster than gathering.
void emit_bands(Frame& frame, Size across, const std::vector<const Term*>& loads, Size work) {
  Builder& b = frame.b;
  const int64_t side = frame.target.lanes;
  const Size along = frame.kernel.loops.back();
  Sizes outer = frame.kernel.loops, grid;
  std::erase_if(outer, [&](Size loop) { return loop == across || loop == along; });
  for (const Size loop : outer) grid.push_back(loop.extent());
  grid.insert(grid.end(),
              {ceil_div(along.extent(), kElementsPerRow), ceil_div(across.extent(), side)});
  const Pointer squares = b.stack(DType::F32, std::ssize(loads) * side * side);

  frame.for_each_task(grid, work, [&](std::span<const Reg> task) {
    Scope scope(frame);
    for (size_t i = 0; i < outer.size(); ++i) scope = scope.with(outer[i], task[i]);
    const Reg top = task.back() * side, rows = min(frame.size(across.extent()) - top, side);
    const Reg begin = task[outer.size()] * kElementsPerRow,
              end = min(begin + kElementsPerRow, frame.size(along.extent()));
    const Lanes band =
        frame.is_whole_vectors(across.extent()) ? frame.all_lanes() : frame.first_lanes(rows);
    frame.for_each_vector(
        begin, end, frame.is_whole_vectors(along.extent()), [&](Reg left, Lanes lanes) {
          for (int64_t n = 0; n < std::ssize(loads); ++n) {
            std::vector<Reg> columns;
            for (int64_t j = 0; j < side; ++j) {
              const Reg column = lanes.mask ? min(left + j, end - 1) : left + j;
              columns.push_back(
                  scope.with(along, column).with_lanes(across, top, band).term(loads[n]));
            }
            const std::vector<Reg> square = kernel::transpose(columns);
            for (int64_t i = 0; i < side; ++i)
              b.store(squares + ((n * side) + i) * side, square[i]);
          }
          b.loop(rows, [&](Reg i) {
            Scope row = scope.with(across, top + i).with_lanes(along, left, lanes);
            for (int64_t n = 0; n < std::ssize(loads); ++n)
              row.provide(loads[n], b.load(squares + (i + n * side) * side, frame.all_lanes()));
            row.store_result();
          });
        });
  });
}

}  // namespace

bool try_transposing(Frame& frame, Size work) {
  constexpr size_t kMaxLoads = 4;
  const Sizes& loops = frame.kernel.loops;
  const auto fills_lanes = [&](Size loop) {
    return loop.extent().bounds().high >= frame.target.lanes / 2;
  };
  if (loops.size() < 2 || !fills_lanes(loops.back()) ||
      !codegen::reductions_of(frame.kernel).empty())
    return false;
  for (const Size across : std::span(loops).first(loops.size() - 1)) {
    const std::vector<const Term*> loads = crossing_loads(frame.kernel, across);
    if (loads.empty() || loads.size() > kMaxLoads || !fills_lanes(across)) continue;
    emit_bands(frame, across, loads, work);
    return true;
  }
  return false;
}

}  // namespace supple::cpu

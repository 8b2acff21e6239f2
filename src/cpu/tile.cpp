#include "cpu/tile.h"

namespace supple::cpu {
namespace {

using namespace kernel;

enum Parameters : uint8_t {
  kRows,
  kTable,
  kTaps,
  kSkipOrOffsets,
  kDepth,
  kPanel,
  kSums,
  kSumsStride,
  kResumes,
  kAhead,
  kAheadStep,
  kCount
};

void emit_tile(Builder& b, int rows, int vectors, Lanes lanes, bool by_offsets) {
  const auto floats = [&](int position) { return b.pointer(b.parameter(position), DType::F32); };
  const auto sum_address = [&](int n) {
    return floats(kSums) + b.parameter(kSumsStride) * (n / vectors) +
           int64_t{n % vectors} * lanes.count;
  };
  const int count = rows * vectors;
  const int64_t width = int64_t{vectors} * lanes.count;
  std::vector<Variable> sums;
  sums.reserve(count);
  for (int n = 0; n < count; ++n) sums.emplace_back(b.splat(b.real(0), lanes.count));

  const Reg depth = b.parameter(kDepth);
  const Variable panel(b.parameter(kPanel)), ahead(b.parameter(kAhead));
  b.loop(by_offsets ? b.integer(1) : b.parameter(kTaps), [&](Reg tap) {
    const Pointer table = b.pointer(b.parameter(kTable), DType::I64) + tap * kTableRows;
    std::vector<Pointer> left;
    left.reserve(rows);
    for (int i = 0; i < rows; ++i) left.push_back(b.pointer(b.load(table + i), DType::F32));
    const Reg first = by_offsets ? b.integer(0) : b.parameter(kSkipOrOffsets);
    b.loop(first, first + depth, 1, [&](Reg k) {
      const Reg at =
          by_offsets ? b.load(b.pointer(b.parameter(kSkipOrOffsets), DType::I64) + k) : k;
      const Pointer weights = b.pointer(panel.get(), DType::F32);
      std::vector<Reg> right;
      right.reserve(vectors);
      for (int j = 0; j < vectors; ++j)
        right.push_back(b.load(weights + int64_t{j} * lanes.count, lanes));
      panel.set((weights + width).address());
      if (!by_offsets) {
        b.prefetch(b.pointer(ahead.get(), DType::U8), Builder::Cache::Second);
        ahead.set(ahead.get() + b.parameter(kAheadStep));
      }
      for (int i = 0; i < rows; ++i) {
        const Reg x = b.splat(b.load(left[i] + at), lanes.count);
        for (int j = 0; j < vectors; ++j)
          sums[(i * vectors) + j].set(fma(x, right[j], sums[(i * vectors) + j].get()));
      }
    });
  });

  // Adding the earlier part last keeps each chain of roundings short.
  b.branch(~(b.parameter(kResumes) == 0), [&] {
    for (int n = 0; n < count; ++n) sums[n].set(sums[n].get() + b.load(sum_address(n), lanes));
  });
  for (int n = 0; n < count; ++n) b.store(sum_address(n), sums[n].get());
}

void emit_tiles_up_to(Builder& b, int rows, int vectors, Lanes lanes, bool by_offsets) {
  if (rows == 1) return emit_tile(b, rows, vectors, lanes, by_offsets);
  b.branch(
      b.parameter(kRows) == rows, [&] { emit_tile(b, rows, vectors, lanes, by_offsets); },
      [&] { emit_tiles_up_to(b, rows - 1, vectors, lanes, by_offsets); });
}

}  // namespace

void Tiles::call(int vectors, const TileCall& call) {
  const bool by_offsets = call.offsets.value != nullptr;
  Function& function = functions_[{vectors, by_offsets}];
  if (function.handle == nullptr) {
    function = unit_.define(std::vector(kCount, Parameter::Integer), [&](Builder& b) {
      emit_tiles_up_to(b, target_.tile_rows(vectors), vectors, {target_.lanes}, by_offsets);
    });
  }
  Builder& b = *call.rows.builder;
  const auto or_else = [&](Reg given, int64_t otherwise) {
    return given ? b.convert(given, DType::I64) : b.integer(otherwise);
  };
  const std::array<Reg, kCount> arguments = {
      call.rows,
      call.table.address(),
      or_else(call.taps, 1),
      by_offsets ? call.offsets.address() : or_else(call.skip, 0),
      call.depth,
      call.panel.address(),
      call.sums.address(),
      call.sums_stride,
      or_else(call.resumes, 0),
      (call.ahead.value != nullptr ? call.ahead : call.panel).address(),
      or_else(call.ahead_step, 0)};
  std::array<llvm::Value*, kCount> values{};
  std::ranges::transform(arguments, values.begin(), &Reg::value);
  b.call(function, values);
}

}  // namespace supple::cpu

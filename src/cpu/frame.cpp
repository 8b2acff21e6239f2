#include "cpu/frame.h"

namespace supple::cpu {
namespace {

enum Parameters : uint8_t { kArguments, kFirstTask, kEndTask, kScratch };

}  // namespace

Reg Frame::read_argument(int position) {
  return b.load(b.pointer_parameter(kArguments, DType::I64) + position, {}, true);
}

Reg Frame::library_call(Op /*op*/, HostFunction function, Reg x, Reg y) {
  const Lanes lanes{std::max(x.lanes, y.lanes)};
  const Pointer results = b.stack(DType::F64, lanes.count);
  const Reg wide_x = b.convert(x, DType::F64), wide_y = b.convert(y, DType::F64);
  b.loop(b.integer(lanes.count), [&](Reg i) {
    const Reg first = b.lane(wide_x, i), second = b.lane(wide_y, i);
    b.store(results + i, b.call_host(argument(function), first, second));
  });
  return b.convert(b.load(results, lanes), x.dtype);
}

Pointer Frame::scratch(DType dtype, Size count) {
  const Pointer start = b.pointer_parameter(kScratch, DType::U8) + size(launch.scratch_bytes);
  constexpr auto kLine = static_cast<int64_t>(kAlignment);
  launch.scratch_bytes = launch.scratch_bytes + ceil_div(count * byte_width(dtype), kLine) * kLine;
  return start.as(dtype);
}

void Frame::for_each_task(const Sizes& grid, Size work,
                          const std::function<void(std::span<const Reg>)>& body) {
  set_tasks(product(grid));
  launch.work = work;
  // Dividing once and then counting like an odometer keeps divisions out of the loop.
  std::vector<Variable> digits;
  Reg left = b.parameter(kFirstTask);
  for (size_t axis = grid.size(); axis-- > 0;) {
    digits.emplace(digits.begin(), axis == 0 ? left : left % size(grid[axis]));
    if (axis > 0) left = left / size(grid[axis]);
  }
  b.loop(b.parameter(kFirstTask), b.parameter(kEndTask), 1, [&](Reg /*task*/) {
    std::vector<Reg> point;
    point.reserve(grid.size());
    for (size_t axis = 0; axis < grid.size(); ++axis)
      point.push_back(grid[axis] == 1 ? b.integer(0) : digits[axis].get());
    body(point);
    Reg carry = b.integer(1);
    for (size_t axis = grid.size(); axis-- > 0;) {
      const Reg next = point[axis] + carry, wraps = next == size(grid[axis]);
      digits[axis].set(select(wraps, b.integer(0), next));
      carry = b.convert(wraps, DType::I64);
    }
  });
}

Lanes Frame::first_lanes(Reg count) {
  const Reg bounded = b.convert(max(min(count, target.lanes), 0), DType::I32);
  return {target.lanes, b.lane_numbers(target.lanes, DType::I32) < bounded};
}

void Frame::for_each_vector(Reg begin, Reg end, bool whole_vectors,
                            const std::function<void(Reg, Lanes)>& body) {
  const Reg whole_end = whole_vectors ? end : end - ((end - begin) & (target.lanes - 1));
  b.loop(begin, whole_end, target.lanes, [&](Reg at) { body(at, all_lanes()); });
  if (!whole_vectors)
    b.branch(whole_end < end, [&] { body(whole_end, first_lanes(end - whole_end)); });
}

}  // namespace supple::cpu

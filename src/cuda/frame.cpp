#include "cuda/frame.h"

#include "kernel/elementwise.h"

namespace supple::cuda {
namespace {

/// Enough to fill any GPU. With more work than this, each block takes several turns.
constexpr int64_t kMaxBlocks = 1 << 14;

Reg unsigned_quotient(Reg a, Reg b) {
  Builder& builder = *a.builder;
  return builder.reinterpret(
      builder.reinterpret(a, DType::U64) / builder.reinterpret(b, DType::U64), DType::I64);
}

}  // namespace

Reg Frame::read_argument(int position) {
  if (position >= kMaxArguments)
    throw CompileError("a kernel needs over {} arguments, which CUDA cannot pass", kMaxArguments);
  return b.parameter(position);
}

Reg Frame::special_register(std::string_view name) {
  return b.convert(b.intrinsic(fmt::format("llvm.nvvm.read.ptx.sreg.{}.x", name), DType::U32, {}),
                   DType::I64);
}

void Frame::diverging(const std::function<void()>& body) {
  const bool before = std::exchange(diverged_, true);
  body();
  diverged_ = before;
}

Scope Frame::at_position(Scope scope, std::span<const Size> loops, Reg flat) {
  for (size_t i = loops.size(); i-- > 1;) {
    const Reg extent = size(loops[i].extent()), outer = unsigned_quotient(flat, extent);
    scope = scope.with(loops[i], flat - outer * extent);
    flat = outer;
  }
  return loops.empty() ? scope : scope.with(loops[0], flat);
}

void Frame::for_each_point(const Sizes& loops, const std::function<void(Scope)>& body) {
  const Size count = codegen::steps_of(loops);
  set_tasks(min(ceil_div(count, kMaxBlockSize), kMaxBlocks));
  launch.block_size = kMaxBlockSize;
  diverging([&] {
    b.loop(special_register("ctaid") * kMaxBlockSize + thread(), size(count),
           special_register("nctaid") * kMaxBlockSize,
           [&](Reg flat) { body(at_position(Scope(*this), loops, flat)); });
  });
}

void Frame::for_each_block(const Sizes& loops, Size block_size,
                           const std::function<void(Scope)>& body) {
  const Size count = codegen::steps_of(loops);
  set_tasks(min(count, kMaxBlocks));
  launch.block_size = block_size;
  b.loop(special_register("ctaid"), size(count), special_register("nctaid"),
         [&](Reg flat) { body(at_position(Scope(*this), loops, flat)); });
}

void Frame::for_each_thread(Reg count, const std::function<void(Reg)>& body) {
  diverging([&] { b.loop(thread(), count, size(launch.block_size), body); });
}

Reg Frame::from_lane(Reg x, Reg lane) {
  const auto exchange = [&](Reg word) {
    const std::array operands = {b.integer(-1, DType::U32), word, b.convert(lane, DType::U32),
                                 b.integer(kWarpSize - 1, DType::U32)};
    return b.intrinsic("llvm.nvvm.shfl.sync.idx.i32", DType::U32, operands);
  };
  if (x.dtype == DType::F32) return b.reinterpret(exchange(b.reinterpret(x, DType::U32)), x.dtype);
  if (byte_width(x.dtype) <= 4) return b.convert(exchange(b.convert(x, DType::U32)), x.dtype);
  const Reg bits = b.reinterpret(x, DType::U64);
  const Reg low = b.convert(exchange(b.convert(bits, DType::U32)), DType::U64);
  const Reg high = b.convert(exchange(b.convert(b.shift_right(bits, 32), DType::U32)), DType::U64);
  return b.reinterpret(b.shift_left(high, 32) | low, x.dtype);
}

Reg Frame::combine_warp(Op op, Reg x) {
  const Reg lane = thread() & (kWarpSize - 1);
  for (int64_t distance = kWarpSize / 2; distance > 0; distance /= 2) {
    x = kernel::combine(op, x, from_lane(x, b.instruction(Op::Xor, lane, b.integer(distance))));
  }
  return x;
}

void Frame::accumulate_alone(Scope scope, const Term& reduction, size_t depth,
                             const Variable& total) {
  scope.hoist_reductions(reduction.operands[0]);
  if (depth == reduction.loops.size()) {
    const Reg value = scope.term(reduction.operands[0]);
    return total.set(kernel::combine(reduction.op, total.get(), value));
  }
  const Size loop = reduction.loops[depth];
  b.loop(size(loop.extent()),
         [&](Reg at) { accumulate_alone(scope.with(loop, at), reduction, depth + 1, total); });
}

Reg Frame::reduce(const Scope& scope, const Term& reduction) {
  const Reg start = kernel::identity(b, reduction.op, reduction.dtype);
  const Variable total(start);
  if (diverged_) {
    accumulate_alone(scope, reduction, 0, total);
    return total.get();
  }
  for_each_thread(size(codegen::steps_of(reduction.loops)), [&](Reg flat) {
    accumulate_alone(at_position(scope, reduction.loops, flat), reduction, reduction.loops.size(),
                     total);
  });
  const Reg of_warp = combine_warp(reduction.op, total.get());
  const Pointer parts = b.shared(start.dtype, kMaxBlockSize / kWarpSize);
  b.barrier();  // Others may still be reading the last reduction's parts.
  b.branch((thread() & (kWarpSize - 1)) == 0,
           [&] { b.store(parts + thread() / kWarpSize, of_warp); });
  b.barrier();
  total.set(start);
  b.loop(size(floor_div(launch.block_size, kWarpSize)), [&](Reg warp) {
    const Reg part = b.load(parts + warp);
    total.set(kernel::combine(reduction.op, total.get(), part));
  });
  return total.get();
}

Reg Frame::library_call(Op op, HostFunction /*function*/, Reg x, Reg /*y*/) {
  const auto& location = kernel.result->location;
  throw CompileError("{}: {} of {} is not supported on CUDA", location ? *location : "",
                     info(op).name, info(x.dtype).long_name);
}

}  // namespace supple::cuda

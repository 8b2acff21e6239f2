#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>

#include "ptx.h"

namespace emulator {
namespace {

constexpr size_t kWarpSize = 32;

std::map<uintptr_t, size_t>& allocations() {
  static auto* const all = new std::map<uintptr_t, size_t>;
  return *all;
}

struct Thread {
  std::vector<uint64_t> r;
  size_t next = 0;
};

/// Each warp runs as far as it can before the next one starts, which exposes a missing barrier.
class Block {
 public:
  Block(const Kernel& kernel, const std::vector<uint64_t>& registers, size_t count)
      : code_(kernel.instructions),
        shared_(kernel.shared_bytes, std::byte{0xff}),
        threads_(count, {registers}) {
    for (size_t i = 0; i < count; ++i) threads_[i].r[kThread] = i;
  }

  void run() {
    while (true) {
      for (size_t first = 0; first < threads_.size(); first += kWarpSize)
        run_warp(std::span(threads_).subspan(first, kWarpSize));
      if (meeting_point(threads_).name == "ret") return;
      for (Thread& thread : threads_) ++thread.next;
    }
  }

 private:
  const Instruction& meeting_point(std::span<Thread> threads) const {
    const Instruction& first = code_[threads[0].next];
    for (const Thread& thread : threads) {
      if (thread.next != threads[0].next &&
          (first.name != "ret" || code_[thread.next].name != "ret")) {
        throw std::runtime_error("only some threads reach " + first.text);
      }
    }
    return first;
  }

  void run_warp(std::span<Thread> warp) {
    while (true) {
      for (Thread& thread : warp) run_alone(thread);
      const Instruction& i = meeting_point(warp);
      if (i.name != "shfl") return;
      std::vector<uint64_t> offered;
      for (const Thread& thread : warp) offered.push_back(thread.r[i.operands[1]]);
      for (Thread& thread : warp) {
        thread.r[i.operands[0]] = offered[thread.r[i.operands[2]] % kWarpSize];
        ++thread.next;
      }
    }
  }

  void run_alone(Thread& thread) {
    std::vector<uint64_t>& r = thread.r;
    while (true) {
      const Instruction& i = code_.at(thread.next);
      const std::string_view name = i.name;
      const auto operand = [&](size_t position) {
        return position < i.operands.size() ? r[i.operands[position]] : 0;
      };
      const bool runs = ((r[i.guard] & 1) != 0) != i.guard_negated;
      if (runs && (name == "ret" || name == "bar" || name == "shfl")) return;
      ++thread.next;
      if (!runs) continue;
      if (name == "bra") {
        thread.next = operand(0);
      } else if (name == "st") {
        std::memcpy(address(i, operand(0)), &r[i.operands[1]], i.types[0].bits / 8);
      } else {
        r[i.operands[0]] =
            name == "ld" ? load(i, operand(1)) : compute(i, operand(1), operand(2), operand(3));
      }
    }
  }

  uint64_t load(const Instruction& i, uint64_t from) {
    uint64_t value = from >> (i.has("param") ? 8 * i.offset : 0);
    if (!i.has("param")) std::memcpy(&value, address(i, from), i.types[0].bits / 8);
    const int spare = 64 - i.types[0].bits;
    return i.types[0].kind == 's'
               ? static_cast<uint64_t>(static_cast<int64_t>(value << spare) >> spare)
               : value << spare >> spare;
  }

  void* address(const Instruction& i, uint64_t base) {
    const uint64_t at = base + i.offset, size = i.types[0].bits / 8;
    if (at % size != 0) throw std::runtime_error("a misaligned access in " + i.text);
    if (!i.has("shared")) return checked(std::bit_cast<void*>(at), size);
    if (at >= shared_.size())
      throw std::runtime_error("an access outside shared memory in " + i.text);
    return &shared_[at];
  }

  const std::vector<Instruction>& code_;
  std::vector<std::byte> shared_;
  std::vector<Thread> threads_;
};

}  // namespace

void run(const Kernel& kernel, unsigned blocks, unsigned threads,
         std::span<const uint64_t> arguments) {
  if (blocks == 0 || threads == 0 || threads % kWarpSize != 0)
    throw std::runtime_error("an invalid grid");
  std::vector<uint64_t> registers = kernel.registers;
  std::ranges::copy(arguments, registers.begin() + kFirstParameter);
  registers[kBlockCount] = blocks;
  for (registers[kBlock] = 0; registers[kBlock] < blocks; ++registers[kBlock])
    Block(kernel, registers, threads).run();
}

void* allocate(size_t size) {
  void* block = std::memset(::operator new(size), 0xff, size);
  allocations()[std::bit_cast<uintptr_t>(block)] = size;
  return block;
}

void release(void* address) {
  allocations().erase(std::bit_cast<uintptr_t>(address));
  ::operator delete(address);
}

void* checked(const void* address, size_t size) {
  const auto at = std::bit_cast<uintptr_t>(address);
  auto block = allocations().upper_bound(at);
  if (size > 0 && (block == allocations().begin() ||
                   at + size > std::prev(block)->first + std::prev(block)->second)) {
    throw std::runtime_error("an access outside device memory");
  }
  return const_cast<void*>(address);
}

}  // namespace emulator

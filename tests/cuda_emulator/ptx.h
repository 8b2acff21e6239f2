#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

/// Runs the PTX that Supple writes, with blocks, threads, barriers and warp shuffles. Whatever it
/// does not know, and any access outside an allocation, is a std::runtime_error.
namespace emulator {

struct Type {
  char kind = 'b';  // b, s, u or f; a predicate is b1
  int bits = 64;
};

struct Instruction {
  std::string text, name;
  std::vector<std::string> modifiers;
  std::vector<Type> types;
  /// Register numbers. Constants, labels and parameters are registers that are set beforehand.
  std::vector<size_t> operands;
  int64_t offset = 0;  // of an address
  size_t guard = 0;
  bool guard_negated = false;

  bool has(std::string_view modifier) const;
};

enum FixedRegister : uint8_t { kAlways, kThread, kBlock, kBlockCount, kFirstParameter };

struct Kernel {
  size_t parameter_count = 0, shared_bytes = 0;
  std::vector<uint64_t> registers;
  std::vector<Instruction> instructions;
};

std::map<std::string, Kernel> parse_ptx(const std::string& text);

/// What an instruction that only computes gives for these operands.
uint64_t compute(const Instruction& instruction, uint64_t a, uint64_t b, uint64_t c);

void run(const Kernel& kernel, unsigned blocks, unsigned threads,
         std::span<const uint64_t> arguments);

/// Device memory. It starts full of NaN.
void* allocate(size_t size);
void release(void* address);
/// Returns `address`, if all `size` bytes there are allocated.
void* checked(const void* address, size_t size);

}  // namespace emulator

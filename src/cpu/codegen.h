#pragma once

#include <variant>

#include "base/host_function.h"
#include "schedule/schedule.h"
#include "schedule/target.h"

namespace supple::cpu {

/// The address of the kernel's result.
struct Destination {
  bool operator==(const Destination&) const = default;
};

/// One 64-bit argument of a kernel: a size, or the address of a buffer or of a library function.
using Argument = std::variant<Size, Value, Destination, HostFunction>;

/// How to run a kernel. Its signature is (arguments, first task, end task, scratch).
struct Launch {
  uint64_t entry = 0;
  std::vector<Argument> arguments{};
  /// Tasks are independent, and results do not depend on how they are shared out.
  Size tasks;
  /// Roughly the cycles that all tasks take together.
  Size work;
  Size scratch_bytes{};  // for each thread
  /// Names the algorithm, if it is not the plain one.
  std::string_view method{};
};

struct Program {
  Bytes code;
  /// For each step. Where a kernel has several, the sizes give tasks to just one of them.
  std::vector<std::vector<Launch>> launches;
};

Program generate(const std::vector<Step>& steps, const Target& target);

}  // namespace supple::cpu

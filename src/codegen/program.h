#pragma once

#include <variant>

#include "base/host_function.h"
#include "module_generated.h"
#include "schedule/schedule.h"
#include "schedule/target.h"

/// What the back ends share: how a kernel gets its arguments, and how its terms become code.
namespace supple::codegen {

/// The address of the kernel's result.
struct Destination {
  bool operator==(const Destination&) const = default;
};

/// One 64-bit argument of a kernel: a size, or the address of a buffer or of a library function.
using Argument = std::variant<Size, Value, Destination, HostFunction>;

/// How to run a kernel. `module.fbs` gives the meaning of each field on each device.
struct Launch {
  format::Routine routine = format::Routine::Kernel;
  uint64_t entry = 0;
  std::vector<Argument> arguments{};
  /// Tasks are independent, and results do not depend on how they are shared out.
  Size tasks{};
  Size work{}, scratch_bytes{}, block_size{};
  /// Names the algorithm, if it is not the plain one.
  std::string_view method{};
};

struct Program {
  Bytes code;
  /// For each kernel. Where one has several, the sizes give tasks to just one of them.
  std::vector<std::vector<Launch>> launches;

  /// Takes the entry point of each generated kernel, in order.
  void set_entries(std::span<const uint64_t> entries) {
    auto entry = entries.begin();
    for (std::vector<Launch>& step : launches) {
      for (Launch& launch : step) {
        if (launch.routine == format::Routine::Kernel) launch.entry = *entry++;
      }
    }
  }
};

}  // namespace supple::codegen

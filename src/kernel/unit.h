#pragma once

#include <string_view>

#include "base/bytes.h"
#include "kernel/builder.h"

namespace supple::kernel {

enum class Parameter : uint8_t { Integer, Address };

/// Position-independent code with no outside references, to be placed at the start of a page.
/// For a GPU it is PTX text, in which entry n is the kernel named kernel_n.
struct Code {
  Bytes image;
  /// Where each of the functions that were asked for starts.
  std::vector<uint64_t> entries;
};

/// Functions that are compiled and linked together.
class Unit {
 public:
  Unit(std::string_view triple, std::string_view cpu);
  Unit(const Unit&) = delete;
  Unit& operator=(const Unit&) = delete;
  ~Unit();

  /// If the new function equals an earlier one, it is dropped and the earlier is returned.
  Function define(const std::vector<Parameter>& parameters,
                  const std::function<void(Builder&)>& body);

  /// Ends the unit's use.
  Code compile(std::span<const Function> entries);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace supple::kernel

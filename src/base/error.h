#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stdexcept>
#include <utility>

namespace supple {

/// The base of everything that Supple throws.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message) : std::runtime_error(message) {}

  template <class First, class... Rest>
  Error(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest)
      : std::runtime_error(
            fmt::format(format, std::forward<First>(first), std::forward<Rest>(rest)...)) {}
};

/// The model, or a file that should hold one, is refused.
class CompileError : public Error {
 public:
  using Error::Error;
};

/// One call's arguments are refused. The module stays usable.
class InputError : public Error {
 public:
  using Error::Error;
};

/// A mistake of Supple's own, as opposed to the user's.
class InternalError : public CompileError {
 public:
  template <class... Args>
  explicit InternalError(fmt::format_string<Args...> format, Args&&... args)
      : CompileError("internal error, please report it: " +
                     fmt::format(format, std::forward<Args>(args)...)) {}
};

}  // namespace supple

#pragma once

#include <gtest/gtest.h>

#include "base/error.h"

namespace supple {

/// Whether `action` throws an `Expected` whose message has `part` in it.
template <class Expected = CompileError, class Action>
testing::AssertionResult refuses(Action action, std::string_view part) {
  try {
    action();
  } catch (const Expected& error) {
    if (std::string_view(error.what()).find(part) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "'" << part << "' is not in: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was refused, where '" << part << "' was due";
}

}  // namespace supple

#pragma once

#include <string>
#include <vector>

#include "size/size.h"

namespace supple {

/// Text with sizes in it, whose values are filled in when a check fails.
class Message {
 public:
  template <class... Parts>
  static Message of(const Parts&... parts) {
    Message message;
    (message.append(parts), ...);
    return message;
  }

  void append(std::string_view text) { texts_.back() += text; }
  void append(const char* text) { texts_.back() += text; }
  void append(const std::string& text) { texts_.back() += text; }
  void append(Size size);
  void append(const Sizes& shape);

  /// There is one more text than sizes, and they alternate.
  const std::vector<std::string>& texts() const { return texts_; }
  const Sizes& sizes() const { return sizes_; }
  /// Shows a size as an expression where `values` does not settle it.
  std::string render(const SymbolValues& values) const;

 private:
  std::vector<std::string> texts_ = {""};
  Sizes sizes_;
};

/// Receives what an operation needs of its operands' sizes. While a model is read, these become
/// run-time checks. The verifier demands a proof instead.
class Conditions {
 public:
  virtual ~Conditions() = default;

  template <class... Parts>
  void require(Size condition, const Parts&... message) {
    if (condition != 1) add_requirement(condition, Message::of(message...));
  }

 protected:
  virtual void add_requirement(Size condition, Message message) = 0;
};

}  // namespace supple

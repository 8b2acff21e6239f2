#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace supple {

/// A refusal that already says where in the text it arose.
class SyntaxError : public CompileError {
 public:
  using CompileError::CompileError;
};

/// Reads tokens from text, skipping spaces and comments. Errors show the line and a caret.
class Scanner {
 public:
  explicit Scanner(std::string_view text, std::string source_name = "text",
                   std::string_view comment_start = "#");

  bool at_end();
  /// Whether the next token is the first of its line.
  bool at_line_start();
  /// Where the next token starts.
  size_t position();
  /// Goes back, or on, to a position.
  void seek(size_t position) { position_ = token_start_ = position; }
  /// The text from the next token on.
  std::string_view rest() { return text_.substr(position()); }
  /// Takes the next `count` bytes, whatever they are.
  std::string_view take_bytes(size_t count);
  /// Whether the next character is this one.
  bool peek(char letter);
  bool peek_digit();
  /// Takes `token` if it comes next. A word is taken only whole.
  bool accept(std::string_view token);
  void expect(std::string_view token);
  /// Letters, digits, underscores and dots.
  std::string_view word();
  /// Everything up to the next space, comma or closing bracket.
  std::string_view number();
  int64_t integer();
  /// Reads what `quote` wrote, and the escapes \n, \t, \" and a doubled backslash.
  std::string quoted();

  /// Points at the word or number just read, or else at the token that was not accepted.
  [[noreturn]] void fail(std::string_view problem) const { fail_at(token_start_, problem); }
  [[noreturn]] void fail_at(size_t position, std::string_view problem) const;

 private:
  void skip_space();
  template <class Predicate>
  std::string_view take(Predicate belongs, std::string_view expected);

  std::string_view text_, comment_start_;
  std::string source_name_;
  size_t position_ = 0, token_start_ = 0;
};

/// Puts any bytes between double quotes, on one line.
std::string quote(std::string_view text);

}  // namespace supple

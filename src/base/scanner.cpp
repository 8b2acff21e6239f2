#include "base/scanner.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"

namespace supple {
namespace {

bool is_space(char letter) { return std::isspace(static_cast<unsigned char>(letter)) != 0; }
bool is_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '.';
}

}  // namespace

Scanner::Scanner(std::string_view text, std::string source_name)
    : text_(text), source_name_(std::move(source_name)) {
  if (text_.starts_with("\xEF\xBB\xBF")) text_.remove_prefix(3);
}

void Scanner::skip_space() {
  while (position_ < text_.size()) {
    if (text_[position_] == '#') {
      position_ = std::min(text_.find('\n', position_), text_.size());
    } else if (is_space(text_[position_])) {
      ++position_;
    } else {
      return;
    }
  }
}

bool Scanner::at_end() {
  skip_space();
  return position_ == text_.size();
}

bool Scanner::peek(char letter) { return !at_end() && text_[position_] == letter; }
bool Scanner::peek_digit() {
  return !at_end() && text_[position_] >= '0' && text_[position_] <= '9';
}

bool Scanner::accept(std::string_view token) {
  skip_space();
  const size_t end = position_ + token.size();
  if (!text_.substr(position_).starts_with(token)) return false;
  if (is_word(token.back()) && end < text_.size() && is_word(text_[end])) return false;
  position_ = end;
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) fail(fmt::format("expected '{}'", token));
}

template <class Predicate>
std::string_view Scanner::take(Predicate belongs, std::string_view expected) {
  skip_space();
  const size_t start = position_;
  while (position_ < text_.size() && belongs(text_[position_])) ++position_;
  if (position_ == start) fail(fmt::format("expected {}", expected));
  return text_.substr(start, position_ - start);
}

std::string_view Scanner::word() { return take(is_word, "a name"); }

std::string_view Scanner::number() {
  return take([](char letter) { return is_word(letter) || letter == '-' || letter == '+'; },
              "a number");
}

int64_t Scanner::integer() {
  skip_space();
  int64_t value = 0;
  const auto [end, status] =
      std::from_chars(text_.data() + position_, text_.data() + text_.size(), value);
  if (status != std::errc()) fail("expected a 64-bit integer");
  position_ = end - text_.data();
  return value;
}

std::string Scanner::quoted() {
  expect("\"");
  std::string result;
  while (position_ < text_.size() && text_[position_] != '"') {
    unsigned char letter = text_[position_++];
    if (letter == '\\') {
      const std::string_view digits = text_.substr(position_, 2);
      const char* end = digits.data() + digits.size();
      if (digits.size() != 2 || std::from_chars(digits.data(), end, letter, 16).ptr != end) {
        fail("expected two hexadecimal digits");
      }
      position_ += 2;
    }
    result += static_cast<char>(letter);
  }
  expect("\"");
  return result;
}

void Scanner::fail(std::string_view problem) const {
  constexpr size_t kContext = 80;
  const std::string_view before = text_.substr(0, position_);
  const size_t column = position_ - (before.rfind('\n') + 1);
  const size_t shown = std::min(column, kContext);
  std::string_view line = text_.substr(position_ - shown, shown + kContext);
  line = line.substr(0, line.find_first_of("\r\n"));
  throw CompileError("{}:{}:{}: {}\n{}\n{}^", source_name_, std::ranges::count(before, '\n') + 1,
                     column + 1, problem, line, std::string(shown, ' '));
}

std::string quote(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (code < ' ' || code == 0x7f || letter == '"' || letter == '\\') {
      result += fmt::format("\\{:02x}", code);
    } else {
      result += letter;
    }
  }
  return result + '"';
}

}  // namespace supple

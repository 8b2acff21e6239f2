#include "base/scanner.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace supple {
namespace {

constexpr std::string_view kLineEnds = "\r\n";

bool is_line_end(char letter) { return kLineEnds.find(letter) != std::string_view::npos; }
bool is_control(char letter) { return std::iscntrl(static_cast<unsigned char>(letter)) != 0; }
/// The bytes of UTF-8 after a character's first take no column.
bool takes_column(char letter) { return (static_cast<unsigned char>(letter) & 0xc0) != 0x80; }
bool is_space(char letter) { return std::isspace(static_cast<unsigned char>(letter)) != 0; }
bool is_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '.';
}

}  // namespace

Scanner::Scanner(std::string_view text, std::string source_name, std::string_view comment_start)
    : text_(text), comment_start_(comment_start), source_name_(std::move(source_name)) {
  if (text_.starts_with("\xEF\xBB\xBF")) text_.remove_prefix(3);
  if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF"))
    throw SyntaxError("{} is in UTF-16; save it as UTF-8", source_name_);
}

void Scanner::skip_space() {
  while (position_ < text_.size()) {
    if (text_.substr(position_).starts_with(comment_start_)) {
      position_ = std::min(text_.find_first_of(kLineEnds, position_), text_.size());
    } else if (is_space(text_[position_])) {
      ++position_;
    } else {
      break;
    }
  }
  token_start_ = position_;
}

size_t Scanner::position() {
  skip_space();
  return position_;
}

std::string_view Scanner::take_bytes(size_t count) {
  const std::string_view taken = rest().substr(0, count);
  position_ += taken.size();
  return taken;
}

bool Scanner::at_line_start() {
  const std::string_view before = text_.substr(0, position());
  const size_t last = before.find_last_not_of(" \t");
  return last == std::string_view::npos || is_line_end(before[last]);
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
  while (position_ < text_.size() && text_[position_] != '"' && !is_line_end(text_[position_])) {
    unsigned char letter = text_[position_++];
    constexpr std::string_view kEscapes = "nt\"\\", kEscaped = "\n\t\"\\";
    const size_t escape = letter == '\\' && position_ < text_.size()
                              ? kEscapes.find(text_[position_])
                              : std::string_view::npos;
    if (escape != std::string_view::npos) {
      letter = kEscaped[escape];
      ++position_;
    } else if (letter == '\\') {
      const std::string_view digits = text_.substr(position_, 2);
      const auto read = std::from_chars(digits.data(), digits.data() + digits.size(), letter, 16);
      if (read.ptr - digits.data() != 2) {
        fail_at(position_, "expected two hexadecimal digits");
      }
      position_ += 2;
    }
    result += static_cast<char>(letter);
  }
  if (position_ == text_.size() || text_[position_] != '"') fail("this quote is never closed");
  ++position_;
  return result;
}

void Scanner::fail_at(size_t position, std::string_view problem) const {
  constexpr size_t kContext = 80;
  const std::string_view before = text_.substr(0, position);
  const std::string_view line_start = before.substr(before.find_last_of(kLineEnds) + 1);
  const std::string_view left =
      line_start.substr(line_start.size() - std::min(line_start.size(), kContext));
  const std::string_view right = text_.substr(position, kContext);
  std::string shown = fmt::format("{}{}", left, right.substr(0, right.find_first_of(kLineEnds)));
  // A tab would move the text away from the caret, and other controls would upset a terminal.
  std::ranges::replace_if(shown, is_control, ' ');
  const auto line =
      std::max(std::ranges::count(before, '\n'), std::ranges::count(before, '\r')) + 1;
  throw SyntaxError("{}:{}:{}: {}\n{}\n{}^", source_name_, line,
                    std::ranges::count_if(line_start, takes_column) + 1, problem, shown,
                    std::string(std::ranges::count_if(left, takes_column), ' '));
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

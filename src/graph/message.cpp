#include "graph/message.h"

namespace supple {

void Message::append(Size size) {
  if (size.is_constant()) return append(std::to_string(size.value()));
  sizes_.push_back(size);
  texts_.emplace_back();
}

void Message::append(const Sizes& shape) {
  append("[");
  for (size_t i = 0; i < shape.size(); ++i) {
    if (i > 0) append(", ");
    append(shape[i]);
  }
  append("]");
}

std::string Message::render(const SymbolValues& values) const {
  std::string text = texts_[0];
  for (size_t i = 0; i < sizes_.size(); ++i) {
    const std::optional<int64_t> value = evaluate(sizes_[i], values);
    text += (value ? std::to_string(*value) : to_string(sizes_[i])) + texts_[i + 1];
  }
  return text;
}

}  // namespace supple

#include "frontend/onnx/windows.h"

#include "ops/convolution.h"

namespace supple::onnx {

std::string_view automatic_padding(const Call& c) {
  return c.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""});
}

Sizes window_of(Value weights) {
  return part_of(weights.shape(), std::min(weights.rank(), 2), weights.rank());
}

build::Sliding sliding(const Call& c, Value x, const Sizes& window) {
  const size_t rank = window.size();
  const Sizes pads = c.integers("pads", Sizes(2 * rank));
  build::Sliding result{
      c.integers("strides", Sizes(rank, 1)), c.integers("dilations", Sizes(rank, 1)), {}, {}};
  if (rank + 2 != x.shape().size() || pads.size() != 2 * rank || result.strides.size() != rank ||
      result.dilations.size() != rank) {
    throw CompileError("the window, strides, dilations and pads do not suit an input of rank {}",
                       x.rank());
  }
  const auto at_least = [](const Sizes& sizes, int64_t least, std::string_view what) {
    if (std::ranges::any_of(sizes, [&](Size size) { return size.value() < least; }))
      throw CompileError("the {} {} must each be at least {}", what, to_string(sizes), least);
  };
  at_least(pads, 0, "pads");
  at_least(result.strides, 1, "strides");
  at_least(result.dilations, 1, "dilations");
  result.before.assign(pads.begin(), pads.begin() + std::ssize(window));
  result.after.assign(pads.begin() + std::ssize(window), pads.end());
  const std::string_view mode = automatic_padding(c);
  if (mode.starts_with("SAME")) ops::pad_to_same(result, x, window, mode == "SAME_LOWER");
  return result;
}

}  // namespace supple::onnx

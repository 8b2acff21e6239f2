#include "ops/twister.h"

#include <random>

#include "graph/regions.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

using Twister = std::mt19937;
constexpr int64_t kWords = Twister::state_size, kLag = kWords - Twister::shift_size;

Value down(Value x, int bits) { return apply(Op::ShiftRight, {x, like(x, bits)}); }
Value up(Value x, int bits) { return apply(Op::ShiftLeft, {x, like(x, bits)}); }
Value operator^(Value a, Value b) { return apply(Op::Xor, {a, b}); }

Value first_state(Graph& graph, uint32_t seed) {
  std::array<uint32_t, kWords> words{seed};
  for (uint32_t i = 1; i < kWords; ++i)
    words[i] = static_cast<uint32_t>(Twister::initialization_multiplier) *
                   (words[i - 1] ^ (words[i - 1] >> 30)) +
               i;
  return build::constant(graph, DType::U32, {kWords},
                         std::make_shared<Data>(Bytes::copy_of(words.data(), sizeof words)));
}

/// A word depends on the new word `kLag` before it, so that many are made at once.
Value next_state(Value state) {
  Values parts;
  Value lagging = slice(state, 0, {kWords - kLag, kLag});
  for (int64_t start = 0; start < kWords; start += kLag) {
    const int64_t count = std::min(kLag, kWords - start);
    const Value ring = parts.empty() ? state : build::concat({state, parts[0]}, 0);
    const Value word = slice(state, 0, {start, count}), after = slice(ring, 0, {start + 1, count});
    const Value joined = (word & like(word, 0x80000000)) | (after & like(word, 0x7fffffff));
    lagging = slice(lagging, 0, {0, count}) ^ down(joined, 1) ^
              ((after & like(word, 1)) * like(word, Twister::xor_mask));
    parts.push_back(lagging);
  }
  return build::concat(parts, 0);
}

Value tempered(Value x) {
  x = x ^ down(x, Twister::tempering_u);
  x = x ^ (up(x, Twister::tempering_s) & like(x, Twister::tempering_b));
  x = x ^ (up(x, Twister::tempering_t) & like(x, Twister::tempering_c));
  return x ^ down(x, Twister::tempering_l);
}

}  // namespace

Value seeded_uniform(Graph& graph, const Shape& shape, uint32_t seed) {
  const Size count = product(shape);
  const Value first = first_state(graph, seed);
  build::Loop loop(graph, ceil_div(count, kWords / 2));
  const Value state = next_state(loop.carry(first));
  const Value states = loop.finish({state}, {state}).back();
  const Value words = tempered(build::reshape(states, {states.count()}));
  const auto half = [&](int which, int dropped) {
    return build::convert(down(slice(words, 0, {which, count, 2}), dropped), DType::F64);
  };
  return build::reshape((half(0, 5) * 0x1p26 + half(1, 6)) * 0x1p-53, shape);
}

}  // namespace supple::ops

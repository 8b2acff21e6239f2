#include "random_sizes.h"

namespace supple {
namespace {

using enum SizeOp;
using Wide = __int128;

constexpr std::array<int64_t, 8> kExtremes = {
    INT64_MAX,        INT64_MAX - 1,       INT64_MIN,        INT64_MIN + 1,
    int64_t{1} << 62, -(int64_t{1} << 62), int64_t{1} << 32, INT32_MAX};

Wide rounded_down(Wide a, Wide b) {
  if (b < 0) return rounded_down(-a, -b);
  return a >= 0 ? a / b : -((b - 1 - a) / b);
}

std::optional<Wide> plain_value(SizeOp op, Wide a, Wide b, Wide c) {
  if ((op == FloorDiv || op == Mod) && b == 0) return std::nullopt;
  switch (op) {
    case Add: return a + b;
    case Mul: return a * b;
    case FloorDiv: return rounded_down(a, b);
    case Mod: return a - (rounded_down(a, b) * b);
    case Min: return a < b ? a : b;
    case Max: return a < b ? b : a;
    case Select: return a != 0 ? b : c;
    case IsZero: return a == 0 ? 1 : 0;
    case IsNonZero: return a == 0 ? 0 : 1;
    case IsNonNegative: return a < 0 ? 0 : 1;
    case And: return a == 0 || b == 0 ? 0 : 1;
    case Or: return a == 0 && b == 0 ? 0 : 1;
    default: throw std::logic_error("the tests have no plain arithmetic for this operation");
  }
}

Sample fixed(int64_t value) {
  Sample sample{value};
  sample.values.fill(value);
  return sample;
}

Sample make(SizeOp op, const Samples& operands) {
  Sample result = plain(op, operands);
  Sizes sizes;
  for (const Sample& operand : operands) sizes.push_back(operand.size);
  result.size = Size::apply(op, sizes);
  return result;
}

Sample operator+(const Sample& a, const Sample& b) { return make(Add, {a, b}); }
Sample operator*(const Sample& a, const Sample& b) { return make(Mul, {a, b}); }
Sample operator-(const Sample& a, const Sample& b) { return a + b * fixed(-1); }

}  // namespace

Sample plain(SizeOp op, const Samples& operands) {
  Sample result;
  for (int k = 0; k < kAssignments; ++k) {
    const auto at = [&](size_t i) { return i < operands.size() ? operands[i].values[k] : 0; };
    const std::optional<int64_t> a = at(0), b = at(1), c = at(2);
    const std::optional<Wide> value = a && b && c ? plain_value(op, *a, *b, *c) : std::nullopt;
    if (value && *value >= INT64_MIN && *value <= INT64_MAX)
      result.values[k] = static_cast<int64_t>(*value);
  }
  return result;
}

RandomSizes::RandomSizes(std::mt19937_64& random, Options options)
    : random_(random), options_(options) {
  for (const char* name : {"a", "b", "c"}) add_symbol(name);
  if (!options.indices) return;
  for (const char* name : {"i", "j"}) add_index(name);
}

void RandomSizes::add_symbol(const std::string& name) {
  constexpr auto kBounds = std::to_array<Interval>({{0, INT64_MAX},
                                                    {0, INT64_MAX},
                                                    {1, INT64_MAX},
                                                    {2, INT64_MAX},
                                                    {INT64_MIN, INT64_MAX},
                                                    {-3, INT64_MAX},
                                                    {INT64_MIN, -1},
                                                    {INT64_MIN, 0},
                                                    {0, 1},
                                                    {0, 3},
                                                    {2, 7},
                                                    {-4, 4},
                                                    {-6, -2}});
  const Interval bounds = pick(random_, kBounds);
  Sample symbol{Size::symbol(name, bounds)};
  for (int k = 0; k < kAssignments; ++k) {
    const int64_t reach = k < kAssignments * 2 / 3 ? 3 : 30;
    int64_t value = draw(random_, std::max(bounds.low, -reach), std::min(bounds.high, reach));
    if (options_.extremes && one_in(4))
      value = std::clamp(pick(random_, kExtremes), bounds.low, bounds.high);
    symbol.values[k] = assignments_[k][name] = value;
  }
  variables_.push_back(symbol);
}

void RandomSizes::add_index(const std::string& name) {
  Sample extent = one_in(2) ? fixed(draw(random_, 1, 8)) : pick(random_, variables_);
  if (one_in(4)) extent = extent * variables_[draw(random_, 0, 2)];
  if (one_in(4)) extent = make(FloorDiv, {extent + fixed(1), fixed(2)});
  // Extents are made of symbols.
  if (extent.size.has_index() || extent.size.bounds().high < 1) extent = fixed(4);
  Sample index{Size::index(name, extent.size)};
  for (int k = 0; k < kAssignments; ++k) {
    const int64_t count = extent.values[k].value_or(0);
    if (count < 1) continue;
    index.values[k] = assignments_[k][name] = one_in(3) ? count - 1 : draw(random_, 0, count - 1);
  }
  variables_.push_back(index);
  parts_.push_back(extent);
}

Sample RandomSizes::constant() {
  constexpr auto kSmall =
      std::to_array<int64_t>({0, 1, 1, 2, 2, 3, 4, 4, 6, 8, 12, -1, -1, -2, -3});
  return fixed(options_.extremes && one_in(3) ? pick(random_, kExtremes) : pick(random_, kSmall));
}

Sample RandomSizes::divisor(int depth) {
  const Sample sample = one_in(2) ? constant() : integer(depth - 1);
  return sample.size == 0 ? fixed(2) : sample;
}

Sample RandomSizes::integer(int depth) {
  if (!parts_.empty() && one_in(6)) return pick(random_, parts_);
  if (depth <= 0 || one_in(8)) return one_in(4) ? constant() : pick(random_, variables_);
  const Sample sample = compound(depth - 1);
  // Parts made of parts would otherwise grow without limit.
  if (depth == 1 && parts_.size() < 4) parts_.push_back(sample);
  return sample;
}

Sample RandomSizes::compound(int depth) {
  constexpr std::array kOps = {Add, Add, Mul, FloorDiv, FloorDiv, Mod, Min, Max, Select};
  if (one_in(12)) return condition(depth);
  if (one_in(3)) {
    const int64_t factor = draw(random_, -2, 6);
    const Sample scaled = fixed(factor) * integer(depth);
    return scaled + (one_in(2) ? constant() : integer(0));
  }
  const SizeOp op = pick(random_, kOps);
  return make(op, operands_for(op, depth));
}

Sample RandomSizes::condition(int depth) {
  constexpr std::array kOps = {IsZero, IsNonZero, IsNonNegative, IsNonNegative, And, Or};
  const SizeOp op = kOps[draw(random_, 0, depth > 0 ? 5 : 3)];
  return make(op, operands_for(op, op == And || op == Or ? depth - 1 : depth));
}

Sample RandomSizes::comparand(int depth) {
  const Sample x = integer(depth), y = integer(depth - 1);
  switch (draw(random_, 0, 6)) {
    case 0: return x;
    case 1: return x * y;
    case 2: return x + constant();
    case 3: return depth > 0 ? condition(depth - 1) : x;
    case 4: {
      const Sample extreme = make(one_in(2) ? Min : Max, {x, y}),
                   other = one_in(2) ? y : constant();
      return one_in(2) ? extreme - other : other - extreme;
    }
    default: return x - y;
  }
}

Samples RandomSizes::operands_for(SizeOp op, int depth) {
  if (op == IsZero || op == IsNonZero || op == IsNonNegative) return {comparand(depth)};
  if (op == And || op == Or) {
    const auto truth = [&] { return one_in(6) ? integer(0) : condition(depth); };
    const Sample first = truth();
    return {first, one_in(8) ? first : truth()};
  }
  const Sample x = integer(depth);
  if (op == FloorDiv || op == Mod) {
    const Sample d = divisor(depth), other = divisor(0);
    switch (draw(random_, 0, 7)) {
      case 0: return {x * d + integer(0), d};
      case 1: return {x * other + integer(0), d * other};
      case 2: return {make(op, {x, d * other}), d};
      case 3: return {integer(0) - make(op, {x, d}), d};
      default: return {x, d};
    }
  }
  if (op == Add && one_in(4)) {
    const Sample d = divisor(depth), scale = integer(0);
    return {make(FloorDiv, {x, d}) * d * scale, make(Mod, {x, d}) * scale + integer(0)};
  }
  if (op == Add && one_in(4)) {
    const Sample d = divisor(0);
    return {x, make(Mod, {d * integer(0) - x, d})};
  }
  const Sample y = integer(depth);
  if ((op == Min || op == Max) && one_in(4)) {
    const Sample inner = make(one_in(2) ? Min : op, {x, one_in(2) ? constant() : y});
    Samples operands = {one_in(2) ? x - inner : inner + constant(),
                        one_in(2) ? constant() : integer(0)};
    if (one_in(2)) std::swap(operands[0], operands[1]);
    return operands;
  }
  if (op != Select) return {x, y};
  if (one_in(4)) return {make(IsZero, {x - y}), x, y};
  return {one_in(8) ? integer(0) : condition(depth), x, y};
}

testing::AssertionResult RandomSizes::agrees(Size size, const Sample& sample) const {
  for (int k = 0; k < kAssignments; ++k) {
    const std::optional<int64_t> due = sample.values[k];
    if (!due) continue;
    const std::optional<int64_t> value = evaluate(size, assignments_[k]);
    // A product multiplied out may overflow where its factors did not, which is an error at run
    // time and not a wrong size.
    if (value == due || (!value && options_.extremes)) continue;
    std::string where;
    for (const Sample& variable : variables_) {
      const Size v = variable.size;
      where += fmt::format("\n  {} = {}, ", v.name(), variable.values[k].value_or(0));
      where += v.has_index() ? "below " + to_string(v.extent())
                             : fmt::format("in [{}, {}]", v.bounds().low, v.bounds().high);
    }
    return testing::AssertionFailure()
           << fmt::format("{} is {}, but should be {}, where{}", to_string(size),
                          value ? std::to_string(*value) : "nothing", *due, where);
  }
  return testing::AssertionSuccess();
}

}  // namespace supple

#include "random_sizes.h"
#include "refusal.h"
#include "size/bounds.h"
#include "size/facts.h"
#include "size/real.h"
#include "size/rules.h"
#include "size/text.h"

namespace supple {
namespace {

using SizeRules = Seeded;
using SizeFacts = Seeded;
using SizeText = Seeded;

const Size n = Size::symbol("n"), m = Size::symbol("m"), s = Size::symbol("s", {});

/// The sample that is 1 wherever `sample` has a value that passes `test`, and 0 where it fails.
template <class Test>
Sample verdicts(Sample sample, Test test) {
  for (std::optional<int64_t>& value : sample.values) {
    if (value) value = test(*value) ? 1 : 0;
  }
  return sample;
}

void check_value_and_bounds(const RandomSizes& sizes, const Sample& x) {
  ASSERT_TRUE(sizes.agrees(x.size, x));
  const Interval bounds = x.size.bounds();
  const auto inside = [&](int64_t value) { return bounds.low <= value && value <= bounds.high; };
  ASSERT_TRUE(sizes.agrees(1, verdicts(x, inside)))
      << to_string(x.size) << " leaves [" << bounds.low << ", " << bounds.high << "]";
  if (!proves_non_negative(x.size)) return;
  ASSERT_TRUE(sizes.agrees(1, verdicts(x, [](int64_t value) { return value >= 0; })))
      << to_string(x.size) << " was proved not to be negative";
}

TEST_F(SizeRules, EachRuleAgreesWithPlainIntegers) {
  constexpr int kFirings = 200, kMostTries = 50'000;
  for (const Rule& rule : rules()) {
    int firings = 0;
    for (int tries = 0; tries < kMostTries && firings < kFirings; ++tries) {
      RandomSizes sizes(random_, {});
      const Samples samples = sizes.operands_for(rule.op, tries % 3);
      Sizes operands;
      for (const Sample& sample : samples) operands.push_back(sample.size);
      // Constants are folded before any rule is tried.
      if (std::ranges::all_of(operands, &Size::is_constant)) continue;
      const std::optional<Size> result = rule.apply(operands);
      if (!result) continue;
      const Sample due = plain(rule.op, samples);
      ASSERT_TRUE(sizes.agrees(*result, due)) << rule.algebra << " on " << to_string(operands);
      if (std::ranges::count(due.values, std::optional<int64_t>()) < kAssignments) ++firings;
    }
    EXPECT_EQ(firings, kFirings) << rule.algebra << " is hardly tested";
  }
}

// Rules that undid each other would overflow the stack here.
TEST_F(SizeRules, ExpressionsKeepTheirValuesAndBounds) {
  for (int round = 0; round < 6000; ++round) {
    RandomSizes sizes(random_, {.indices = round % 2 == 0});
    ASSERT_NO_FATAL_FAILURE(check_value_and_bounds(sizes, sizes.integer(1 + (round % 3))));
    ASSERT_NO_FATAL_FAILURE(check_value_and_bounds(sizes, sizes.condition(round % 3)));
  }
}

TEST_F(SizeRules, NumbersNearTheLimitsGiveTheRightValueOrAnError) {
  constexpr int kRounds = 20'000;
  int built = 0;
  for (int round = 0; round < kRounds; ++round) {
    RandomSizes sizes(random_, {.extremes = true});
    try {
      ASSERT_NO_FATAL_FAILURE(check_value_and_bounds(sizes, sizes.integer(1 + (round % 2))));
      ++built;
    } catch (const CompileError& error) {
      ASSERT_NE(std::string_view(error.what()).find("overflows"), std::string_view::npos);
    }
  }
  EXPECT_GT(built, kRounds / 2);
}

TEST_F(SizeRules, SubstitutingEveryValueEvaluates) {
  for (int round = 0; round < 2000; ++round) {
    RandomSizes sizes(random_, {.indices = false});
    const Sample x = sizes.integer(2);
    SizeMap<Size> values;
    for (const Sample& symbol : sizes.variables())
      values[symbol.size] = symbol.values[0].value_or(0);
    if (const std::optional<int64_t> due = x.values[0]) {
      ASSERT_EQ(to_string(substitute(x.size, values)), std::to_string(*due)) << to_string(x.size);
    }
  }
}

TEST_F(SizeRules, CommonShapeArithmeticSimplifies) {
  const Size i = Size::index("i", n), j = Size::index("j", m);
  EXPECT_EQ(floor_div(i * m + j, m), i);
  EXPECT_EQ(mod(i * m + j, m), j);
  EXPECT_EQ(floor_div(n, 4) * 4 + mod(n, 4), n);
  EXPECT_EQ(floor_div(floor_div(n + 1, 2) + 1, 2), floor_div(n + 3, 4));
  EXPECT_EQ(n + mod(7 - mod(n, 7), 7), 7 * ceil_div(n, 7));
  EXPECT_EQ(lt(i * m + j, n * m), 1);
  EXPECT_EQ(min(n, n + m), n);
  EXPECT_EQ(eq(2 * n, 2 * m + 1), 0);
}

TEST_F(SizeRules, SlicesOfSlicesStayFlat) {
  Size tail = n, head = n, middle = n;
  for (int i = 0; i < 5000; ++i) {
    tail = tail - min(tail, 1);
    head = max(head - 1, 0);
    middle = max(max(middle - 1, 0) - min(middle, 1), 0);
  }
  EXPECT_EQ(to_string(tail), "n - min(n, 5000)");
  EXPECT_EQ(to_string(head), "max(n - 5000, 0)");
  EXPECT_EQ(to_string(middle), "max(n - 10000, 0)");
}

TEST_F(SizeRules, EndlessNestingIsAnError) {
  const auto nest = [] {
    for (Size size = s;;) size = mod(size * s + 1, n + 2);
  };
  EXPECT_TRUE(refuses(nest, "nested over 1000 deep"));
}

TEST_F(SizeRules, OverflowIsAnError) {
  EXPECT_TRUE(refuses([] { Size(INT64_MAX) + 1; }, "overflows 64 bits"));
  EXPECT_TRUE(refuses([] { n * INT64_MAX * 2; }, "overflows 64 bits"));
  EXPECT_TRUE(refuses([] { floor_div(INT64_MIN, -1); }, "overflows 64 bits"));
  EXPECT_TRUE(refuses([] { Real(1e19).truncate(); }, "overflows 64 bits"));
  EXPECT_EQ(evaluate(n * m, {{"n", int64_t{1} << 32}, {"m", int64_t{1} << 31}}), std::nullopt);
}

TEST_F(SizeRules, TheLimitsThemselvesAreOrdinaryNumbers) {
  EXPECT_EQ(evaluate(floor_div(INT64_MAX, n), {{"n", 2}}), INT64_MAX / 2);
  EXPECT_EQ(max(-n, INT64_MIN), -n);
  EXPECT_EQ(evaluate(floor_div(INT64_MIN, n), {{"n", 2}}), INT64_MIN / 2);
  EXPECT_EQ(evaluate(min(s + 5, -INT64_MAX), {{"s", 0}}), -INT64_MAX);
}

TEST_F(SizeRules, RealsRoundAsDoublesDo) {
  EXPECT_EQ((Real::of(90) * Real(0.7)).truncate(), 62);
  EXPECT_EQ(evaluate((Real::of(n) * Real(0.7)).truncate(), {{"n", 90}}), 62);
  EXPECT_EQ(evaluate((Real::of(s) / Real(2)).truncate(), {{"s", -3}}), -1);
  EXPECT_EQ(evaluate((Real::of(s) / Real(2)).floor().truncate(), {{"s", -3}}), -2);
  EXPECT_EQ(evaluate((Real::of(n) / Real(0)).truncate(), {{"n", 0}}), std::nullopt);
}

/// Keeps the values under the assignments for which `condition` holds.
Sample where(const Sample& condition, Sample sample) {
  for (int k = 0; k < kAssignments; ++k) {
    if (condition.values[k].value_or(0) == 0) sample.values[k].reset();
  }
  return sample;
}

TEST_F(SizeFacts, AnswersHoldWhereverWhatWasLearntDoes) {
  int decided = 0, replaced = 0;
  for (int round = 0; round < 4000; ++round) {
    RandomSizes sizes(random_, {.indices = false});
    Facts facts;
    for (const Sample& symbol : sizes.variables()) facts.declare(symbol.size);
    Sample all = verdicts(sizes.variables()[0], [](int64_t) { return true; });
    Samples asked;
    std::string learnt = "after learning";
    for (int step = 0; step < 6; ++step) {
      const Sample fact = sizes.condition(round % 2);
      asked.push_back(fact);
      if (where(all, fact).values[0] != 1) continue;
      all = plain(SizeOp::And, {all, fact});
      learnt += "\n  " + to_string(fact.size);
      for (const Size consequence : facts.consequences(fact.size)) {
        ASSERT_TRUE(sizes.agrees(consequence, where(all, all))) << learnt;
        facts.learn(consequence);
      }
      facts.learn(fact.size);
    }
    for (const Sample& question : asked) {
      const Sample x = sizes.integer(2);
      ASSERT_TRUE(sizes.agrees(facts.simplify(x.size), where(all, x)))
          << "for " << to_string(x.size) << " " << learnt;
      replaced += facts.simplify(x.size) != x.size ? 1 : 0;
      const std::optional<bool> answer = facts.decide(question.size);
      if (!answer || question.size.is_constant()) continue;
      ++decided;
      ASSERT_TRUE(sizes.agrees(*answer ? 1 : 0, where(all, question)))
          << "for " << to_string(question.size) << " " << learnt;
    }
  }
  EXPECT_GT(decided, 1000);
  EXPECT_GT(replaced, 1000);
}

TEST_F(SizeFacts, AnEqualityRemovesTheLaterSymbol) {
  Facts facts;
  facts.declare(n);
  facts.declare(m);
  EXPECT_EQ(facts.consequences(eq(m, n - 2)), Sizes{ge(n, 2)});
  facts.learn(ge(n, 2));
  facts.learn(eq(m, n - 2));
  EXPECT_EQ(to_string(facts.simplify(m + n)), "2 * n - 2");
  EXPECT_EQ(facts.decide(ge(n, 1)), true);
  EXPECT_EQ(facts.decide(eq(m, n)), false);
  EXPECT_EQ(facts.decide(ge(n, 3)), std::nullopt);
}

TEST_F(SizeFacts, FixingAnOperationBoundsItsOperands) {
  EXPECT_EQ(Facts().consequences(eq(min(n, m), 2)).size(), 2);
  EXPECT_EQ(Facts().consequences(eq(floor_div(n, 3), 2)), (Sizes{ge(n, 6), le(n, 8)}));
  EXPECT_EQ(Facts().consequences(eq(n - floor_div(n + 1, 2), 2)), (Sizes{le(n, 5), ge(n, 4)}));
}

Size parse(std::string_view text, const Sizes& variables) {
  Scanner scanner(text);
  const Size size = parse_size(scanner, [&](std::string_view name) {
    const auto found = std::ranges::find(variables, name, &Size::name);
    if (found == variables.end()) scanner.fail("no such name");
    return *found;
  });
  if (!scanner.at_end()) scanner.fail("text is left over");
  return size;
}

TEST_F(SizeText, ReadsBackAsTheSameSize) {
  for (int round = 0; round < 6000; ++round) {
    RandomSizes sizes(random_, {});
    const Size size = (round % 2 == 0 ? sizes.integer(2) : sizes.condition(2)).size;
    const std::string text = to_string(size);
    const Size again = parse(text, {size.variables().begin(), size.variables().end()});
    ASSERT_TRUE(again == size) << text << "\nbecame\n" << to_string(again);
  }
}

TEST_F(SizeText, TheLimitsAndRealsReadBack) {
  for (const Size size :
       {Size(INT64_MIN), n + INT64_MIN, n * INT64_MIN, n * INT64_MIN + m, ge(n * s + INT64_MIN, 0),
        (Real::of(n) * Real(-0.7)).floor().truncate()}) {
    EXPECT_EQ(parse(to_string(size), {n, m, s}), size) << to_string(size);
  }
}

TEST_F(SizeText, SharedPartsAreWrittenOnce) {
  Size size = n;
  for (int i = 0; i < 200; ++i) size = select(eq(size, 1), m + i, size);
  const std::string text = to_string(size);
  EXPECT_LT(text.size(), 100'000);
  EXPECT_EQ(parse(text, {n, m}), size);
}

TEST_F(SizeText, FollowsPythonsPrecedence) {
  EXPECT_EQ(parse("-7 // 2 * 3 + 7 % -2 - 1 - 1", {}), -15);
  EXPECT_EQ(parse("1 or 0 and 0", {}), 1);
  EXPECT_EQ(to_string(le(n + 1, 2 * m)), "2 * m >= n + 1");
  EXPECT_TRUE(refuses([] { parse(std::string(100'000, '('), {}); }, "nested"));
}

}  // namespace
}  // namespace supple

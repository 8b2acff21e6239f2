#include "graph/builder.h"
#include "graph/text.h"
#include "refusal.h"
#include "seeded.h"

namespace supple {
namespace {

using GraphText = Seeded;

constexpr std::string_view kGraph = R"(size n
size m
size k signed
require n >= 2 else "a window does not fit in " {n} "" at "model.py:3"
assume m == 2 * n else "" {m} " is not twice " {n} ""
require k >= 0 else "negative"
%0: f32[n, 4] = input() sizes=[n, 4] "x"
%1: i64[2 * n] = input() sizes=[m] "ids"
%2: f32[n - 1, 2] = window(%0) with=max strides=[1, 2] dilations=[1, 1] window=[2, 2] at "pool"
%3: f32[] = constant() [-inf]
%4: f32[n + 1, 2] = pad(%2, %3) before=[1, 0] after=[1, 0]
%5: f32[2 * n, 2] = gather(%4, %1) axes=[0]
%6: f32[n, 4] = reshape(%5)
%7: i64[] = reduce(%1) axes=[0] with=add
%8: i64[] = read_size(%7) symbol=[k]
%9: i64[k, 3] = iota() value=[i0 % 5 - i1]
%10: i64[k, 2] = slice(%9) starts=[0, 2] steps=[1, -1]
%11: i64[k, 5] = concat(%9, %10) axis=[1]
output %11 "positions"
output %6 updates %0
)";

TEST_F(GraphText, ReadsBackAsItWasWritten) {
  const std::unique_ptr<Graph> graph = parse_graph(kGraph);
  verify(*graph);
  EXPECT_EQ(to_text(*graph), kGraph);
}

TEST_F(GraphText, ACheckNeedsNoMessage) {
  const auto graph =
      parse_graph("size n\nrequire n % 2 == 0\n%x: f32[n] = input() sizes=[n] \"x\"\noutput %x");
  ASSERT_EQ(graph->checks().size(), 1);
  EXPECT_EQ(graph->checks()[0].message.render({}), "n % 2 == 0 does not hold");
}

TEST_F(GraphText, ConstantsKeepTheirBits) {
  constexpr int64_t kCount = 4000;
  for (const DTypeInfo& type : kDTypes) {
    const DType dtype = dtype_named(type.name).value_or(DType::Bool);
    std::string bytes(kCount * type.bytes, '\0');
    for (char& byte : bytes) {
      // Without 0x7f and 0xff there is no NaN, whose payload the text drops.
      const int64_t sign = draw(random_, 0, 1) * 0x80;
      byte = static_cast<char>(dtype == DType::Bool ? sign / 0x80 : sign + draw(random_, 0, 0x7e));
    }
    Graph graph;
    const auto data = std::make_shared<Data>(Bytes::copy_of(bytes.data(), bytes.size()));
    graph.outputs.push_back({build::constant(graph, dtype, {kCount}, data), ""});
    const auto again = parse_graph(to_text(graph, Detail::Complete));
    EXPECT_TRUE(again->outputs[0].value->data->bytes().text() == bytes) << type.name;
    EXPECT_TRUE(refuses([&] { parse_graph(to_text(graph), "text", Digests::Refuse); }, "left out"));
  }
  const std::string special = "%0: f32[5] = constant() [nan, -nan, inf, -0, 1e-45]\noutput %0\n";
  EXPECT_EQ(to_text(*parse_graph(special)), special);
}

TEST_F(GraphText, NamesStayText) {
  std::string every_byte;
  for (int code = 0; code < 256; ++code) every_byte += static_cast<char>(code);
  for (const std::string& name : {std::string("a\"\noutput %0 # \\22"), every_byte,
                                  std::string(" <b>{n}</b> {} %s\r\n"), std::string("größe")}) {
    Graph graph;
    graph.set_location(name);
    const Size size = graph.new_symbol(name);
    graph.require(ge(size, 1), name, size, name);
    graph.outputs.push_back({build::input(graph, name, DType::F32, {size}), name});
    const std::string text = to_text(graph);
    EXPECT_EQ(std::ranges::count(text, '\n'), 4);
    const std::unique_ptr<Graph> again = parse_graph(text);
    EXPECT_EQ(again->inputs().at(0)->name, name);
    EXPECT_EQ(again->outputs.at(0).name, name);
    EXPECT_EQ(again->checks().at(0).location, name);
    EXPECT_EQ(again->checks().at(0).message.texts(), std::vector({name, name}));
  }
}

TEST_F(GraphText, AnErrorShowsItsLineWithACaret) {
  for (const char* end : {"\n", "\r\n", "\r"}) {
    const std::string text = fmt::format("size n # first{0}{0}\toutput %nothing # é{0}size m", end);
    EXPECT_TRUE(refuses([&] { parse_graph(text, "a.ir"); },
                        "a.ir:3:10: this value is not defined\n output %nothing # é\n         ^"));
  }
}

TEST_F(GraphText, ErrorsPointAtTheirCause) {
  const auto cases = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"%y: f32[n] = cube(%x)", "3:14: there is no such operation"},
      {"%y: real[n] = neg(%x)", "3:5: expected an element type"},
      {"%y: f32[m] = neg(%x)", "3:9: there is no size named m"},
      {"%y: f32[n] neg(%x)", "3:12: expected '='"},
      {"%y: f32[n] = neg(%x) at \"é\" oops", "3:29: expected size, require, assume, output or"},
      {"%y: f32[n] = neg(%x) at \"open", "3:25: this quote is never closed"},
      {"%y: f64[n] = neg(%x)", "3:1: the type of this operation is f32[n]"},
      {"%x: f32[n] = neg(%x)", "3:1: %x is defined twice"},
      {"%y: f32[n] = add(%x)", "3:1: add cannot take 1 operands"},
      {"%y: f32[n] = input() sizes=[n] \"y\"", "3:1: n is bound twice"},
      {"%y: u8[2] = constant() [1, 256]", "3:28: expected a number of type u8"},
      {"%y: bool[1] = constant() [2]", "3:27: expected a number of type bool"},
      {"%y: u8[2] = constant() [1]", "3:1: constant needs as much data"},
      {"require 4611686018427387904 * 2 > n", "3:1: arithmetic on the sizes"},
      {"require n < 0", "3:1: this never holds"},
      {"size n", "3:6: the name n is taken"},
      {"size m", "3:6: the size m is bound by no input or read_size"},
      {"size k\n%c: i64[] = constant() [-1]\n%r: i64[] = read_size(%c) symbol=[k]",
       "5:1: read_size needs a signed symbol"},
      {"size k signed\n%c: i64[] = iota() value=[k]\n%r: i64[] = read_size(%c) symbol=[k]",
       "3:6: the size k is used before it is read"},
  });
  for (const auto& [line, message] : cases) {
    const std::string text =
        fmt::format("size n\n%x: f32[n] = input() sizes=[n] \"x\"\n{}\n\noutput %x\n", line);
    EXPECT_TRUE(refuses([&] { parse_graph(text); }, fmt::format("text:{}", message)));
  }
}

TEST_F(GraphText, DamagedTextIsRefusedOrValid) {
  constexpr std::string_view kLetters = "0123456789nmk%-[](),\" \n";
  constexpr int kRounds = 5000;
  int accepted = 0;
  for (int round = 0; round < kRounds; ++round) {
    std::string text(kGraph);
    const auto position = static_cast<size_t>(draw(random_, 0, std::ssize(text) - 1));
    const int64_t removed = draw(random_, 0, 2);
    text.replace(position, removed, 1, pick(random_, kLetters));
    try {
      const std::unique_ptr<Graph> graph = parse_graph(text);
      ASSERT_NO_THROW(verify(*parse_graph(to_text(*graph)))) << text;
      ++accepted;
    } catch (const CompileError& error) {
      ASSERT_TRUE(std::string_view(error.what()).starts_with("text:")) << error.what();
    }
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, kRounds);
}

}  // namespace
}  // namespace supple

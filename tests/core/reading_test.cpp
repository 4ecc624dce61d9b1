#include "core/json_view.h"
#include "core/layer_table.h"
#include "core/quantity.h"
#include "core/text.h"
#include "tests/support.h"

namespace pipeplan::testing {
namespace {

using namespace std::chrono_literals;

TEST(Quantity, ReadsUsualSpellings) {
  EXPECT_EQ(parse_bytes("16GiB", "").count, 17179869184);
  EXPECT_EQ(parse_bytes(" 1.5 gb ", "").count, 1500000000);
  EXPECT_EQ(parse_bytes("300Mi", "").count, 314572800);
  EXPECT_EQ(parse_bytes("2e3", "").count, 2000);
  EXPECT_EQ(parse_bandwidth("100Gb/s", "").bytes_per_second, 12.5e9);
  EXPECT_EQ(parse_bandwidth("100 Gbps", "").bytes_per_second, 12.5e9);
  EXPECT_EQ(parse_bandwidth("10GbE", "").bytes_per_second, 1.25e9);
  EXPECT_EQ(parse_bandwidth("100GB/s", "").bytes_per_second, 100e9);
  EXPECT_EQ(parse_bandwidth("1GiB/s", "").bytes_per_second, 1073741824);
  EXPECT_EQ(parse_bandwidth("5e9", "").bytes_per_second, 5e9);
  EXPECT_EQ(parse_bandwidth("5000B/s", "").bytes_per_second, 5000);
  EXPECT_TRUE(contains(refusal([] { parse_bandwidth("400", ""); }), "has no unit"));
  EXPECT_EQ(parse_duration("10us", ""), 10us);
  EXPECT_EQ(parse_duration("0.25", ""), 250ms);
  EXPECT_EQ(parse_share("3%", ""), 0.03);
  EXPECT_EQ(parse_share("0.03", ""), 0.03);
}

TEST(Quantity, RefusesWhatIsNotFiniteAndInRange) {
  for (const char* text : {"", "nan", "inf", "-1", "1e999", "1e40", "12 apples", "1,5"}) {
    EXPECT_TRUE(contains(refusal([&] { parse_bytes(text, "here"); }), "here: ")) << text;
    EXPECT_TRUE(contains(refusal([&] { parse_duration(text, "here"); }), "here: ")) << text;
    EXPECT_TRUE(contains(refusal([&] { parse_bandwidth(text, "here"); }), "here: ")) << text;
    EXPECT_TRUE(contains(refusal([&] { parse_share(text, "here"); }), "here: ")) << text;
    EXPECT_TRUE(contains(refusal([&] { parse_int(text, "here", 0, 99); }), "here: ")) << text;
  }
  EXPECT_TRUE(contains(refusal([] { parse_bandwidth("100G", ""); }), "(bits)"));
  EXPECT_TRUE(contains(refusal([] { parse_share("3", ""); }), "3%"));
}

TEST(Quantity, ExactSizesReadBack) {
  Dice dice(1);
  for (int i = 0; i < 500; ++i) {
    const Bytes size{std::int64_t{dice.roll(0, 5000)} << dice.roll(0, 34)};
    EXPECT_EQ(parse_bytes(format_bytes_exactly(size), "").count, size.count);
  }
  EXPECT_EQ(format_bytes_exactly(mebibytes(1536)), "1536MiB");
  EXPECT_EQ(format_bytes(mebibytes(1536)), "1.5 GiB");
  EXPECT_EQ(format_count(153354240), "153,354,240");
}

TEST(Text, KeepsUsersTextAsText) {
  EXPECT_EQ(printable("a\x1b[2J\n"), "a\\x1b[2J\\x0a");
  EXPECT_EQ(shell_word("rtx4090:20GiB"), "rtx4090:20GiB");
  EXPECT_EQ(shell_word("it's $(x)"), "'it'\\''s $(x)'");
}

TEST(Json, NamesThePlaceOfEachFault) {
  EXPECT_TRUE(
      contains(refusal([] { JsonView::parse("{\n \"a\": 1 2}", "f"); }), "f:2:9: not valid"));
  EXPECT_TRUE(contains(refusal([] { JsonView::parse(std::string(9999, '['), "f"); }), "nested"));
  const JsonView json = JsonView::parse(R"({"a": [{"size": "many"}]})", "f");
  EXPECT_TRUE(contains(refusal([&] { json.at("a").items()[0].at("size").bytes(); }),
                       "f: a[0].size: 'many'"));
  EXPECT_TRUE(contains(refusal([&] { json.at("a").items()[0].allow_only({"sizes"}); }),
                       "did you mean 'sizes'"));
}

TEST(LayerTable, ReadsWhatSpreadsheetsWrite) {
  for (const char* text :
       {"name,forward_s,backward_s,saved_bytes\n\"a,\"\"b\",0.001,2ms,1KiB\n",
        "Name;Forward_S;Backward_S;Saved_Bytes;\r\n\r\na,\"b;0.001;0.002;1024;\r\n;;;;\r\n",
        "saved_bytes\tname\tforward_s\tbackward_s\n1024\t a,\"b \t1e-3\t2e-3"}) {
    const LayerTable table = parse_layer_table(text, "t.csv");
    ASSERT_EQ(table.size(), 1);
    EXPECT_EQ(table[0].name, "a,\"b");
    EXPECT_EQ(table[0].forward, 1ms);
    EXPECT_EQ(table[0].backward, 2ms);
    EXPECT_EQ(table[0].saved.count, 1024);
  }
}

TEST(LayerTable, NamesTheLineAndColumn) {
  const std::string header = "name,forward_s,backward_s,weight_grad_s\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "no layers"},
      {header, "no layers"},
      {"name,forward_s\na,1\n", "t.csv:1: the column 'backward_s' is missing"},
      {"name,forward_s,backward_s,saved_byte\na,1,1,1\n", "did you mean 'saved_bytes'"},
      {"name,name,forward_s,backward_s\na,a,1,1\n", "comes twice"},
      {header + "a,1,1,0\n\nb,-1,1,0\n", "t.csv:4: layer 'b': forward_s: '-1' is negative"},
      {header + "a,1,,0\n", "t.csv:2: layer 'a': backward_s is empty"},
      {header + "a,1,1\n", "t.csv:2: the row has 3 cells"},
      {header + "a,0,5,1,0\n", "under no column"},
      {header + "a,1,1,2\n", "weight_grad_s is more than backward_s"},
      {header + "\"a,1,1,0\n", "t.csv:2: a quote is never closed"}};
  for (const auto& test : cases) {
    EXPECT_TRUE(contains(refusal([&] { parse_layer_table(test.first, "t.csv"); }), test.second));
  }
}

}  // namespace
}  // namespace pipeplan::testing

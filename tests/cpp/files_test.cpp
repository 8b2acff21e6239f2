#include <sys/resource.h>

#include <csignal>
#include <fstream>

#include "base/file.h"
#include "driver/driver.h"
#include "graph/text.h"
#include "refusal.h"
#include "seeded.h"

namespace supple {
namespace {

namespace fs = std::filesystem;

fs::path new_folder() {
  std::string pattern = testing::TempDir() + "supple-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw Error("cannot make the folder {}", pattern);
  return pattern;
}

void write_text(const fs::path& path, std::string_view text) {
  write_file_atomically(path, {std::as_bytes(std::span(text))});
}

std::string read_text(const fs::path& path) { return std::string(read_file(path).text()); }

class Files : public Seeded {
 protected:
  void TearDown() override { fs::remove_all(folder_); }

  const fs::path folder_ = new_folder(), path_ = folder_ / "file";
};

TEST_F(Files, AFailedWriteLeavesTheOldFileAndNothingElse) {
  write_text(path_, "old");
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit tight{100, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &tight), 0);
  const testing::AssertionResult refused =
      refuses<Error>([&] { write_text(path_, std::string(1000, 'x')); }, "file: File too large");
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(refused);
  EXPECT_EQ(read_text(path_), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 1);
}

TEST_F(Files, AWriteKeepsPermissionsAndLinks) {
  constexpr fs::perms kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  write_text(path_, "old");
  fs::permissions(path_, kPrivate);
  fs::create_symlink(path_, folder_ / "link");
  write_text(folder_ / "link", "new");
  EXPECT_TRUE(fs::is_symlink(folder_ / "link"));
  EXPECT_EQ(read_text(path_), "new");
  EXPECT_EQ(fs::status(path_).permissions(), kPrivate);
}

TEST_F(Files, TheLongestNameCanBeWritten) {
  const fs::path path = folder_ / std::string(255, 'x');
  write_text(path, "");
  EXPECT_EQ(read_text(path), "");
}

TEST_F(Files, ErrorsGiveThePathAndTheReason) {
  EXPECT_TRUE(refuses<Error>([&] { read_file(path_); }, "file: No such file"));
  EXPECT_TRUE(refuses<Error>([&] { read_file(folder_); }, "not a regular file"));
  EXPECT_TRUE(refuses<Error>([&] { write_text(path_ / "inner", ""); }, "inner: No such file"));
  EXPECT_TRUE(refuses<Error>([&] { write_text(folder_, ""); }, "Is a directory"));
}

TEST_F(Files, ALargeFileIsReadInOrder) {
  std::vector<uint64_t> words(5'000'001);
  for (uint64_t& word : words) word = random_();
  const std::span<const std::byte> bytes = std::as_bytes(std::span(words));
  write_file_atomically(path_, {bytes.first(13), bytes.subspan(13)});
  EXPECT_TRUE(digest(read_file(path_).span()) == digest(bytes));
}

class ModuleFile : public Files {
 protected:
  void SetUp() override {
    const std::unique_ptr<Graph> graph = parse_graph(R"(
        %x: f32[2] = input() sizes=[2] "x"
        %w: f32[2] = constant() [10, 20]
        %y: f32[2] = add(%x, %w)
        output %y)");
    Compiled compiled = compile(*graph, {});
    runtime::Module module;
    module.add_variant(std::move(compiled.plan), compiled.blobs);
    module.save(path_);
    content_ = read_text(path_);
  }

  testing::AssertionResult is_refused(std::string_view content, std::string_view reason) {
    fs::remove(path_);
    std::ofstream(path_, std::ios::binary) << content;
    return refuses<Error>([&] { runtime::Module::load(path_); }, reason);
  }

  std::string content_;
};

TEST_F(ModuleFile, RunsAfterLoading) {
  std::array<float, 2> x = {1, 2};
  const std::array<int64_t, 1> shape = {2};
  const std::array inputs = {runtime::TensorView{x.data(), DType::F32, shape}};
  const std::vector<runtime::Tensor> outputs = runtime::Module::load(path_)->run(inputs, {});
  const auto* y = reinterpret_cast<const float*>(outputs.at(0).bytes.data());
  EXPECT_EQ(std::vector(y, y + 2), (std::vector<float>{11, 22}));
}

TEST_F(ModuleFile, EveryTruncationIsRefused) {
  for (size_t length = 0; length < content_.size(); ++length)
    ASSERT_TRUE(is_refused(content_.substr(0, length), "truncated")) << length;
  EXPECT_TRUE(is_refused(content_ + "x", "damaged"));
}

TEST_F(ModuleFile, AChangeToAnyByteIsRefused) {
  for (size_t position = 0; position < content_.size(); ++position) {
    std::string changed = content_;
    changed[position] = static_cast<char>(changed[position] ^ draw(random_, 1, 255));
    ASSERT_TRUE(is_refused(changed, "cannot load")) << position;
  }
}

}  // namespace
}  // namespace supple

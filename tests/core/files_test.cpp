#include <sys/resource.h>

#include <csignal>

#include "tests/support.h"

namespace pipeplan::testing {
namespace {

namespace fs = std::filesystem;

TEST(Files, AWriteThatFailsHalfwayLeavesTheOldFile) {
  const TemporaryFolder folder;
  const std::string path = folder.write("plan.json", "old");
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{100, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string over_old = refusal([&] { write_file_atomically(path, std::string(999, 'x')); });
  const std::string over_none =
      refusal([&] { write_file_atomically(folder.path("new"), std::string(999, 'x')); });
  setrlimit(RLIMIT_FSIZE, &usual);

  EXPECT_TRUE(contains(over_old, "plan.json: cannot be written"));
  EXPECT_TRUE(contains(over_none, "new: cannot be written"));
  EXPECT_EQ(read_text_file(path), "old");
  EXPECT_EQ(folder.file_count(), 1);
}

TEST(Files, ReplacingKeepsLinksAndPermissions) {
  const TemporaryFolder folder;
  const std::string path = folder.write("real", "old");
  const fs::perms private_file = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path, private_file);
  fs::create_symlink(path, folder.path("link"));
  write_file_atomically(folder.path("link"), "new");
  EXPECT_TRUE(fs::is_symlink(folder.path("link")));
  EXPECT_EQ(read_text_file(path), "new");
  EXPECT_EQ(fs::status(path).permissions(), private_file);
}

TEST(Files, RefusesWhatIsNotText) {
  const TemporaryFolder folder;
  EXPECT_EQ(read_text_file(folder.write("bom", "\xEF\xBB\xBFtext")), "text");
  EXPECT_TRUE(contains(refusal([&] {
                         read_text_file(folder.write("wide", {'a', '\0'}));
                       }),
                       "UTF-8"));
  EXPECT_TRUE(contains(refusal([&] { read_text_file(folder.path()); }), "Is a directory"));
  EXPECT_TRUE(
      contains(refusal([&] { write_file_atomically(folder.path(), ""); }), "Is a directory"));
  EXPECT_TRUE(
      contains(refusal([&] { write_file_atomically(folder.path("no/x"), ""); }), "No such"));
}

}  // namespace
}  // namespace pipeplan::testing

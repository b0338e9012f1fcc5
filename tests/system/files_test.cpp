#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <iterator>

#include <tilemeans/error.hpp>

#include "src/base/system/atomic_file.hpp"
#include "src/base/system/spill_file.hpp"
#include "src/data/row_store.hpp"
#include "tests/support/child_process.hpp"
#include "tests/support/failure.hpp"
#include "tests/support/scratch_folder.hpp"

namespace tilemeans::testing {
namespace {

namespace fs = std::filesystem;
using detail::AtomicFile;
using detail::Descriptor;
using detail::SpillFile;
using detail::Temporary;

class Files : public ::testing::TestWithParam<Temporary> {
 protected:
  std::ptrdiff_t entries() const {
    return std::distance(fs::directory_iterator(folder.path()), {});
  }

  static void save(const fs::path& target, std::string_view text) {
    AtomicFile file(target, GetParam());
    for (const char& letter : text) file.write(&letter, 1);
    file.commit();
  }

  ScratchFolder folder;
};

INSTANTIATE_TEST_SUITE_P(System, Files, ::testing::Values(Temporary::unnamed, Temporary::named),
                         [](const auto& kind) { return kind.index == 0 ? "unnamed" : "named"; });

TEST_P(Files, SpillHoldsDistantRangesAndHasNoName) {
  constexpr std::int64_t far = 5LL << 30;
  SpillFile spill(folder.path(), GetParam());
  spill.write(far, 4, "tail");
  spill.write(0, 4, "head");
  std::string text(8, ' ');
  spill.read(0, 4, text.data());
  spill.read(far, 4, &text[4]);
  EXPECT_EQ(text, "headtail");
  EXPECT_EQ(entries(), 0);
  EXPECT_TRUE(fails_with<IoError>([&] { spill.read(far, 5, text.data()); }, {"cannot read back"}));
}

TEST_P(Files, MissingFolderIsNamedAtOnce) {
  EXPECT_TRUE(fails_with<IoError>([&] { SpillFile(folder / "absent", GetParam()); },
                                  {"absent", "No such file", "spill directory"}));
  EXPECT_TRUE(fails_with<IoError>([&] { AtomicFile(folder / "absent/out", GetParam()); },
                                  {"absent/out", "create the folder"}));
  EXPECT_TRUE(fails_with<IoError>([&] { AtomicFile(folder.path(), GetParam()); }, {"directory"}));
  EXPECT_THROW(AtomicFile(folder / "absent/", GetParam()), IoError);
  EXPECT_THROW(AtomicFile("", GetParam()), IoError);
}

TEST_P(Files, RunningOutOfSpaceIsAnErrorAndLosesNothing) {
  const fs::path target = folder.write("out", "old");
  ChildProcess child([&] {
    const rlimit limit{4, 4};
    setrlimit(RLIMIT_FSIZE, &limit);
    const bool clear =
        fails_with<IoError>([&] { save(target, "too long"); }, {"out'", "free some space"}) &&
        fails_with<IoError>([&] { SpillFile(folder.path(), GetParam()).write(2, 3, "abc"); },
                            {folder.path().native(), "5 bytes", "free some space"});
    return clear ? 0 : 1;
  });
  EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(read_file(target), "old");
  EXPECT_EQ(entries(), 1);
}

TEST_P(Files, OutputAppearsOnlyOnCommit) {
  {
    AtomicFile file(folder / "out", GetParam());
    file.write("new", 3);
    EXPECT_FALSE(fs::exists(folder / "out"));
  }
  EXPECT_EQ(entries(), 0);
  save(folder / "out", "new");
  EXPECT_EQ(read_file(folder / "out"), "new");
  EXPECT_EQ(entries(), 1);
}

TEST_P(Files, OutputsInOneFolderDoNotCollide) {
  const std::string longest_name(255, 'n');
  AtomicFile first(folder / longest_name, GetParam());
  first.write("1", 1);
  save(folder / "second", "2");
  first.commit();
  EXPECT_EQ(read_file(folder / longest_name) + read_file(folder / "second"), "12");
}

TEST_P(Files, ReplacedFileKeepsItsPermissions) {
  const fs::path target = folder.write("out", "the old text");
  fs::permissions(target, fs::perms{0640});
  save(target, "new");
  EXPECT_EQ(read_file(target), "new");
  EXPECT_EQ(fs::status(target).permissions(), fs::perms{0640});
  EXPECT_EQ(entries(), 1);
}

TEST_P(Files, LinksAreFollowedAndKept) {
  fs::create_directory(folder / "store");
  fs::create_symlink("store/out", folder / "inner");
  fs::create_symlink("inner", folder / "outer");
  for (const char* text : {"through a dangling link", "through a live one"}) {
    save(folder / "outer", text);
    EXPECT_EQ(read_file(folder / "store/out"), text);
    EXPECT_TRUE(fs::is_symlink(folder / "outer") && fs::is_symlink(folder / "inner"));
  }
  fs::create_symlink("loop", folder / "loop");
  EXPECT_TRUE(fails_with<IoError>([&] { save(folder / "loop", ""); }, {"symbolic links"}));
}

TEST_P(Files, PipeIsWrittenInPlace) {
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  const Descriptor reader(open((folder / "pipe").c_str(), O_RDONLY | O_NONBLOCK));
  save(folder / "pipe", "abc");
  std::string text(3, ' ');
  ASSERT_EQ(read(reader.number(), text.data(), 3), 3);
  EXPECT_EQ(text, "abc");
  EXPECT_TRUE(fs::is_fifo(folder / "pipe"));
}

TEST_P(Files, RedirectedStandardOutputIsAppendedTo) {
  const fs::path log = folder.write("log", "before ");
  fs::create_symlink("/proc/self/fd/1", folder / "stdout");  // As /dev/stdout is.
  ChildProcess child([&] {
    dup2(open(log.c_str(), O_WRONLY | O_APPEND), STDOUT_FILENO);
    save(folder / "stdout", "ours ");
    return write(STDOUT_FILENO, "after", 5) == 5 ? 0 : 1;
  });
  EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(read_file(log), "before ours after");
}

TEST_P(Files, KillLeavesAtMostARecognisableTemporary) {
  const fs::path target = folder.write("out", "old");
  ChildProcess child([&] {
    SpillFile spill(folder.path(), GetParam());
    AtomicFile file(target, GetParam());
    spill.write(0, 3, "new");
    file.write("new", 3);
    return raise(SIGKILL);
  });
  EXPECT_EQ(child.wait(), -SIGKILL);
  EXPECT_EQ(read_file(target), "old");
  const Descriptor unnamed(open(folder.path().c_str(), O_TMPFILE | O_WRONLY, 0600));
  EXPECT_EQ(entries(), GetParam() == Temporary::unnamed && unnamed ? 1 : 2);
  for (const fs::path& file : fs::directory_iterator(folder.path())) {
    EXPECT_EQ(detail::is_abandoned_output(file), file != target) << file;
  }
}

TEST(RowStore, KeepsItsValuesAsItGrowsAndMovesToDisk) {
  const ScratchFolder folder;
  detail::HostMemory memory;
  std::array<detail::RowStore, 2> stores{detail::RowStore(), detail::RowStore(memory, 16)};
  for (detail::RowStore& store : stores) {
    const std::int64_t value = 7;
    std::int64_t scratch = 0;
    ASSERT_TRUE(store.resize(16));
    store.store(1, 1, &value);
    EXPECT_EQ(store.resize(1 << 20), &store == stores.data());  // Counted memory does not grow.
    EXPECT_EQ(*store.load(1, 1, &scratch), value);

    store.move_to_disk(folder.path());
    EXPECT_FALSE(store.in_memory());
    EXPECT_EQ(store.held_bytes(), 0);
    EXPECT_TRUE(store.resize(1 << 21));
    EXPECT_EQ(store.load(1, 1, &scratch), &scratch);
    EXPECT_EQ(scratch, value);
  }
  EXPECT_EQ(memory.counter().held(), 0);
}

}  // namespace
}  // namespace tilemeans::testing

#include "src/base/system/limits.hpp"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <string>

#include "tests/support/child_process.hpp"
#include "tests/support/scratch_folder.hpp"

namespace tilemeans::testing {
namespace {

constexpr std::int64_t machine_bytes = 8'000'000LL * 1024;
constexpr const char* no_v1_limit = "9223372036854771712\n";

class Limits : public ::testing::Test {
 protected:
  Limits() {
    root.write("proc/meminfo", "MemTotal: 16000000 kB\nMemFree: 9 kB\nMemAvailable:  8000000 kB\n");
  }

  void join(std::string_view membership) const { root.write("proc/self/cgroup", membership); }
  void set(const std::string& file, std::string_view value) const {
    root.write("sys/fs/cgroup/" + file, value);
  }
  std::int64_t memory() const { return detail::available_host_memory(root.path()); }
  int threads() const { return detail::usable_threads(root.path()); }

  static int all_threads() {
    cpu_set_t mask;
    sched_getaffinity(0, sizeof mask, &mask);
    return CPU_COUNT(&mask);
  }

  ScratchFolder root;
};

TEST_F(Limits, WithoutCgroupsTheMachineDecides) {
  EXPECT_EQ(memory(), machine_bytes);
  EXPECT_EQ(threads(), all_threads());
  EXPECT_GT(detail::available_host_memory(root / "no-proc"), 0);
  EXPECT_GT(detail::available_host_memory(), 0);
}

TEST_F(Limits, TightestVersion2AncestorSetsTheBudget) {
  join("0::/pods/job/task\n");
  set("pods/job/task/memory.max", "max\n");
  EXPECT_EQ(memory(), machine_bytes);
  set("pods/job/memory.max", "5000\n");
  set("pods/job/memory.current", "1000\n");
  EXPECT_EQ(memory(), 4000);
  set("pods/memory.max", "9000\n");  // A higher limit, but siblings have used most of it.
  set("pods/memory.current", "7000\n");
  EXPECT_EQ(memory(), 2000);
  set("pods/job/task/memory.high", "1500\n");
  EXPECT_EQ(memory(), 1500);
  set("pods/memory.current", "9500\n");
  EXPECT_EQ(memory(), 0);
}

TEST_F(Limits, TightestVersion1AncestorSetsTheBudget) {
  join("5:cpu,cpuacct:/\n4:memory:/slurm/job:7\n0::/\n");
  set("memory/slurm/job:7/memory.limit_in_bytes", no_v1_limit);
  EXPECT_EQ(memory(), machine_bytes);
  set("memory/slurm/memory.limit_in_bytes", "5000\n");
  set("memory/slurm/memory.usage_in_bytes", "4500\n");
  EXPECT_EQ(memory(), 500);
  set("memory/slurm/memory.stat",
      "inactive_file 1\ntotal_inactive_file 2000\ntotal_active_file 1000\n");
  EXPECT_EQ(memory(), 3500);
}

TEST_F(Limits, PageCacheIsNotUsedMemoryButTmpfsIs) {
  join("0::/\n");
  set("memory.max", "10000\n");
  set("memory.current", "9900\n");
  set("memory.stat", "anon 1900\nfile 8000\nshmem 1000\ninactive_file 4000\nactive_file 3000\n");
  EXPECT_EQ(memory(), 7100);
}

TEST_F(Limits, ContainerSeesOnlyItsPartOfTheTree) {
  join("4:memory:/docker/abc/worker\n");
  set("memory/memory.limit_in_bytes", no_v1_limit);
  set("memory/memory.stat", "hierarchical_memory_limit 7000\n");
  EXPECT_EQ(memory(), 7000);
  set("memory/worker/memory.limit_in_bytes", "3000\n");
  EXPECT_EQ(memory(), 3000);
}

TEST_F(Limits, GarbledFilesAreIgnored) {
  join("nonsense\n\n0::job\n");
  set("memory.max", "");
  set("cpu.max", "100000 0\n");
  EXPECT_EQ(memory(), machine_bytes);
  EXPECT_EQ(threads(), all_threads());
}

TEST_F(Limits, ResourceLimitsCountWhatIsAlreadyMapped) {
  // The limit is above what a sanitizer maps; the mock process has used all but 1 MiB of it.
  constexpr std::int64_t limit_kib = 1LL << 40;
  for (const int resource : {RLIMIT_AS, RLIMIT_DATA}) {
    root.write("proc/self/status", (resource == RLIMIT_AS ? "VmSize:\t" : "VmData:\t") +
                                       std::to_string(limit_kib - 1024) + " kB\n");
    ChildProcess child([&] {
      const rlimit limit{limit_kib * 1024, limit_kib * 1024};
      return setrlimit(resource, &limit) == 0 && memory() == 1 << 20 ? 0 : 1;
    });
    EXPECT_EQ(child.wait(), 0) << resource;
  }
}

TEST_F(Limits, Version2QuotaSetsTheThreads) {
  join("0::/job/task\n");
  set("job/task/cpu.max", "max 100000\n");
  EXPECT_EQ(threads(), all_threads());
  for (const char* quota : {"200000 100000\n", "150000 100000\n"}) {
    set("job/cpu.max", quota);
    EXPECT_EQ(threads(), std::min(2, all_threads()));
  }
  set("job/cpu.max", "50000 100000\n");
  EXPECT_EQ(threads(), 1);
}

TEST_F(Limits, Version1QuotaSetsTheThreads) {
  join("6:cpuset:/other\n5:cpu,cpuacct:/job/task\n");
  set("cpu,cpuacct/job/task/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(threads(), all_threads());
  set("cpu,cpuacct/job/cpu.cfs_quota_us", "20000\n");
  set("cpu,cpuacct/job/cpu.cfs_period_us", "20000\n");
  EXPECT_EQ(threads(), 1);
}

TEST_F(Limits, AffinitySetsTheThreads) {
  ChildProcess child([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    return sched_setaffinity(0, sizeof one, &one) == 0 ? threads() : 0;
  });
  EXPECT_EQ(child.wait(), 1);
}

}  // namespace
}  // namespace tilemeans::testing

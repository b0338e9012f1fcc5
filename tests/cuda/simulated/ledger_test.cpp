// What fits cost a GPU, counted. The probes and the first passes are in every figure.

#include "tests/sim/ledger.hpp"

#include <gtest/gtest.h>

namespace tilemeans::sim {
namespace {

struct Cost {
  std::int64_t bytes;
  std::int64_t waits;
  std::int64_t launches;
};

/// Of the third iteration.
Cost further_iteration(const LedgerRows& x, Options options, const detail::Tuning& tuning = {}) {
  options.initial_centroids = x.head(options.k);
  options.tol = 0;
  options.max_iter = 2;
  const Ledger two = x.fit(options, true, tuning);
  options.max_iter = 3;
  const Ledger three = x.fit(options, true, tuning);
  EXPECT_EQ(three.result.iterations, 3);
  EXPECT_EQ(three.allocations(), two.allocations());
  return {three.bytes() - two.bytes(), three.waits() - two.waits(),
          three.counts.launches - two.counts.launches};
}

TEST(Ledger, AnIterationCostsTheSameAtAnyKAndInChunks) {
  const LedgerRows x(2048, 16);
  const Cost usual = further_iteration(x, {.k = 16});
  EXPECT_LE(usual.bytes, 128);
  EXPECT_EQ(usual.waits, 2);
  for (const Cost cost :
       {further_iteration(x, {.k = 160}), further_iteration(x, {.k = 16}, {.row_tile = 128})}) {
    EXPECT_EQ(cost.bytes, usual.bytes);
    EXPECT_EQ(cost.waits, usual.waits);
  }
}

TEST(Ledger, APassOfMiniBatchesWaitsOnceAndABatchTakesFewLaunches) {
  const LedgerRows x(2048, 16);
  const Options options{.k = 16, .algorithm = Algorithm::minibatch, .batch_size = 256};
  const Cost pass = further_iteration(x, options);
  EXPECT_LE(pass.bytes, 128);
  EXPECT_EQ(pass.waits, 1);

  // Those of the first pass are the dearest, as each may revive clusters.
  Options first = options;
  first.initial_centroids = x.head(16);
  first.max_iter = 1;
  const Ledger eight = x.fit(first);
  first.batch_size = 128;
  const Ledger sixteen = x.fit(first);
  EXPECT_LE(sixteen.counts.launches - eight.counts.launches, 8 * 20);
  EXPECT_LE(sixteen.waits(), 30);
  EXPECT_LE(sixteen.allocations(), 6);
}

TEST(Ledger, ARoundOfSeedingWaitsOnceAndMovesNoRows) {
  const LedgerRows x(2048, 16);
  const Options options{.k = 4, .init = Init::kmeans_plus_plus, .max_iter = 0};
  Options more = options;
  more.k = 7;
  const Ledger four = x.fit(options);
  const Ledger seven = x.fit(more);
  EXPECT_EQ(seven.waits() - four.waits(), 3);
  EXPECT_LE(seven.bytes() - four.bytes(), 1024);
}

TEST(Ledger, MiniBatchesUploadHostRowsOnce) {
  const LedgerRows x(4096, 32);
  const Ledger ledger =
      x.fit({.k = 8, .max_iter = 3, .tol = 0, .algorithm = Algorithm::minibatch}, false);
  EXPECT_LT(ledger.counts.bytes_to_device, x.bytes() * 5 / 4);
}

TEST(Ledger, APrunedPassLaunchesFewIdleBlocks) {
  const LedgerRows x(4096, 9);
  Options options{.k = 256, .initial_centroids = x.head(256), .max_iter = 2, .tol = 0};
  const detail::Tuning tuning{.method = "fused", .centroid_tile = 64};
  const Ledger two = x.fit(options, true, tuning);
  options.max_iter = 3;
  const Ledger three = x.fit(options, true, tuning);
  EXPECT_LE(three.counts.idle_blocks - two.counts.idle_blocks, 16 * machine().multiprocessors);
}

}  // namespace
}  // namespace tilemeans::sim

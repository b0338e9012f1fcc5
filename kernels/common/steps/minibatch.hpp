#pragma once

// The steps of a mini-batch. See steps.hpp for what a step is, and docs/algorithms.md for the rule.
//
// Weights here count rows of the mean weight, and lengths are in units of `BatchMemory::scale`.

#include <cstdint>

#include "kernels/common/steps/shared.hpp"

namespace tilemeans::detail {

/// What a cluster recalls of its batches. All three fade alike.
struct Recall {
  double weight;
  double spread;  ///< Over `looks`, the variance of its rows.
  double looks;   ///< Batches that gave it rows.
};

struct Standing {
  double stretch;      ///< Over the looks, the variance along its axis.
  double mass;         ///< Of its rows in this pass,
  double mass_before;  ///< and in the last one.
};

/// A value of each kind for every feature of a cluster. They are small, so float32 is enough for
/// rows of any type.
struct Offsets {
  static constexpr int kinds = 3;

  float* mean;       ///< From the centroid that rows see, to the fading mean of its rows.
  float* pass_mean;  ///< From that, to the plain mean of this pass's rows.
  float* axis;       ///< Of length 1: where its rows spread most, by Oja's rule.
};

/// All that mini-batches keep.
struct BatchMemory {
  Space space;
  MovingCentroids centroids;
  Recall* recalls;
  Standing* standings;
  MoveTerms* terms;  ///< Of this pass.
  float* all_offsets;
  const double* data_mean;
  double scale;  ///< A power of two near the largest value.
  double inverse_scale;
  double mean_weight;

  TILEMEANS_HOST_DEVICE Offsets offsets(std::int64_t cluster) const {
    float* const own = all_offsets + cluster * Offsets::kinds * space.features;
    return {own, own + space.features, own + 2 * space.features};
  }
  /// Centroids can start far away from all rows, and nothing may overflow.
  TILEMEANS_HOST_DEVICE double scaled(double length) const {
    return lesser(greater(length * inverse_scale, -0x1p100), 0x1p100);
  }
  TILEMEANS_HOST_DEVICE double mean_of(double centroid, float offset) const {
    return centroid + offset * scale;
  }

  /// Moves a centroid to target(feature, fading mean), and leaves the fading mean where it is.
  template <class Lanes, class Target>
  TILEMEANS_HOST_DEVICE void show(std::int64_t cluster, Target target) const {
    double* const centroid = centroids[cluster];
    const Offsets own = offsets(cluster);
    space.move<Lanes>(
        centroid,
        [&](auto take) {
          Lanes::each(space.features, [&](auto f) {
            const double mean = mean_of(centroid[f], own.mean[f]);
            take(f, target(f, mean), mean);
          });
        },
        [&](auto f, double /*before*/, double after, double mean) {
          own.mean[f] = static_cast<float>(scaled(mean - after));
        });
  }
};

/// Starts from the centroids and their weights alone. The offsets are already 0.
struct StartMemory {
  BatchMemory memory;
  double least_weight;

  std::int64_t items() const { return memory.centroids.count; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t cluster) const {
    const double weight = lesser(memory.centroids.weights[cluster] / memory.mean_weight, 0x1p200);
    memory.recalls[cluster] = {greater(weight, least_weight), 0, 0};
    memory.standings[cluster] = {0, 0, greater(weight, 1.0)};
    memory.terms[cluster] = {0, 0, 0};
  }
};

/// A mean of few rows is mostly noise, which keeps other rows away. So rows see it pulled towards
/// the data's mean, by the share of its offset that noise explains.
struct PullCentroids {
  BatchMemory memory;
  const Recall* total;

  static constexpr double strength = 0.75;

  std::int64_t items() const { return memory.centroids.count; }
  std::int64_t width() const { return memory.space.features; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t cluster) const {
    const Recall own = memory.recalls[cluster];
    const double variance =
        (own.spread + total->spread / greater(total->looks, 1.0)) / (own.looks + 1);
    const double noise = strength * variance / greater(own.weight, 1.0);
    if (noise == 0) return;
    const double* const centroid = memory.centroids[cluster];
    const Offsets offsets = memory.offsets(cluster);
    typename Lanes::Sum offset;
    Lanes::each(memory.space.features, [&](auto f) {
      offset.add(f, square(memory.scaled(memory.mean_of(centroid[f], offsets.mean[f]) -
                                         memory.data_mean[f])));
    });
    const double pull = noise / (noise + offset.total());
    memory.show<Lanes>(cluster, [&](std::int64_t f, double mean) {
      return mean + pull * (memory.data_mean[f] - mean);
    });
  }
};

/// Moves each fading mean towards the mean of the cluster's rows in a batch.
struct TakeBatch {
  BatchMemory memory;
  ClusterSums sums;
  double kept;       ///< Of what a cluster recalls, before the batch.
  double displaced;  ///< From its weight, for each unit of weight in the batch.

  /// How much of its first step a cluster takes for its axis.
  static constexpr double first_alignment = 0.05;

  std::int64_t items() const { return memory.centroids.count; }
  std::int64_t width() const { return memory.space.features; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t cluster) const {
    Recall recall = memory.recalls[cluster];
    Standing standing = memory.standings[cluster];
    Lanes::meet();
    recall = {kept * recall.weight, kept * recall.spread, kept * recall.looks};
    standing.stretch *= kept;
    if (!sums.is_empty(cluster)) move<Lanes>(cluster, recall, standing);
    if (!Lanes::leads()) return;
    memory.recalls[cluster] = recall;
    memory.standings[cluster] = standing;
    memory.centroids.weights[cluster] = lesser(recall.weight * memory.mean_weight, DBL_MAX);
  }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void move(std::int64_t cluster, Recall& recall, Standing& standing) const {
    const Space& space = memory.space;
    double* const centroid = memory.centroids[cluster];
    const Offsets offsets = memory.offsets(cluster);
    typename Lanes::Sum stride;
    typename Lanes::Sum aligned;
    typename Lanes::Sum explained;
    Lanes::each_mean(
        sums, cluster, space.type, Wanted::close_only,
        [&](auto f, double /*rounded*/, double mean) {
          const double step = memory.scaled(mean - memory.mean_of(centroid[f], offsets.mean[f]));
          stride.add(f, square(step));
          aligned.add(f, step * offsets.axis[f]);
          explained.add(f, square(mean - memory.data_mean[f]) - square(mean - centroid[f]));
        });
    const double squared_stride = stride.total();
    const double alignment = aligned.total();

    const double mass = greater(sums.mass(cluster) / memory.mean_weight, DBL_MIN);
    recall.weight = greater(recall.weight - displaced * mass, 0.0) + mass;
    standing.mass += mass;
    const double rate = mass / recall.weight;
    const double pass_rate = mass / standing.mass;
    const double news = mass * (1 - rate);
    recall.spread += news * squared_stride;
    recall.looks += 1;
    const double old = standing.stretch;
    const double turn = news * (old > 0 ? alignment : first_alignment * sqrt(squared_stride));
    standing.stretch =
        sqrt(square(old) + 2 * old * turn * alignment + square(turn) * squared_stride);
    const double to_unit = standing.stretch > 0x1p-500 ? 1 / standing.stretch : 0;

    const auto moved = [&](double before, float offset, double mean) {
      const double fading = memory.mean_of(before, offset);
      return rate == 1 ? mean : fading + rate * (mean - fading);
    };
    typename Lanes::Sum shift;
    space.move<Lanes>(
        centroid,
        [&](auto take) {
          Lanes::each_mean(sums, cluster, space.type, Wanted::close_only,
                           [&](auto f, double /*rounded*/, double mean) {
                             take(f, moved(centroid[f], offsets.mean[f], mean), mean);
                           });
        },
        [&](auto f, double before, double after, double mean) {
          const double fading = memory.mean_of(before, offsets.mean[f]);
          const double now = moved(before, offsets.mean[f], mean);
          const double lag = memory.scaled(fading - mean) + offsets.pass_mean[f];
          offsets.mean[f] = static_cast<float>(memory.scaled(now - after));
          offsets.pass_mean[f] =
              static_cast<float>(memory.scaled(mean - now) + (1 - pass_rate) * lag);
          offsets.axis[f] = static_cast<float>(
              (old * offsets.axis[f] + turn * memory.scaled(mean - fading)) * to_unit);
          shift.add(f, square(now - fading));
        });
    const MoveTerms terms{shift.total(), sums.mass(cluster) * explained.total(), 0};
    if (!Lanes::leads()) return;
    memory.terms[cluster].shift += terms.shift;
    memory.terms[cluster].explained += terms.explained;
  }
};

/// Keys the clusters so that sorting puts the most starved first, and the best to split last.
struct KeyForRevival {
  BatchMemory memory;
  const Recall* total;
  Ranked* ranking;

  /// A cluster is starved below this share of the mean weight,
  static constexpr double starving_share = 0.25;
  /// once that is this many rows: before, some go without by chance.
  static constexpr double rows_to_judge = 4;

  std::int64_t items() const { return memory.centroids.count; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t cluster) const {
    const double usual = total->weight / static_cast<double>(memory.centroids.count);
    const Recall own = memory.recalls[cluster];
    const double variance = memory.standings[cluster].stretch / (own.looks + 1);
    const double key = usual < rows_to_judge                 ? 0
                       : own.weight < starving_share * usual ? -1 / (1 + own.weight)
                                                             : own.weight * variance;
    ranking[cluster] = {key, cluster, variance};
  }
};

/// Pairs the ends of that ranking, and finds whether splitting the one gains more than giving up
/// the other costs.
struct JudgeRevivals {
  BatchMemory memory;
  const Ranked* ranking;
  double unseen;      ///< The share of the pass that is still to come.
  std::int64_t turn;  ///< Which sample of the other centroids is looked at.
  std::uint8_t* pays;

  std::int64_t items() const { return memory.centroids.count / 2; }
  std::int64_t width() const { return memory.space.features; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t pair) const {
    const MovingCentroids& centroids = memory.centroids;
    const Ranked starved = ranking[pair];
    const Ranked donor = ranking[centroids.count - 1 - pair];
    const auto held = [&](std::int64_t cluster) {
      return memory.standings[cluster].mass + unseen * memory.standings[cluster].mass_before;
    };
    const double gain = held(donor.index) * donor.distance * memory.scale * memory.scale;
    // Its rows would go to another centroid, and any of a sample bounds what that costs.
    // With many features, nearly all are about equally far.
    const std::int64_t tried =
        lesser(centroids.count,
               greater<std::int64_t>(lesser<std::int64_t>(8192 / centroids.features, 256), 8));
    bool cheaper = false;
    for (std::int64_t i = 0; i < tried && starved.key < 0 && donor.key > 0 && !cheaper; ++i) {
      const std::int64_t other = (i * centroids.count / tried + turn) % centroids.count;
      if (other == starved.index) continue;
      cheaper = held(starved.index) * Lanes::distance(centroids[starved.index], centroids[other],
                                                      centroids.features) <
                gain;
    }
    if (Lanes::leads()) pays[pair] = cheaper ? 1 : 0;
  }
};

/// Splits each donor that pays along its axis, and gives one half to the starved cluster.
struct Revive {
  BatchMemory memory;
  const Ranked* ranking;
  const std::uint8_t* pays;

  /// The mean of half a normal distribution, in standard deviations.
  static constexpr double half_offset = 0.8;

  std::int64_t items() const { return memory.centroids.count / 2; }
  std::int64_t width() const { return memory.space.features; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t pair) const {
    if (pays[pair] == 0) return;
    const std::int64_t starved = ranking[pair].index;
    const std::int64_t donor = ranking[memory.centroids.count - 1 - pair].index;
    const Recall recall = memory.recalls[donor];
    const Standing standing = memory.standings[donor];
    Lanes::meet();
    const double shift =
        Lanes::distance(memory.centroids[starved], memory.centroids[donor], memory.space.features);
    const Offsets offsets = memory.offsets(donor);
    const Offsets half_of_donor = memory.offsets(starved);
    Lanes::each(memory.space.features, [&](auto f) {
      memory.centroids[starved][f] = memory.centroids[donor][f];
      half_of_donor.mean[f] = offsets.mean[f];
      half_of_donor.pass_mean[f] = offsets.pass_mean[f];
      half_of_donor.axis[f] = offsets.axis[f];
    });
    const double reach = half_offset * sqrt(standing.stretch / recall.weight);
    for (int half = 0; half < 2; ++half) {
      const std::int64_t cluster = half == 0 ? starved : donor;
      const Offsets own = memory.offsets(cluster);
      Lanes::each(memory.space.features, [&](auto f) {
        own.mean[f] += static_cast<float>((half == 0 ? reach : -reach) * own.axis[f]);
      });
      memory.show<Lanes>(cluster, [](std::int64_t /*f*/, double mean) { return mean; });
      if (!Lanes::leads()) continue;
      memory.recalls[cluster] = {recall.weight / 2, recall.spread, recall.looks};
      memory.standings[cluster] = {standing.stretch / 4, standing.mass / 2,
                                   standing.mass_before / 2};
      memory.centroids.weights[cluster] = lesser(recall.weight / 2 * memory.mean_weight, DBL_MAX);
    }
    if (Lanes::leads()) memory.terms[starved].shift += shift;
  }
};

/// A centroid ends best at the plain mean of its rows, so after a pass it shows that.
struct ClosePass {
  BatchMemory memory;

  std::int64_t items() const { return memory.centroids.count; }
  std::int64_t width() const { return memory.space.features; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t cluster) const {
    const Standing standing = memory.standings[cluster];
    Lanes::meet();
    const Offsets offsets = memory.offsets(cluster);
    memory.show<Lanes>(cluster, [&](std::int64_t f, double mean) {
      return standing.mass > 0 ? mean + offsets.pass_mean[f] * memory.scale : mean;
    });
    if (!Lanes::leads()) return;
    memory.standings[cluster] = {standing.stretch, 0, standing.mass};
    memory.centroids.weights[cluster] = lesser(standing.mass * memory.mean_weight, DBL_MAX);
  }
};

/// Counts the centroids that have no rows behind them.
struct CountWeightless {
  MovingCentroids centroids;
  Limb* count;

  std::int64_t items() const { return centroids.count; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t cluster) const {
    if (centroids.weights[cluster] == 0) Lanes::add(count, 1);
  }
};

}  // namespace tilemeans::detail

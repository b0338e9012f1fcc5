#include "tests/cuda/step_rig.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/common/canonical.hpp"

namespace tilemeans::gpu_testing {

using namespace detail;
using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

namespace {

Table<float> narrow_in_place(Table<double>& table) {
  Table<float> narrow{table.features, {}};
  for (double& value : table.values) value = narrow.values.emplace_back(static_cast<float>(value));
  return narrow;
}

/// Quarters from 0 to 1.5.
std::vector<double> make_weights(std::int64_t rows) {
  std::vector<double> weights(rows);
  for (std::int64_t row = 0; row < rows; ++row) weights[row] = static_cast<double>(row % 7) / 4;
  return weights;
}

SumLayout layout_for(const Table<double>& table) {
  int lowest = 0;
  int highest = 0;
  for (const double value : table.values) {
    if (value == 0) continue;
    lowest = std::min(lowest, std::ilogb(value) - 54);
    highest = std::max(highest, std::ilogb(value) + 2);
  }
  return {table.features, {lowest, 32, (highest - lowest) / 32 + 1}, {-2, 32, 1}};
}

}  // namespace

StepRig::StepRig(Table<double> rows, const RigOptions& options)
    : options_(options),
      table_(std::move(rows)),
      narrow_(options.single_precision ? narrow_in_place(table_) : Table<float>{}),
      weights_(make_weights(options.weighted ? table_.rows() : 0)),
      rows_(options.single_precision ? Input(narrow_.view(), weights_)
                                     : Input(table_.view(), weights_)),
      facts_{.minimum = {}, .maximum = {}, .sums = layout_for(table_)},
      context_{.all_rows = rows_,
               .facts = facts_,
               .host_memory = host_memory_,
               .pool = pool_,
               .spill_directory = ::testing::TempDir(),
               .poll = [this](std::int64_t /*rows*/) { on_poll(); },
               .warn = [](const std::string& warning) { throw std::runtime_error(warning); }},
      gpu_(open_gpu(-1, nullptr, nullptr, device_counter_)),
      limbs_(options.k * facts_.sums.record_limbs(), 1),
      labels_(table_.rows(), -1),
      seed_distances_(table_.rows(), INFINITY) {
  const Job job{.task = options.task,
                .rows = rows_.count(),
                .features = rows_.features(),
                .stored_type = rows_.type(),
                .scratch_bytes_per_row = rows_.scratch_bytes_per_row(),
                .weighted = options.weighted,
                .k = options.k,
                .candidates = options.k,
                .sums = facts_.sums,
                .threads = pool_.threads()};
  plan_ = plan_gpu(job, gpu_->spec(), options.device_budget, options.host_budget, options.tuning);
  passes_ = gpu_->lay_out(context_, rows_, job, plan_);
}

StepRig::Values StepRig::rows(std::int64_t first, std::int64_t count) const {
  const auto begin = table_.values.begin() + first * table_.features;
  return {begin, begin + count * table_.features};
}

Centroids StepRig::view(const Values& centroids) const {
  return {centroids.data(), std::ssize(centroids) / table_.features, table_.features};
}

double StepRig::distance(std::int64_t row, const Values& centroids, std::int64_t index) const {
  return canonical_distance(&table_.values[row * table_.features], view(centroids)[index],
                            table_.features);
}

std::int32_t StepRig::nearest(std::int64_t row, const Values& centroids) const {
  std::int32_t best = 0;
  double least = INFINITY;
  for (std::int32_t index = 0; index < view(centroids).count; ++index) {
    if (const double found = distance(row, centroids, index); found < least) {
      least = found;
      best = index;
    }
  }
  return best;
}

StepRig::Values StepRig::updated(Values centroids) const {
  const std::int64_t features = table_.features;
  Values sums(centroids.size());
  Values sizes(options_.k);
  for (std::int64_t row = 0; row < table_.rows(); ++row) {
    ++sizes[labels_[row]];
    for (std::int64_t f = 0; f < features; ++f) {
      sums[labels_[row] * features + f] += table_.values[row * features + f];
    }
  }
  for (std::int64_t value = 0; value < std::ssize(sums); ++value) {
    if (sizes[value / features] == 0) continue;
    const double mean = sums[value] / sizes[value / features];
    centroids[value] = options_.single_precision ? static_cast<float>(mean) : mean;
  }
  return centroids;
}

AssertionResult StepRig::check_sums(const Values& centroids) {
  const SumLayout& layout = facts_.sums;
  std::vector<Limb> expected(limbs_.size());
  std::int64_t changed = 0;
  for (std::int64_t row = 0; row < table_.rows(); ++row) {
    const std::int32_t label = nearest(row, centroids);
    changed += std::exchange(labels_[row], label) != label ? 1 : 0;
    Limb* record = &expected[label * layout.record_limbs()];
    for (std::int64_t f = 0; f < layout.features; ++f) {
      split_product(table_.values[row * layout.features + f], weight(row), layout.values,
                    [&](int limb, Limb piece) { record[limb * layout.features + f] += piece; });
    }
    record[layout.weight_offset()] += static_cast<Limb>(4 * weight(row));
  }

  const std::vector<Limb> before = limbs_;
  std::vector<std::uint8_t> touched(options_.k);
  counts_ = {};
  passes_->sum_clusters(view(centroids), {layout, options_.k, limbs_.data(), touched.data()},
                        &counts_);
  if (limbs_ != expected) return AssertionFailure() << "wrong sums";
  for (std::int64_t limb = 0; limb < std::ssize(limbs_); ++limb) {
    if (limbs_[limb] != before[limb] && touched[limb / layout.record_limbs()] == 0) {
      return AssertionFailure() << "a changed cluster is not marked";
    }
  }
  if (std::cmp_equal(counts_.rows_changed, changed)) return AssertionSuccess();
  return AssertionFailure() << changed << " rows changed, not " << counts_.rows_changed;
}

AssertionResult StepRig::check_labels(const Values& centroids) {
  std::int64_t row = 0;
  std::int64_t wrong = 0;
  const NearestSink check = [&](std::int64_t first, auto labels, auto distances) {
    EXPECT_EQ(first, row);
    for (std::size_t i = 0; i < labels.size(); ++i, ++row) {
      const std::int32_t label = nearest(row, centroids);
      wrong += labels[i] != label || distances[i] != distance(row, centroids, label) ? 1 : 0;
    }
  };
  passes_->label(view(centroids), {.sink = check, .sink_takes_distances = true});
  if (row == table_.rows() && wrong == 0) return AssertionSuccess();
  return AssertionFailure() << wrong << " of " << row << " rows are wrong";
}

AssertionResult StepRig::check_seeding(const Values& seeds, const Values& candidates) {
  const std::int64_t count = table_.rows();
  seeds_.insert(seeds_.end(), seeds.begin(), seeds.end());
  std::int64_t with_mass = 0;
  for (std::int64_t row = 0; row < count; ++row) {
    seed_distances_[row] =
        std::min(seed_distances_[row], distance(row, seeds, nearest(row, seeds)));
    with_mass += seed_distances_[row] * weight(row) > 0 ? 1 : 0;
  }
  std::vector<Ranked> drawn(count);
  passes_->draw_rows(view(seeds_), RandomStream(1), drawn);
  const auto is_right = [&](Ranked row) {
    return row.index >= 0 && row.distance == seed_distances_[row.index];
  };
  if (std::ranges::count_if(drawn, is_right) != with_mass)
    return AssertionFailure() << "wrong distances";

  // Some of the rows serve on the jury.
  const double largest = std::max(*std::ranges::max_element(seed_distances_), 0x1p-900);
  const Jury jury{RandomStream(2), 8 / largest, 2 * largest, 0x1p45};
  std::vector<Limb> gains(view(candidates).count, 1);
  passes_->sum_gains(view(seeds_), view(candidates), &jury, gains.data());
  for (std::int64_t index = 0; index < std::ssize(gains); ++index) {
    for (std::int64_t row = 0; row < count; ++row) {
      const double current = seed_distances_[row];
      if (!jury.includes(row, current, weight(row))) continue;
      gains[index] -=
          seeding_gain(current, distance(row, candidates, index), jury.say(current, weight(row)));
    }
    if (gains[index] != 0) return AssertionFailure() << "wrong gain for candidate " << index;
  }
  return AssertionSuccess();
}

AssertionResult StepRig::check_all_distances(const Values& centroids) {
  const std::int64_t k = view(centroids).count;
  std::int64_t pair = 0;
  std::int64_t wrong = 0;
  passes_->all_distances(view(centroids), [&](std::int64_t first, std::span<double> distances) {
    EXPECT_EQ(first * k, pair);
    for (const double found : distances) {
      wrong += found != distance(pair / k, centroids, pair % k) ? 1 : 0;
      ++pair;
    }
  });
  if (pair == table_.rows() * k && wrong == 0) return AssertionSuccess();
  return AssertionFailure() << wrong << " of " << pair << " distances are wrong";
}

}  // namespace tilemeans::gpu_testing

#include "src/algorithms/stage.hpp"

#include <algorithm>

#include "src/algorithms/job_setup.hpp"
#include "src/algorithms/labelling.hpp"

namespace tilemeans::detail {

WidestJob::WidestJob(const Rows& rows, const Job& whole, const CallNeeds& of_fit,
                     const Recipe& recipe)
    : job(whole), needs(of_fit) {
  if (!recipe.picks_rows()) return;
  // Mini-batches and parts vary in size, so twice the usual one stands for them.
  const std::int64_t pieces = std::max(recipe.batches, recipe.parts);
  const std::int64_t most = recipe.refines
                                ? recipe.training_rows
                                : std::max(recipe.seeding_rows, 2 * recipe.training_rows / pieces);
  job.rows = std::min({job.rows, recipe.training_rows, most});
  // Refining also labels centroids, however few rows this rank has.
  const std::int64_t available = recipe.refines ? std::max(whole.rows, recipe.k) : whole.rows;
  job.rows = std::max(job.rows, std::min<std::int64_t>(available, 1024));
  job.place = RowPlace::source;
  job.plain_view = false;
  job.stored_type = rows.type();
  job.scratch_bytes_per_row = picked_scratch_bytes_per_row(rows);
  // A smaller job may keep its seeding distances, and smaller rows fill staging buffers better.
  needs.held += few_seed_distances_bytes + 3 * smallest_staging_bytes;
}

Stage::Subset::Subset(std::unique_ptr<RowSource> given, Team::Share share)
    : source(std::move(given)), rows(*source) {
  rows.set_share(share.first, share.total);
}

Stage::Stage(Call& call, Ladder& ladder, const Job& whole, const CallNeeds& needs,
             const Recipe& recipe, RandomStream sampling)
    : call_(call),
      ladder_(ladder),
      recipe_(recipe),
      sums_(whole.sums),
      needs_(needs),
      least_bytes_(ladder.plan().minimum_host_bytes),
      training_{call.rows.total(), [](std::int64_t row) { return row; }} {
  if (!recipe.picks_rows()) {
    in_use_ = &call.rows;
    return;
  }
  scratch_ = with_retries(
      [&] { return HostArray<std::byte>(call.memory, PickedRows::scratch_bytes(call.rows)); });
  if (!recipe.sampled) return;
  training_ = stratified_sample(call.rows.total(), recipe.training_rows, sampling);
  Team::Share share;
  std::unique_ptr<RowSource> source = own_part(training_, share);
  if (count_weighty(sample_.emplace(std::move(source), share).rows) == 0) {
    throw BadInput("every row in the sample of " + std::to_string(recipe.training_rows) +
                   " has weight zero; take a larger sample, or drop those rows");
  }
}

std::int64_t Stage::origin_of(std::int64_t training_row) const {
  return training_.row(training_rows().first() + training_row) - call_.rows.first();
}

std::unique_ptr<RowSource> Stage::own_part(const Pick& pick, Team::Share& share) const {
  const std::int64_t offset = call_.rows.first();
  const std::int64_t first = pick.count_below(offset);
  share = {first, pick.count};
  Pick own{pick.count_below(offset + call_.rows.count()) - first,
           [=, row = pick.row](std::int64_t index) { return row(first + index) - offset; }};
  return std::make_unique<PickedRows>(call_.rows, std::move(own), scratch());
}

std::int64_t Stage::count_weighty(const Rows& rows) const {
  std::int64_t count = 0;
  for_each_weight(rows, 0, rows.count(), [&](std::int64_t row, double weight) {
    if (weight > 0) ++count;
    if (row % 4096 == 0) call_.tick(0);
  });
  return call_.team.sum(count);
}

void Stage::switch_to(const Rows& rows, const Use& use) {
  Job job = describe_job(use.task, rows, use.k, call_.pool.threads());
  job.sums = sums_;
  job.candidates = use.candidates;
  job.one_pass = use.one_pass;
  CallNeeds needs = needs_;
  needs.held += set_aside_;
  ladder_.switch_to(rows, job, needs);
  in_use_ = &rows;
}

void Stage::use_for_training() {
  const Job& job = ladder_.job();
  if (in_use_ == &training_rows() && job.task == Task::fit && job.k == recipe_.k) return;
  switch_to(training_rows(), {.k = recipe_.k, .candidates = recipe_.candidates});
}

void Stage::use_for_labels(const Rows& rows, std::int64_t k) {
  if (in_use_ != &rows || ladder_.job().k != k) switch_to(rows, {.task = Task::label, .k = k});
}

void Stage::use(const Pick& pick, const Use& use) {
  Team::Share share;
  std::unique_ptr<RowSource> source = own_part(
      {pick.count, [this, row = pick.row](std::int64_t i) { return training_.row(row(i)); }},
      share);
  this->use(std::move(source), share, use);
}

void Stage::use(std::unique_ptr<RowSource> source, Team::Share share, const Use& use) {
  clear();
  switch_to(current_.emplace(std::move(source), share).rows, use);
}

void Stage::use_for_seeding(std::int64_t k, RandomStream random) {
  const Use seeding{.k = k, .candidates = recipe_.candidates};
  if (recipe_.seeding_rows < recipe_.training_rows) {
    use(stratified_sample(recipe_.training_rows, recipe_.seeding_rows, random), seeding);
    if (count_weighty(*in_use_) >= k) return;
  }
  if (k == recipe_.k) return use_for_training();
  switch_to(training_rows(), seeding);
}

void Stage::clear() {
  ladder_.release();
  in_use_ = nullptr;
}

std::int64_t Stage::spare_bytes() const { return (call_.host_budget() - least_bytes_) / 2; }

}  // namespace tilemeans::detail

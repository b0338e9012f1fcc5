#include "json_output.hpp"

#include <nlohmann/json.hpp>

#include "race_output.hpp"

namespace tilemeans::cli {
namespace {

using Json = nlohmann::ordered_json;

/// A file's name may be any bytes, which must not cost the result.
std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string line(const Json& json) { return dump(json) + "\n"; }

template <class Value>
void set_if_known(Json& json, const char* key, const std::optional<Value>& value) {
  if (value) json[key] = *value;
}

Json describe(const std::vector<GpuShare>& shares) {
  Json json = Json::array();
  for (const GpuShare& share : shares) {
    json.push_back({{"device", to_string(share.device)},
                    {"rows", share.rows},
                    {"rung", to_string(share.rung)}});
  }
  return json;
}

Json describe(const Plan& plan) {
  return {{"device", to_string(plan.device)},
          {"rung", to_string(plan.rung)},
          {"method", plan.method},
          {"threads", plan.threads},
          {"row_tile", plan.row_tile},
          {"centroid_tile", plan.centroid_tile},
          {"bound_groups", plan.bound_groups},
          {"peak_host_bytes", plan.peak_host_bytes},
          {"peak_device_bytes", plan.peak_device_bytes},
          {"minimum_host_bytes", plan.minimum_host_bytes},
          {"minimum_device_bytes", plan.minimum_device_bytes},
          {"shares", describe(plan.shares)}};
}

Json describe(const Fallback& fallback) {
  return {{"cause", to_string(fallback.cause)},
          {"message", fallback.message},
          {"before", describe(fallback.before)},
          {"after", describe(fallback.after)}};
}

Json describe(const MemoryUse& use) {
  Json json{{"fit_bytes", use.fit_bytes}};
  set_if_known(json, "process_bytes", use.process_bytes);
  set_if_known(json, "others_bytes", use.others_bytes);
  set_if_known(json, "available_bytes", use.available_bytes);
  return json;
}

Json describe(const RankOutcome& rank) {
  return {{"rows", rank.rows},
          {"device", to_string(rank.device)},
          {"rung", to_string(rank.rung)},
          {"rows_in_memory", rank.rows_in_memory},
          {"peak_host_bytes", rank.peak_host_bytes},
          {"peak_device_bytes", rank.peak_device_bytes},
          {"fallbacks", rank.fallbacks}};
}

Json describe(const Shape& shape, std::int64_t k) {
  return {{"rows", shape.rows},
          {"features", shape.features},
          {"dtype", to_string(shape.data_type)},
          {"k", k}};
}

/// The command's own keys, between those on the data and those on the machine.
std::string run_line(const Run& run, const Json& own) {
  const io::Dataset& data = run.workload.data();
  Json json{{"rows", run.workload.rows()},
            {"features", data.columns().size()},
            {"columns", data.columns()},
            {"dtype", to_string(data.input().data_type())},
            {"dropped_rows", run.workload.dropped_rows()},
            {"left_out", Json::array()}};
  for (const io::LeftOut& column : data.summary().left_out) {
    json["left_out"].push_back({{"column", column.column}, {"reason", column.reason}});
  }
  json.update(own);
  json["device"] = to_string(run.report.plan.device);
  json["rung"] = to_string(run.report.plan.rung);
  json["shares"] = describe(run.report.plan.shares);
  json["race"] = race_json(run.report.race);
  json["rows_in_memory"] = data.in_memory();
  json["seconds"] = {{"read", run.workload.read_seconds()},
                     {"init", run.report.seconds.init},
                     {"iterate", run.report.seconds.iterate},
                     {"total", run.console.seconds()}};
  json["peak_host_bytes"] = run.workload.peak_host_bytes();
  json["peak_device_bytes"] = run.report.peak_device_bytes;
  json["fallbacks"] = Json::array();
  for (const Fallback& fallback : run.report.fallbacks) {
    json["fallbacks"].push_back(describe(fallback));
  }
  json["warnings"] = run.console.warnings();
  return line(json);
}

}  // namespace

std::string as_json(const Run& run, const Result& result) {
  Json own{{"k", result.model.k()},
           {"algorithm", to_string(result.algorithm)},
           {"metric", to_string(result.model.metric())},
           {"iterations", result.iterations},
           {"converged", result.converged},
           {"inertia", result.inertia},
           {"cluster_sizes", result.cluster_sizes},
           {"imbalance", result.imbalance},
           {"ranks", run.workload.group().ranks().count}};
  for (const RankOutcome& rank : run.ranks) own["by_rank"].push_back(describe(rank));
  return run_line(run, own);
}

std::string as_json(const Run& run, const Prediction& prediction) {
  return run_line(run, {{"k", prediction.cluster_sizes.size()},
                        {"inertia", prediction.inertia},
                        {"cluster_sizes", prediction.cluster_sizes}});
}

std::string as_json(const Run& run, const SweepResult& sweep) {
  Json own{{"algorithm", to_string(run.arguments.options.algorithm)},
           {"metric", to_string(run.arguments.options.metric)},
           {"results", Json::array()},
           {"suggested_k", nullptr}};
  for (const SweepPoint& point : sweep.points) {
    own["results"].push_back({{"k", point.k},
                              {"iterations", point.iterations},
                              {"converged", point.converged},
                              {"inertia", point.inertia},
                              {"smallest_cluster", point.smallest_cluster},
                              {"silhouette", point.quality.silhouette},
                              {"calinski_harabasz", point.quality.calinski_harabasz},
                              {"davies_bouldin", point.quality.davies_bouldin}});
  }
  set_if_known(own, "suggested_k", sweep.suggested_k);
  own["silhouette_sampled"] = sweep.silhouette_sampled;
  return run_line(run, own);
}

std::string as_json(const Forecast& forecast) {
  Json json = describe(forecast.shape, forecast.k);
  json["rows_in_memory"] = forecast.shape.in_memory;
  json.update(describe(forecast.plan));
  return line(json);
}

std::string as_json(const std::filesystem::path& generated, const Shape& shape, std::int64_t k) {
  Json json = describe(shape, k);
  json["file"] = generated.string();
  return line(json);
}

std::string as_json(const std::vector<DeviceInfo>& devices) {
  const auto set_outcome = [](Json& json, const std::string& problem) {
    json["usable"] = problem.empty();
    if (!problem.empty()) json["problem"] = problem;
  };
  Json list = Json::array();
  for (const DeviceInfo& device : devices) {
    Json entry{{"device", to_string(device.device)}, {"name", device.name}};
    set_outcome(entry, device.problem);
    if (device.total_bytes > 0) entry["total_bytes"] = device.total_bytes;
    if (device.problem.empty()) entry["free_bytes"] = device.free_bytes;
    entry["paths"] = Json::array();
    for (const KernelPath& path : device.paths) {
      set_outcome(entry["paths"].emplace_back(Json{{"name", path.name}}), path.problem);
    }
    list.push_back(std::move(entry));
  }
  return line({{"version", version()}, {"devices", list}});
}

std::string failure_json(const Failure& failure) {
  Json error{
      {"kind", to_string(failure.kind)}, {"message", failure.message}, {"status", failure.status}};
  set_if_known(error, "minimum_bytes", failure.minimum_bytes);
  if (!failure.call.name.empty()) {
    error["call"] = failure.call.name;
    error["code"] = failure.call.code;
  }
  set_if_known(error, "device", failure.call.device);
  set_if_known(error, "requested_bytes", failure.call.requested_bytes);
  set_if_known(error, "free_bytes", failure.call.free_bytes);
  return line({{"error", error}});
}

std::string iteration_event(double seconds, std::int64_t k, const Iteration& iteration) {
  return line({{"event", "iteration"},
               {"time", seconds},
               {"k", k},
               {"restart", iteration.restart},
               {"iteration", iteration.iteration},
               {"inertia", iteration.inertia},
               {"shift", iteration.shift},
               {"rows_changed", iteration.rows_changed},
               {"empty_clusters", iteration.empty_clusters},
               {"skipped_share", iteration.skipped_share},
               {"seconds", iteration.seconds},
               {"device", to_string(iteration.plan.device)},
               {"rung", to_string(iteration.plan.rung)}});
}

std::string fallback_event(double seconds, const Fallback& fallback) {
  Json json{{"event", "fallback"}, {"time", seconds}};
  json.update(describe(fallback));
  return line(json);
}

std::string resource_event(const ResourceSample& sample) {
  Json json{{"event", "resource"}, {"time", sample.seconds}, {"paused", sample.paused}};
  set_if_known(json, "cpu_cores", sample.cpu_cores);
  set_if_known(json, "threads", sample.threads);
  set_if_known(json, "gpu_utilization", sample.gpu_utilization);
  json["host_memory"] = describe(sample.host);
  json["device_memory"] = describe(sample.device);
  return line(json);
}

std::string json_string(const std::string& text) { return dump(text); }

}  // namespace tilemeans::cli

// The names of the public enumerations.

#include <charconv>

#include <tilemeans/tilemeans.hpp>

namespace tilemeans {

std::string_view to_string(ErrorKind kind) noexcept {
  switch (kind) {
    case ErrorKind::invalid_argument: return "invalid_argument";
    case ErrorKind::bad_input: return "bad_input";
    case ErrorKind::io: return "io";
    case ErrorKind::host_out_of_memory: return "host_out_of_memory";
    case ErrorKind::device_out_of_memory: return "device_out_of_memory";
    case ErrorKind::device_fault: return "device_fault";
    case ErrorKind::device_unavailable: return "device_unavailable";
    case ErrorKind::launch_failure: return "launch_failure";
    case ErrorKind::cancelled: return "cancelled";
    case ErrorKind::unknown: break;
  }
  return "unknown";
}

std::string_view to_string(DataType type) noexcept {
  switch (type) {
    case DataType::float32: return "float32";
    case DataType::float64: return "float64";
    case DataType::float16: return "float16";
    case DataType::bfloat16: return "bfloat16";
    case DataType::int8: return "int8";
    case DataType::uint8: return "uint8";
  }
  return "unknown";
}

std::string_view to_string(Rung rung) noexcept {
  switch (rung) {
    case Rung::resident: return "resident";
    case Rung::lean: return "lean";
    case Rung::tiled: return "tiled";
    case Rung::streamed: return "streamed";
    case Rung::paged: return "paged";
    case Rung::spilled: return "spilled";
  }
  return "unknown";
}

std::string_view to_string(Phase phase) noexcept {
  switch (phase) {
    case Phase::scanning: return "scanning";
    case Phase::seeding: return "seeding";
    case Phase::iterating: return "iterating";
    case Phase::labelling: return "labelling";
  }
  return "unknown";
}

std::string_view to_string(Metric metric) noexcept {
  return metric == Metric::cosine ? "cosine" : "euclidean";
}

std::string_view to_string(Algorithm algorithm) noexcept {
  switch (algorithm) {
    case Algorithm::lloyd: return "lloyd";
    case Algorithm::minibatch: return "minibatch";
    case Algorithm::hierarchical: return "hierarchical";
    case Algorithm::automatic: return "auto";
    case Algorithm::optimal: return "optimal";
  }
  return "unknown";
}

std::string to_string(Device device) {
  if (device.kind == Device::Kind::automatic) return "auto";
  if (device.kind == Device::Kind::cpu) return "cpu";
  return device.ordinal < 0 ? "cuda" : "cuda:" + std::to_string(device.ordinal);
}

Device Device::parse(std::string_view text) {
  if (text == "auto") return {};
  if (text == "cpu") return cpu();
  if (text == "cuda") return cuda();
  if (constexpr std::string_view prefix = "cuda:"; text.starts_with(prefix)) {
    int ordinal = -1;
    const char* end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data() + prefix.size(), end, ordinal);
    if (parsed.ptr == end && ordinal >= 0) return cuda(ordinal);
  }
  throw InvalidArgument("unknown device '" + std::string(text) +
                        "': use auto, cpu, cuda or cuda:N");
}

}  // namespace tilemeans

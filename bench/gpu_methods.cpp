// Each GPU method beside what the card can do: a plain cuBLAS product of the same shape, which only
// writes its scores. Rates are in TFLOP/s, counting 2 x rows x features x k.

#include <algorithm>
#include <random>

#include "bench/support.hpp"
#include "src/backend/cuda/cublas.hpp"
#include "src/backend/cuda/gpu.hpp"

namespace tilemeans::bench {
namespace {

using benchmark::State;
using namespace detail;

/// A caller's own memory on the current GPU.
class OnDevice {
 public:
  explicit OnDevice(std::int64_t bytes) : buffer_({.counter = &counter_}, bytes, stream_) {}
  template <class T>
  explicit OnDevice(const std::vector<T>& values) : OnDevice(std::ssize(values) * sizeof(T)) {
    stream_.copy(reinterpret_cast<T*>(data()), values.data(), std::ssize(values));
    stream_.wait();
  }

  std::byte* data() const { return buffer_.data(); }

 private:
  MemoryCounter counter_;
  OwnedStream stream_;
  DeviceBuffer buffer_;
};

/// In tiles of rows whose scores take 512 MiB. The operands are random, as zeros draw less power.
double plain_product_seconds(const Workload& workload, Operand operand) {
  const std::int64_t width = operand_bytes(operand, workload.features);
  const std::int64_t tile = std::min(workload.rows, (std::int64_t{1} << 27) / workload.k);
  std::vector<std::uint16_t> values((tile + workload.k) * width / 2);
  std::mt19937 random(1);
  const unsigned mask = operand == Operand::half ? 0xbfff : 0xffff;  // Halves stay under 2.
  std::ranges::generate(values, [&] { return static_cast<std::uint16_t>(random() & mask); });
  const OnDevice operands(values);
  const OnDevice scores(4 * tile * workload.k);
  const OnDevice workspace(std::int64_t{32} << 20);

  const OwnedStream stream;
  int failures = 0;
  Cublas cublas(stream, failures);
  cublas.use_workspace(workspace.data(), 32 << 20);
  const auto multiply = [&] {
    for (std::int64_t first = 0; first < workload.rows; first += tile) {
      cublas.multiply(operand, operands.data(),
                      static_cast<int>(std::min(tile, workload.rows - first)),
                      operands.data() + tile * width, static_cast<int>(workload.k),
                      static_cast<int>(width), scores.data());
    }
    stream.wait();
  };
  multiply();
  return seconds_of(multiply);
}

void methods(State& state, const Workload& workload, Device device) {
  const DeviceScope scope(device.ordinal);
  const Data data(workload);
  MemoryCounter counter;
  const GpuSpec spec = open_gpu(device.ordinal, nullptr, nullptr, counter)->spec();
  const auto report = [&](std::string_view name, double seconds) {
    state.counters[std::string(name)] = workload.flops() / seconds / 1e12;
  };
  while (state.KeepRunning()) {
    double best = HUGE_VAL;
    for (const GpuMethod method : gpu_methods) {
      const Tuning named{.gpu_method = std::string(to_string(method))};
      if (!named_method({.features = workload.features}, spec, named)) continue;
      const double seconds = unpruned_iteration(data, workload.k, 2, device, named).seconds;
      report(named.gpu_method, seconds);
      best = std::min(best, seconds);
    }
    state.SetIterationTime(best);
    report("plain-half", plain_product_seconds(workload, Operand::half));
    if (spec.offers(GpuMethod::cublas_int8))
      report("plain-int8", plain_product_seconds(workload, Operand::byte));
  }
}

/// Two passes of mini-batches from rows on the device, without the final labels.
void batches(State& state, const Workload& workload, Device device) {
  const DeviceScope scope(device.ordinal);
  const OnDevice values(Data(workload).values);
  const DeviceMatrixView<float> rows{reinterpret_cast<const float*>(values.data()), workload.rows,
                                     workload.features};
  const Options options{.k = workload.k,
                        .init = Init::random,
                        .max_iter = 2,
                        .tol = 0,
                        .labels = false,
                        .inertia = false,
                        .algorithm = Algorithm::minibatch,
                        .execution = {device}};
  state.SetLabel(leading_method(fit(rows, options).report));  // That also takes the probes.
  while (state.KeepRunning()) state.SetIterationTime(seconds_of([&] { fit(rows, options); }));
  report_rates(state, 2 * workload.flops(), 2 * workload.bytes());
}

}  // namespace

void add_gpu_benchmarks(const Settings& settings) {
  const Device device = settings.devices.back();
  if (device.kind != Device::Kind::cuda || !settings.large) return;
  const auto add_job = [&](const std::string& name, const Workload& full, auto body) {
    const Workload workload = settings.sized(full);
    add(name + "/" + to_string(device) + "/" + workload.name(), [=](State& state) {
      body(state, workload, device);
    })->Iterations(1);
  };
  for (const std::int64_t features : {8, 16, 32, 64, 96, 128, 256, 384, 768, 1536}) {
    const std::int64_t rows = std::min<std::int64_t>(1 << 20, (1 << 27) / features);
    add_job("methods", {rows, features, 16'384, 3000}, methods);
  }
  add_job("large/minibatch", {10'000'000, 96, 65'536, 3000}, batches);
}

}  // namespace tilemeans::bench

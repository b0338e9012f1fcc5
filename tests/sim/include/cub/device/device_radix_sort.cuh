#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <tuple>
#include <vector>

namespace cub {

template <class T>
struct DoubleBuffer {
  T* d_buffers[2]{};
  int selector = 0;

  DoubleBuffer() = default;
  DoubleBuffer(T* current, T* alternate) : d_buffers{current, alternate} {}
  T* Current() { return d_buffers[selector]; }
  T* Alternate() { return d_buffers[selector ^ 1]; }
};

/// Stand-in with CUB's contract: the sort is stable, either buffer may end up current, scratch and
/// the other buffer are overwritten, and an error left in the last-error slot is returned.
struct DeviceRadixSort {
  template <class Key, class Value, class Count>
  static cudaError_t SortPairs(void* scratch, std::size_t& scratch_bytes, DoubleBuffer<Key>& keys,
                               DoubleBuffer<Value>& values, Count count, int begin_bit = 0,
                               int end_bit = sizeof(Key) * 8, cudaStream_t stream = nullptr) {
    static_assert(std::is_unsigned_v<Key>, "only unsigned keys are simulated");
    if (const cudaError_t stale = cudaGetLastError(); stale != cudaSuccess) return stale;
    const auto size = static_cast<std::size_t>(count);
    const std::size_t needed = size <= 2048 ? 1 : 8192 + size / 4;
    if (scratch == nullptr) {
      scratch_bytes = needed;
      return cudaSuccess;
    }
    if (scratch_bytes < needed) return cudaErrorInvalidValue;
    if (size == 0 || begin_bit == end_bit) return cudaSuccess;
    tilemeans::sim::check_reachable(scratch, scratch_bytes);
    for (int i = 0; i < 2; ++i) {
      tilemeans::sim::check_reachable(keys.d_buffers[i], size * sizeof(Key));
      tilemeans::sim::check_reachable(values.d_buffers[i], size * sizeof(Value));
    }

    const Key* keys_in = keys.Current();
    const Value* values_in = values.Current();
    const int flip = size <= 2048 ? 1 : (end_bit - begin_bit + 7) / 8 % 2;
    keys.selector ^= flip;
    values.selector ^= flip;
    const Key mask = Key(~Key{0}) >> (sizeof(Key) * 8 - (end_bit - begin_bit)) << begin_bit;
    return tilemeans::sim::launch_algorithm(stream, [=]() mutable {
      std::vector<std::tuple<Key, std::size_t, Key, Value>> items(size);
      for (std::size_t i = 0; i < size; ++i) {
        items[i] = {keys_in[i] & mask, i, keys_in[i], values_in[i]};
      }
      std::sort(items.begin(), items.end());
      for (std::size_t i = 0; i < size; ++i) {
        std::tie(std::ignore, std::ignore, keys.Current()[i], values.Current()[i]) = items[i];
      }
      std::fill_n(keys.Alternate(), size, tilemeans::sim::poison<Key>());
      std::fill_n(values.Alternate(), size, tilemeans::sim::poison<Value>());
      std::memset(scratch, tilemeans::sim::poison_byte, needed);
    });
  }
};

}  // namespace cub

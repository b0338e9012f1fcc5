#include <cuda_fp16.h>

#include <algorithm>
#include <array>
#include <cstring>

#include <sim/ptx.hpp>

#include "tests/sim/runtime/state.hpp"
#include "tests/sim/runtime/tensor_core.hpp"
#include "tests/sim/runtime/threads.hpp"

namespace tilemeans::detail {
namespace {

using sim::violation;
using sim::warp_lanes;

/// Shared addresses do not start at 0, nor at a multiple of more than was promised.
constexpr std::uint32_t first_shared_address = 1024 + 128;

void need_sm_80() {
  if (!is_built_for_sm_80()) violation("an sm_80 instruction in code for an older card");
}

unsigned char* sixteen_shared_bytes(std::uint32_t address) {
  const std::span<unsigned char> shared = sim::block_shared_memory();
  const std::size_t offset = address - first_shared_address;
  if (offset + 16 > shared.size()) violation("an address outside dynamic shared memory");
  if (address % 16 != 0) violation("a misaligned shared address");
  return shared.data() + offset;
}

template <class Record>
Record& record_of(void* const* records, int lane) {
  if (records[lane] == nullptr) violation("ldmatrix or mma without all 32 lanes");
  return *static_cast<Record*>(records[lane]);
}

struct LoadRecord {
  std::uint32_t* fragments;
  std::uint32_t row_address;
};

void do_load_matrices(void* const* records) {
  for (int matrix = 0; matrix < 4; ++matrix) {
    unsigned banks = 0;
    for (int row = 0; row < 8; ++row) {
      const std::uint32_t address = record_of<LoadRecord>(records, 8 * matrix + row).row_address;
      const auto* pairs = reinterpret_cast<const std::uint32_t*>(sixteen_shared_bytes(address));
      for (int pair = 0; pair < 4; ++pair) {
        record_of<LoadRecord>(records, 4 * row + pair).fragments[matrix] = pairs[pair];
      }
      banks |= 1U << (address / 16 % 8);
    }
    if (banks != 0xff) ++sim::state().counters.ldmatrix_bank_conflicts;
  }
}

/// Registers that a narrower instruction lacks are 0, which adds nothing to any sum.
template <class Sum>
struct MultiplyRecord {
  std::array<Sum*, 4> d;
  std::array<std::uint32_t, 4> a;
  std::array<std::uint32_t, 2> b;
};

/// For 8 x 8 x 16, or 16 x 8 x 32.
template <int Halves>
void do_multiply_bytes(void* const* records) {
  std::int8_t a[8 * Halves][16 * Halves];
  std::int8_t b[8][16 * Halves];
  for (int lane = 0; lane < warp_lanes; ++lane) {
    const auto& record = record_of<MultiplyRecord<int>>(records, lane);
    for (int i = 0; i < Halves * Halves; ++i)
      std::memcpy(&a[lane / 4 + 8 * (i % 2)][4 * (lane % 4) + 16 * (i / 2)], &record.a[i], 4);
    for (int i = 0; i < Halves; ++i)
      std::memcpy(&b[lane / 4][4 * (lane % 4) + 16 * i], &record.b[i], 4);
  }
  sim::State& all = sim::state();
  ++all.counters.mma_instructions;
  for (int lane = 0; lane < warp_lanes; ++lane) {
    const auto& record = record_of<MultiplyRecord<int>>(records, lane);
    for (int i = 0; i < 2 * Halves; ++i) {
      int sum = 0;
      for (int f = 0; f < 16 * Halves; ++f)
        sum += a[lane / 4 + 8 * (i / 2)][f] * b[2 * (lane % 4) + i % 2][f];
      *record.d[i] += all.machine.wrong_mma ? -sum : sum;
    }
  }
}

void do_multiply_halves(void* const* records) {
  static const std::vector<float> widened = [] {
    std::vector<float> table(1 << 16);
    for (unsigned bits = 0; bits < table.size(); ++bits) {
      table[bits] = __half2float({static_cast<unsigned short>(bits)});
    }
    return table;
  }();
  float a[16][16];
  float b[16][8];
  float sums[16][8];
  for (int lane = 0; lane < warp_lanes; ++lane) {
    const auto& record = record_of<MultiplyRecord<float>>(records, lane);
    const int group = lane / 4;
    const int pair = 2 * (lane % 4);
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      a[group + 8 * (i % 2)][pair + 8 * (i / 2)] = widened[record.a[i] & 0xffff];
      a[group + 8 * (i % 2)][pair + 8 * (i / 2) + 1] = widened[record.a[i] >> 16];
      b[pair + 8 * (i / 2) + i % 2][group] = widened[record.b[i / 2] >> (16 * (i % 2)) & 0xffff];
      sums[group + 8 * (i / 2)][pair + i % 2] = *record.d[i];
    }
  }
  sim::State& all = sim::state();
  ++all.counters.mma_instructions;
  sim::tensor_core_product(all.machine.compute_capability, a[0], b[0], 16, 16, sums[0]);
  const float factor = all.machine.wrong_mma ? -2 : 1;  // Two steps must not cancel out.
  for (int lane = 0; lane < warp_lanes; ++lane) {
    const auto& d = record_of<MultiplyRecord<float>>(records, lane).d;
    for (int i = 0; i < 4; ++i)
      *d[i] = factor * sums[lane / 4 + 8 * (i / 2)][2 * (lane % 4) + i % 2];
  }
}

}  // namespace

bool is_built_for_sm_80() {
  const sim::Machine& machine = sim::state().machine;
  return std::min(machine.compute_capability, machine.built_for) >= 80;
}

unsigned char* dynamic_shared_memory() { return sim::block_shared_memory().data(); }

std::uint32_t shared_address(const void* pointer) {
  const std::uintptr_t offset = sim::serial(pointer) - sim::serial(dynamic_shared_memory());
  if (offset > sim::block_shared_memory().size())
    violation("a pointer outside dynamic shared memory");
  return first_shared_address + static_cast<std::uint32_t>(offset);
}

void copy_16_async(std::uint32_t to, const void* from) {
  need_sm_80();
  if (sim::serial(from) % 16 != 0) violation("an asynchronous copy from a misaligned address");
  sim::check_reachable(from, 16);
  unsigned char* destination = sixteen_shared_bytes(to);
  std::memset(destination, sim::poison_byte, 16);
  sim::PendingCopies& pending = sim::pending_copies();
  pending.copies.push_back({destination, from, pending.committed_groups});
}

void commit_copies() { ++sim::pending_copies().committed_groups; }

void wait_for_copies_but(int pending_groups) {
  sim::PendingCopies& pending = sim::pending_copies();
  std::erase_if(pending.copies, [&](const sim::PendingCopies::Copy& copy) {
    if (copy.group >= pending.committed_groups - pending_groups) return false;
    std::memcpy(copy.to, copy.from, 16);
    return true;
  });
}

void load_matrices(std::uint32_t (&fragments)[4], std::uint32_t row_address) {
  LoadRecord record{fragments, row_address};
  sim::meet_warp(~0U, do_load_matrices, &record);
}

void multiply_add_16x8x16(float (&d)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                          std::uint32_t b1) {
  need_sm_80();
  MultiplyRecord<float> record{{d, d + 1, d + 2, d + 3}, std::to_array(a), {b0, b1}};
  sim::meet_warp(~0U, do_multiply_halves, &record);
}

void multiply_add_16x8x8(float (&d)[4], std::uint32_t a0, std::uint32_t a1, std::uint32_t b) {
  MultiplyRecord<float> record{{d, d + 1, d + 2, d + 3}, {a0, a1}, {b}};
  sim::meet_warp(~0U, do_multiply_halves, &record);
}

void multiply_add_16x8x32(int (&d)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                          std::uint32_t b1) {
  need_sm_80();
  MultiplyRecord<int> record{{d, d + 1, d + 2, d + 3}, std::to_array(a), {b0, b1}};
  sim::meet_warp(~0U, do_multiply_bytes<2>, &record);
}

void multiply_add_8x8x16(int& d0, int& d1, std::uint32_t a, std::uint32_t b) {
  MultiplyRecord<int> record{{&d0, &d1}, {a}, {b}};
  sim::meet_warp(~0U, do_multiply_bytes<1>, &record);
}

}  // namespace tilemeans::detail

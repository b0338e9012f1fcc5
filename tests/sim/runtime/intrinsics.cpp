// Shuffles, votes and float16 conversion.

#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>

namespace tilemeans::sim {
namespace {

struct ShuffleRecord {
  std::uint64_t value;
  int source;
  std::uint64_t result;
};

void do_shuffle(void* const* records) {
  for (int lane = 0; lane < warp_lanes; ++lane) {
    auto* record = static_cast<ShuffleRecord*>(records[lane]);
    if (record == nullptr) continue;
    const auto* source = static_cast<const ShuffleRecord*>(records[record->source]);
    record->result = source != nullptr ? source->value : poison<std::uint64_t>();
  }
}

int source_lane(int lane, Shuffle kind, int operand, int width) {
  const int first = lane & -width;
  switch (kind) {
    case Shuffle::index: return first + (operand & (width - 1));
    case Shuffle::up: return lane - operand >= first ? lane - operand : lane;
    case Shuffle::down: return lane + operand < first + width ? lane + operand : lane;
    case Shuffle::butterfly: return (lane ^ operand) < first + width ? lane ^ operand : lane;
  }
  return lane;
}

/// Each record is the lane's vote, and becomes the ballot.
void do_ballot(void* const* records) {
  unsigned votes = 0;
  for (int lane = 0; lane < warp_lanes; ++lane) {
    if (records[lane] != nullptr) votes |= *static_cast<unsigned*>(records[lane]) << lane;
  }
  for (int lane = 0; lane < warp_lanes; ++lane) {
    if (records[lane] != nullptr) *static_cast<unsigned*>(records[lane]) = votes;
  }
}

}  // namespace

std::uint64_t shuffle_bits(unsigned mask, std::uint64_t value, Shuffle kind, int operand,
                           int width) {
  if (width > warp_lanes || !std::has_single_bit(static_cast<unsigned>(width))) {
    violation("a shuffle's width is not a power of two up to 32");
  }
  ShuffleRecord record{value, source_lane(thread_rank() % warp_lanes, kind, operand & 31, width),
                       0};
  meet_warp(mask, do_shuffle, &record);
  return record.result;
}

unsigned ballot(unsigned mask, bool vote) {
  unsigned record = vote ? 1 : 0;
  meet_warp(mask, do_ballot, &record);
  return record;
}

}  // namespace tilemeans::sim

float __half2float(__half value) {
  const unsigned magnitude = value.bits & 0x7fffU;
  unsigned bits = (magnitude << 13) + (112U << 23);
  if (magnitude >= 0x7c00) bits |= 0x7f800000U;
  if (magnitude < 0x0400) bits = std::bit_cast<unsigned>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(bits | (value.bits & 0x8000U) << 16);
}

__half __double2half(double value) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const auto sign = static_cast<unsigned short>(bits >> 48 & 0x8000);
  if (std::isnan(value)) return {0x7fff};
  if (std::fabs(value) >= 65520) return {static_cast<unsigned short>(sign | 0x7c00)};
  const int exponent = static_cast<int>(bits >> 52 & 0x7ff) - 1023;
  if (exponent < -25) return {sign};
  // Round to nearest, ties to even. A carry out of the fraction raises the exponent, as it should.
  const int dropped = 42 + std::max(0, -14 - exponent);
  const std::uint64_t significand = (bits & ((1ULL << 52) - 1)) | 1ULL << 52;
  const std::uint64_t kept =
      (significand + (1ULL << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
  return {static_cast<unsigned short>(sign | ((std::max(exponent + 14, 0) << 10) + kept))};
}

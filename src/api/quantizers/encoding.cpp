// A row's codes are its labels under each codebook.

#include <tilemeans/quantizer.hpp>

#include <algorithm>
#include <string>
#include <vector>

#include "src/api/quantizers/outer_call.hpp"
#include "src/base/arena.hpp"
#include "src/model/model_data.hpp"
#include "src/model/quantizer_data.hpp"

namespace tilemeans {
namespace detail {
namespace {

/// Of the rows that are encoded together.
constexpr std::int64_t most_block_bytes = 256 << 20;

template <class Code>
void encode_block(OuterCall& outer, const QuantizerData& data, const AnyView& block,
                  std::byte* copy, std::span<std::int32_t> labels, Code* codes) {
  for (std::int64_t index = 0; index < data.codebooks; ++index) {
    const std::span<const double> codebook = data.codebook(index);
    // One at a time, so that the budget need not hold a second copy of them all.
    const Model model = ModelAccess::make(
        {data.codes, data.code_features, data.type, {codebook.begin(), codebook.end()}});
    outer.within_budget([&](const Execution& execution) {
      model.predict(
          InputAccess::from_view(columns_of(block, data.first_feature(index), data.code_features)),
          sink_into(labels), execution);
    });
    for (std::int64_t row = 0; row < block.rows; ++row)
      codes[row * data.codebooks + index] = static_cast<Code>(labels[row]);
    if (!data.is_product() && index + 1 < data.codebooks)
      outer.subtract(copy, codebook, labels.first(block.rows));
  }
}

template <class Code>
Codes encode_as(const QuantizerData& data, const Input& input, const Execution& execution) {
  const std::int64_t count = saturating_product(input.rows(), data.codebooks);
  OuterCall outer(input, execution,
                  saturating_product(count, sizeof(Code)) + data.bytes() / data.codebooks);
  Rows& rows = outer.rows();
  rows.set_scaling({.in_float64 = data.type == DataType::float64});
  const bool copies = !data.is_product() || rows.view() == nullptr;
  const std::int64_t row_bytes = (copies ? rows.row_bytes() : 0) + 4;

  // Smaller blocks leave the passes more, so a shortage is final only with a single row.
  std::vector<Code> codes(count);
  std::int64_t block_rows = std::min(outer.room() / 4, most_block_bytes) / row_bytes;
  for (std::int64_t first = 0; first < rows.count();) {
    block_rows = std::clamp<std::int64_t>(block_rows, 1, rows.count() - first);
    try {
      const HostArray<std::byte> copy(outer.memory(), copies ? block_rows * rows.row_bytes() : 0);
      const HostArray<std::int32_t> labels(outer.memory(), block_rows);
      encode_block(outer, data,
                   copies ? outer.copy_rows(first, block_rows, copy.data())
                          : rows_of(*rows.view(), first, block_rows),
                   copy.data(), labels.span(), codes.data() + first * data.codebooks);
      first += block_rows;
    } catch (const OutOfMemory&) {
      if (block_rows == 1) throw;
      block_rows /= 2;
    }
  }
  return codes;
}

}  // namespace
}  // namespace detail

Codes Quantizer::encode(const Input& input, const Execution& execution) const {
  if (input.features() != features()) {
    throw InvalidArgument("the input has " + std::to_string(input.features()) +
                          " features, but the quantizer has " + std::to_string(features()));
  }
  return detail::at_api_boundary([&] {
    if (n_codes() <= 1 << 8) return detail::encode_as<std::uint8_t>(*data_, input, execution);
    if (n_codes() <= 1 << 16) return detail::encode_as<std::uint16_t>(*data_, input, execution);
    return detail::encode_as<std::uint32_t>(*data_, input, execution);
  });
}

}  // namespace tilemeans

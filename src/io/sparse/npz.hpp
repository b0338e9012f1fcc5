#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "src/io/sparse/collector.hpp"
#include "src/io/sparse/zip.hpp"
#include "src/io/strip.hpp"

namespace tilemeans::io::detail {

/// A CSR matrix as `scipy.sparse.save_npz` writes it.
class SparseNpz {
 public:
  static constexpr std::int64_t held_bytes = 3 * (ZipArchive::member_bytes + 64 * kib);

  /// Throws `BadInput` for an archive that holds anything else.
  SparseNpz(std::shared_ptr<const RandomAccess> file, const std::string& name);

  std::int64_t features() const { return features_; }
  Scalar value_type() const { return value_type_; }

  /// Unless it `may_round`, an integer that float64 does not hold is an error.
  void read(SparseCollector& rows, bool may_round) const;

 private:
  std::string name_;
  ZipArchive archive_;
  std::int64_t rows_ = 0;
  std::int64_t features_ = 0;
  Scalar value_type_ = Scalar::float64;
};

}  // namespace tilemeans::io::detail

#include "src/io/parquet/file.hpp"

#include <arrow/io/interfaces.h>
#include <arrow/util/config.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>
#include <parquet/statistics.h>

#include <algorithm>

#include "src/io/parquet/pages.hpp"
#include "src/io/parquet/values.hpp"
#include "src/io/selection.hpp"

namespace tilemeans::io::detail {
namespace {

constexpr std::int64_t stream_buffer_bytes = 16 * kib;

class ArrowInput final : public arrow::io::RandomAccessFile {
 public:
  using BufferResult = arrow::Result<std::shared_ptr<arrow::Buffer>>;

  ArrowInput(std::shared_ptr<const RandomAccess> bytes, arrow::MemoryPool& pool)
      : bytes_(std::move(bytes)), pool_(pool) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<std::int64_t> GetSize() override { return bytes_->size(); }

  // Parquet reads by position only.
  arrow::Result<std::int64_t> Tell() const override { return 0; }
  arrow::Status Seek(std::int64_t) override { return arrow::Status::NotImplemented("Seek"); }
  arrow::Result<std::int64_t> Read(std::int64_t, void*) override { return Seek(0); }
  BufferResult Read(std::int64_t) override { return Seek(0); }

  arrow::Result<std::int64_t> ReadAt(std::int64_t offset, std::int64_t bytes, void* out) override {
    ARROW_RETURN_NOT_OK(check_range(offset, bytes));
    bytes_->read(offset, bytes, out);
    return bytes;
  }
  BufferResult ReadAt(std::int64_t offset, std::int64_t bytes) override {
    ARROW_RETURN_NOT_OK(check_range(offset, bytes));
    ARROW_ASSIGN_OR_RAISE(auto buffer, arrow::AllocateBuffer(bytes, &pool_));
    bytes_->read(offset, bytes, buffer->mutable_data());
    return buffer;
  }
#if ARROW_VERSION_MAJOR >= 25
  arrow::Result<std::int64_t> ReadAt(std::int64_t offset, std::int64_t bytes, bool,
                                     void* out) override {
    return ReadAt(offset, bytes, out);
  }
  BufferResult ReadAt(std::int64_t offset, std::int64_t bytes, bool) override {
    return ReadAt(offset, bytes);
  }
#endif

 private:
  arrow::Status check_range(std::int64_t offset, std::int64_t bytes) const {
    if (offset >= 0 && bytes >= 0 && bytes <= bytes_->size() - offset) return arrow::Status::OK();
    return arrow::Status::Invalid("it refers to bytes beyond its end");
  }

  std::shared_ptr<const RandomAccess> bytes_;
  arrow::MemoryPool& pool_;
};

/// Runs a call into the Parquet library, which both throws and returns statuses.
template <class Call>
auto guarded(const std::string& damaged, const Call& call) {
  try {
    return call();
  } catch (const parquet::ParquetException& error) {
    throw BadInput(damaged + ": " + error.what());
  }
}

class ArrowColumnDecoder final : public ColumnDecoder {
 public:
  ArrowColumnDecoder(std::unique_ptr<arrow::RecordBatchReader> batches, const Column& column,
                     const std::string& name, ReadContext& context)
      : batches_(std::move(batches)),
        column_(column),
        name_(name),
        damaged_(name + ", column " + quote(column.name) + " cannot be decoded"),
        context_(context) {}

  Strip numbers(std::int64_t first, std::int64_t rows) override {
    const arrow::Array& array = next(rows);
    if (column_.list) {
      return with_list(array, [&](const auto& lists) { return flatten(lists, first); });
    }
    if (is_plain(array) && array.null_count() == 0) return plain_strip(array, 0, 1);
    to_doubles(array, 0, rows, doubles(rows));
    return double_strip();
  }

  void keep(std::int64_t rows, KeptCell* cells) override {
    const arrow::Array& array = next(rows);
    KeptText text(context_.collector());
    for (std::int64_t r = 0; r < rows; ++r) keep_cell(array, r, text, cells[r], damaged_);
    text.flush();
  }

  /// The length of the first list that has any values among the next `rows`; 0 if none has.
  std::int64_t first_length(std::int64_t rows) {
    return with_list(next(rows), [rows](const auto& lists) -> std::int64_t {
      for (std::int64_t r = 0; r < rows; ++r) {
        if (lists.IsValid(r) && lists.value_length(r) > 0) return lists.value_length(r);
      }
      return 0;
    });
  }

 private:
  const arrow::Array& next(std::int64_t rows) {
    array_ = nullptr;
    const auto batch = guarded(damaged_, [&] { return unwrap(batches_->Next(), damaged_); });
    if (!batch || batch->num_columns() != 1 || batch->column(0)->length() != rows) {
      throw BadInput(damaged_ + ": it has fewer values than the file has rows");
    }
    array_ = storage_of(batch->column(0));
    return *array_;
  }

  template <class Lists>
  Strip flatten(const Lists& lists, std::int64_t first) {
    const std::int64_t width = column_.width;
    for (std::int64_t r = 0; r < lists.length(); ++r) {
      if (lists.value_length(r) == width || lists.IsNull(r)) continue;
      throw BadInput(row_place(name_, first + r) + ", column " + quote(column_.name) +
                     ": the list has " + counted(lists.value_length(r), "value") +
                     ", but others have " + std::to_string(width) +
                     "; lists must be equally long, or be left out with --exclude");
    }
    const arrow::Array& values = *lists.values();
    if (is_plain(values) && lists.null_count() == 0 && values.null_count() == 0) {
      return plain_strip(values, lists.value_offset(0), width);
    }
    double* out = doubles(lists.length());
    for (std::int64_t r = 0; r < lists.length(); ++r, out += width) {
      if (lists.IsNull(r)) {
        std::fill_n(out, width, NAN);
      } else {
        to_doubles(values, lists.value_offset(r), width, out);
      }
    }
    return double_strip();
  }

  double* doubles(std::int64_t rows) {
    if (doubles_.size() < rows * column_.width)
      doubles_ = {context_.memory(), rows * column_.width};
    return doubles_.data();
  }
  Strip double_strip() const {
    return {reinterpret_cast<const char*>(doubles_.data()), Scalar::float64, 8 * column_.width,
            column_.width};
  }

  std::unique_ptr<arrow::RecordBatchReader> batches_;
  const Column& column_;
  const std::string& name_;
  std::string damaged_;
  ReadContext& context_;
  std::shared_ptr<arrow::Array> array_;
  HostArray<double> doubles_;
};

void collect_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const auto& child : field.children) collect_leaves(child, leaves);
}

class ArrowParquetFile final : public ParquetFile {
 public:
  ArrowParquetFile(std::shared_ptr<const RandomAccess> bytes, std::string name,
                   ReadContext& context)
      : bytes_(std::move(bytes)),
        name_(std::move(name)),
        damaged_(name_ + " is not a whole, valid Parquet file"),
        context_(context),
        pool_(context.memory().counter()) {
    parquet::ReaderProperties properties(&pool_);
    properties.enable_buffered_stream();  // Or else each column chunk is read whole.
    properties.set_buffer_size(stream_buffer_bytes);
    properties.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties arrow_properties(false);
    arrow_properties.set_pre_buffer(false);
    guarded(damaged_, [&] {
      parquet::arrow::FileReaderBuilder builder;
      check(builder.Open(std::make_shared<ArrowInput>(bytes_, pool_), properties), damaged_);
      reader_ =
          unwrap(builder.memory_pool(&pool_)->properties(arrow_properties)->Build(), damaged_);
      footer_ = reader_->parquet_reader()->metadata();
      describe_file();
    });
  }

  const Schema& schema() const override { return schema_; }
  int groups() const override { return footer_->num_row_groups(); }
  std::int64_t group_rows(int group) const override { return footer_->RowGroup(group)->num_rows(); }
  std::int64_t held_bytes() const override {
    return 2 * std::int64_t{footer_->size()} + kib * footer_->num_columns() * (groups() + 2);
  }

  Cost cost(std::int64_t column, bool kept) const override {
    Cost most;
    guarded(damaged_, [&] {
      for (int group = 0; group < groups(); ++group) {
        const Cost cost = group_cost(*footer_->RowGroup(group), column, kept);
        most = {std::max(most.fixed, cost.fixed), std::max(most.per_row, cost.per_row)};
      }
    });
    return most;
  }

  void set_batch_rows(std::int64_t rows) override { reader_->set_batch_size(rows); }

  std::unique_ptr<ColumnDecoder> decoder(int group, std::int64_t column) override {
    return open_column(group, column);
  }

 private:
  std::unique_ptr<ArrowColumnDecoder> open_column(int group, std::int64_t column) {
    auto batches = guarded(damaged_, [&] {
      return unwrap(reader_->GetRecordBatchReader({group}, leaves_[column]), damaged_);
    });
    return std::make_unique<ArrowColumnDecoder>(std::move(batches), schema_.columns[column], name_,
                                                context_);
  }

  Cost group_cost(const parquet::RowGroupMetaData& group, std::int64_t column, bool kept) const {
    Cost cost{.fixed = kept ? KeptText::held_bytes : 0};
    const std::int64_t rows = group.num_rows();
    for (std::size_t l = 0; rows > 0 && l < leaves_[column].size(); ++l) {
      const auto chunk = group.ColumnChunk(leaves_[column][l]);
      std::int64_t start = chunk->data_page_offset();
      if (chunk->has_dictionary_page() && chunk->dictionary_page_offset() > 0) {
        start = std::min(start, chunk->dictionary_page_offset());
      }
      const PageSizes pages = measure_pages(*bytes_, start, chunk->total_compressed_size(),
                                            context_.options().stop, damaged_);
      // A page is read while the last is held, then unpacked into a buffer that may have to grow.
      // A dictionary is held decoded too, with an index if its entries are strings of bytes.
      const bool strings = chunk->type() >= parquet::Type::BYTE_ARRAY;
      const std::int64_t codec = chunk->compression() > arrow::Compression::SNAPPY ? 192 * kib : 0;
      cost.fixed += 4 * stream_buffer_bytes + codec + 2 * pages.packed + pages.data +
                    std::max(pages.data, pages.dictionary) + (strings ? 5 : 1) * pages.dictionary;
      // Values and their levels, in buffers that double, then Arrow's copy and ours.
      cost.per_row += (strings ? 128 : 48) * schema_.columns[column].width;
      if (kept) cost.per_row += 4 * std::max<std::int64_t>(pages.value, 64);
    }
    return cost;
  }

  void describe_file() {
    schema_ = {.named = true, .rows = 0, .format = "Parquet"};
    std::int64_t rows = 0;
    for (int group = 0; group < groups(); ++group) {
      if (group_rows(group) < 0 || __builtin_add_overflow(rows, group_rows(group), &rows)) {
        throw BadInput(damaged_ + ": its row counts are impossible");
      }
    }
    schema_.rows = rows;
    schema_.has_rows = rows > 0;
    for (const parquet::arrow::SchemaField& field : reader_->manifest().schema_fields) {
      collect_leaves(field, leaves_.emplace_back());
      describe(*field.field, schema_.columns.emplace_back());
    }
    settle_names(schema_, name_);
  }

  void describe(const arrow::Field& field, Column& column) {
    column.name = to_utf8(field.name());
    const arrow::DataType& type = plain_type(field);
    const arrow::DataType& element = is_list(type) ? *type.field(0)->type() : type;
    const std::optional<Scalar> scalar = scalar_of(element);
    column.kept_as = kept_type(type);
    if (!scalar) {
      column.kind = Column::Kind::other;
      const bool text =
          arrow::is_base_binary_like(element.id()) || arrow::is_binary_view_like(element.id());
      column.description = (is_list(type) ? "lists of " : "") + (text ? "text" : element.name());
      return;
    }
    column.fits_float32 = fits_float32(*scalar);
    if (column.name.starts_with("__index_level_")) column.kind = Column::Kind::index;
    if (!is_list(type)) return;
    column.list = true;
    column.width = type.id() == arrow::Type::FIXED_SIZE_LIST
                       ? static_cast<const arrow::FixedSizeListType&>(type).list_size()
                       : list_width(std::ssize(schema_.columns) - 1);
    if (column.width < 1) {
      column = {.name = column.name, .kind = Column::Kind::other, .description = "empty lists"};
    }
  }

  std::int64_t list_width(std::int64_t column) {
    constexpr std::int64_t step = 16;
    set_batch_rows(step);
    for (int group = 0; group < groups(); ++group) {
      const std::int64_t rows = group_rows(group);
      if (rows == 0) continue;
      // With no null and no empty list, the footer tells, and no page need be held.
      const auto chunk = footer_->RowGroup(group)->ColumnChunk(leaves_[column][0]);
      const auto statistics = chunk->statistics();
      if (statistics && statistics->HasNullCount() && statistics->null_count() == 0 &&
          chunk->num_values() % rows == 0) {
        return chunk->num_values() / rows;
      }
      const auto lists = open_column(group, column);
      for (std::int64_t done = 0; done < rows; done += step) {
        check_stop(context_.options().stop);
        if (const std::int64_t length = lists->first_length(std::min(step, rows - done)))
          return length;
      }
    }
    return 0;
  }

  std::shared_ptr<const RandomAccess> bytes_;
  std::string name_;
  std::string damaged_;
  ReadContext& context_;
  CountingPool pool_;
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::shared_ptr<parquet::FileMetaData> footer_;
  Schema schema_;
  std::vector<std::vector<int>> leaves_;  // For each column, Parquet's own columns.
};

}  // namespace

std::unique_ptr<ParquetFile> ParquetFile::open(std::shared_ptr<const RandomAccess> bytes,
                                               const std::string& name, ReadContext& context) {
  return std::make_unique<ArrowParquetFile>(std::move(bytes), name, context);
}

}  // namespace tilemeans::io::detail

#include "src/io/foreign.hpp"

#include <algorithm>
#include <vector>

#include <tilemeans/error.hpp>

#include "src/io/csv/cells.hpp"
#include "src/io/csv/lists.hpp"
#include "src/io/csv/records.hpp"
#include "src/io/sparse/svmlight.hpp"
#include "src/io/text.hpp"

namespace tilemeans::io::detail {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr auto npos = std::string_view::npos;

/// The file's name stays out of the line, so that it is safe to paste.
[[noreturn]] void refuse(const std::string& name, std::string_view what, std::string_view python) {
  throw BadInput(name + " is " + std::string(what) +
                 ", which is not read; convert it in Python: " + std::string(python));
}

struct Format {
  std::size_t offset;
  std::string_view signature;
  std::string_view what;
  std::string_view conversion;
};

constexpr std::string_view from_excel = "pandas.read_excel(FILE).to_parquet('out.parquet')";
constexpr std::string_view from_torch = "numpy.save('out.npy', torch.load(FILE))";
constexpr std::string_view from_yaml =
    "pandas.DataFrame(yaml.safe_load(open(FILE))).to_parquet('out.parquet')";
constexpr std::string_view from_mesh = "numpy.save('out.npy', trimesh.load(FILE).vertices)";
constexpr std::string_view from_sql =
    "pandas.read_sql(QUERY, CONNECTION).to_parquet('out.parquet')";
constexpr std::string_view from_r = "pyreadr.read_r(FILE).popitem()[1].to_parquet('out.parquet')";
constexpr std::string_view from_cloud =
    "numpy.save('out.npy', open3d.io.read_point_cloud(FILE).points)";

constexpr Format binary_formats[] = {
    {0, "\xD0\xCF\x11\xE0", "an Excel workbook", from_excel},
    {0, "\x89HDF", "an HDF5 file", "numpy.save('out.npy', h5py.File(FILE)[DATASET])"},
    {0, "ARROW1", "an Arrow or Feather file",
     "pandas.read_feather(FILE).to_parquet('out.parquet')"},
    {0, "FEA1", "a Feather file", "pandas.read_feather(FILE).to_parquet('out.parquet')"},
    {0, "\xFF\xFF\xFF\xFF", "an Arrow stream",
     "pyarrow.ipc.open_stream(FILE).read_pandas().to_parquet('out.parquet')"},
    {0, "Obj\x01", "an Avro file", "polars.read_avro(FILE).write_parquet('out.parquet')"},
    {0, "SQLite format 3", "an SQLite database",
     "pandas.read_sql(QUERY, sqlite3.connect(FILE)).to_parquet('out.parquet')"},
    {0, "MATLAB ", "a MATLAB file", "numpy.save('out.npy', scipy.io.loadmat(FILE)[NAME])"},
    {0, "CDF\x01", "a NetCDF file",
     "xarray.open_dataset(FILE).to_dataframe().to_parquet('out.parquet')"},
    {0, "$FL2@(#)", "an SPSS file", "pandas.read_spss(FILE).to_parquet('out.parquet')"},
    {12, "\xC2\xEA\x81\x60", "a SAS file", "pandas.read_sas(FILE).to_parquet('out.parquet')"},
    {0, "X\n\0\0"sv, "an R data file", from_r},
    {0, "RDX3\n", "an R data file", from_r},
    {0, "RDX2\n", "an R data file", from_r},
    {6, "\0\0{\""sv, "a safetensors file",
     "numpy.save('out.npy', safetensors.numpy.load_file(FILE)[NAME])"},
    {0, "\xBA\x16\x4F\x2F", "a fastText model",
     "numpy.save('out.npy', gensim.models.fasttext.load_facebook_vectors(FILE).vectors)"},
    {0, "%PDF-", "a PDF document", "tabula.read_pdf(FILE)[0].to_parquet('out.parquet')"},
};

constexpr Format text_formats[] = {
    {0, "@relation", "an ARFF file",
     "pandas.DataFrame(scipy.io.arff.loadarff(FILE)[0]).to_parquet('out.parquet')"},
    {0, "%%matrixmarket", "a Matrix Market file",
     "scipy.sparse.save_npz('out.npz', scipy.sparse.csr_array(scipy.io.mmread(FILE)))"},
    {0, "<!doctype html", "a web page", "pandas.read_html(FILE)[0].to_parquet('out.parquet')"},
    {0, "<html", "a web page", "pandas.read_html(FILE)[0].to_parquet('out.parquet')"},
    {0, "<table", "a web page", "pandas.read_html(FILE)[0].to_parquet('out.parquet')"},
    {0, "format ascii 1.0", "a PLY file", from_cloud},
    {0, "# .pcd", "a PCD file", from_cloud},
    {0, "create table ", "SQL", from_sql},
    {0, "insert into ", "SQL", from_sql},
    {0, "pragma foreign_keys", "SQL", from_sql},
    {0, "-- mysql dump", "SQL", from_sql},
    {0, "-- postgresql database", "SQL", from_sql},
    {0, "version https://git-lfs", "a Git LFS pointer and not the data",
     "subprocess.run(['git', 'lfs', 'pull'])"},
};

/// For formats that have no signature of their own.
constexpr Format by_extension[] = {
    {0, ".xlsx", "an Excel workbook", from_excel},
    {0, ".ods", "a workbook", from_excel},
    {0, ".pt", "a PyTorch file", from_torch},
    {0, ".pth", "a PyTorch file", from_torch},
    {0, ".dta", "a Stata file", "pandas.read_stata(FILE).to_parquet('out.parquet')"},
    {0, ".yaml", "YAML", from_yaml},
    {0, ".yml", "YAML", from_yaml},
    {0, ".toml", "TOML",
     "pandas.DataFrame(tomllib.load(open(FILE, 'rb'))).to_parquet('out.parquet')"},
    {0, ".obj", "a mesh", from_mesh},
    {0, ".off", "a mesh", from_mesh},
    {0, ".stl", "a mesh", from_mesh},
};

/// A document, as opposed to a line of JSON Lines, a list of numbers or a header such as "[mm]".
bool starts_json_document(std::string_view line) {
  if (line.starts_with('{')) {
    const std::string_view rest = trim(line.substr(1));
    return rest.empty() || (rest[0] == '"' && !line.ends_with('}') && line.find("}\t") == npos);
  }
  if (!line.starts_with('[')) return false;
  const std::string_view rest = trim(line.substr(1));
  if (rest.empty() || rest.find_first_of("[{\"") == 0) return true;
  std::vector<std::string_view> items;
  return line.ends_with("],") && is_vector(line.substr(0, line.size() - 1), items);
}

/// As opposed to a header such as "<DATE>,<OPEN>".
bool starts_xml(std::string_view line) {
  const std::size_t close = line.find('>');
  return line.starts_with('<') && line.ends_with('>') && close > 1 && !is_digit(line[1]) &&
         line.substr(close + 1).find_first_of(",;\t|") != 0;
}

}  // namespace

void refuse_foreign_binary(std::string_view start, const std::string& name) {
  const auto has = [start](std::size_t offset, std::string_view signature) {
    return start.size() > offset && start.substr(offset).starts_with(signature);
  };
  for (const Format& format : binary_formats) {
    if (has(format.offset, format.signature)) refuse(name, format.what, format.conversion);
  }
  if (has(0, "\x80") && start.size() > 1 && start[1] >= 2 && start[1] <= 5) {
    refuse(name, "a pickle",
           "pandas.DataFrame(pandas.read_pickle(FILE)).to_parquet('out.parquet')");
  }
  if (has(0, "ORC") && start.substr(0, 16).find('\0') != npos) {
    refuse(name, "an ORC file", "pandas.read_orc(FILE).to_parquet('out.parquet')");
  }
  if (has(0, "\xFD\x37zXZ")) {
    throw BadInput(name + " is packed with xz, which is not read; unpack it: xz --decompress FILE");
  }
  if (has(257, "ustar")) throw BadInput(name + " is a tar archive; unpack it: tar -xf FILE");
  if (has(0, "7z\xBC\xAF") || has(0, "Rar!\x1A")) {
    throw BadInput(name + " is a 7z or RAR archive; unpack it: 7z x FILE");
  }
  for (const Format& format : by_extension) {
    if (extension_of(name) == format.signature) refuse(name, format.what, format.conversion);
  }
  if (extension_of(name) == ".npz") {
    throw BadInput(name + (has(0, "PK\x03\x04")
                               ? " cannot be read together with dense inputs"
                               : " is not a zip archive, as an .npz file must be"));
  }
  if (has(0, "PK\x03\x04")) throw BadInput(name + " is a zip archive; unpack it: unzip FILE");
}

void refuse_foreign_text(std::string_view start, const std::string& name) {
  const std::string_view head = start.substr(0, 4096);
  const auto controls = std::ranges::count_if(head, [](char c) { return c >= 0 && c < '\t'; });
  if (controls > 1 && controls * 100 > std::ssize(head)) {
    const std::string_view first = head.substr(0, head.find('\n'));
    if (first.size() > 2 && first.find_first_not_of("0123456789 ") == npos) {
      refuse(name, "word2vec's binary format",
             "gensim.models.KeyedVectors.load_word2vec_format(FILE, "
             "binary=True).save_word2vec_format('out.vec')");
    }
    throw BadInput(name +
                   " is neither text, Parquet nor .npy. UTF-16 with no byte-order mark needs " +
                   "--encoding, and a vector file needs its extension, such as .fvecs or .fbin");
  }

  RecordCursor cursor(start, true, {.quoted = false}, 1);
  for (int lines = 0; lines < 1000; ++lines) {
    const std::optional<Record> record = cursor.next();
    if (!record) break;
    const std::string_view line = trim(record->text);
    const std::string folded = lower(line.substr(0, 32));
    for (const Format& format : text_formats) {
      if (folded.starts_with(format.signature)) refuse(name, format.what, format.conversion);
    }
    if (line.empty() || is_json_comment(line) || line[0] == '%' || line.starts_with("--")) continue;
    if (is_svmlight_line(line)) {
      throw BadInput(name + " looks like svmlight (LIBSVM). To be read as that, it must be named " +
                     ".svm and go with no dense input and no option for CSV files");
    }
    if (starts_json_document(line)) refuse_json_document(name);
    if (starts_xml(line)) refuse(name, "XML", "pandas.read_xml(FILE).to_parquet('out.parquet')");
    // Below the first line anything may be a cell's text. A lone label is a sparse row of zeros.
    if (line != "ply" && !parse_number(line)) return;
  }
}

void refuse_json_document(const std::string& name) {
  refuse(name, "a JSON document and not JSON Lines",
         "pandas.read_json(FILE).to_parquet('out.parquet')");
}

void refuse_archive_of_arrays(const std::string& name) {
  refuse(name, "an archive of arrays and not a SciPy matrix",
         "numpy.save('out.npy', numpy.load(FILE)[NAME])");
}

void refuse_sparse_format(const std::string& name, std::string_view format) {
  refuse(name, "a SciPy matrix in the format " + quote(format) + " and not 'csr'",
         "scipy.sparse.save_npz('out.npz', scipy.sparse.load_npz(FILE).tocsr())");
}

void refuse_managed_table(const fs::path& folder) {
  std::error_code unreadable;
  const auto has = [&](const char* name) { return is_directory(folder / name, unreadable); };
  const auto is_iceberg_log = [](const fs::directory_entry& entry) {
    return entry.path().native().find(".metadata.json") != npos;
  };
  const std::string name = folder.string();
  if (has("_delta_log")) {
    refuse(name, "a Delta table", "polars.read_delta(FOLDER).write_parquet('out.parquet')");
  }
  if (has("metadata") &&
      std::ranges::any_of(fs::directory_iterator(folder / "metadata", unreadable),
                          is_iceberg_log)) {
    refuse(name, "an Iceberg table",
           "polars.scan_iceberg(METADATA_JSON).sink_parquet('out.parquet')");
  }
  if (has(".hoodie")) refuse(name, "a Hudi table", "daft.read_hudi(FOLDER).write_parquet('out')");
  if (has("_versions") && has("data")) {
    refuse(name, "a Lance table",
           "pyarrow.parquet.write_table(lance.dataset(FOLDER).to_table(), 'out.parquet')");
  }
  if (has("snapshot") && has("manifest")) {
    refuse(name, "a Paimon table", "spark.read.format('paimon').load(FOLDER).write.parquet('out')");
  }
  if (has("_spark_metadata")) {
    refuse(name, "the logged output of a Spark stream",
           "spark.read.parquet(FOLDER).write.parquet('out')");
  }
}

}  // namespace tilemeans::io::detail

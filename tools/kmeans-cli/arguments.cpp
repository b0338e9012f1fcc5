#include "arguments.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <string_view>
#include <utility>

#include <CLI/CLI.hpp>
#include <tilemeans/devices.hpp>

#include "values.hpp"

namespace tilemeans::cli {
namespace {

constexpr std::int64_t largest_int = std::numeric_limits<std::int32_t>::max();
constexpr std::int64_t most_rows = std::int64_t{1} << 48;
constexpr std::int64_t most_threads = 4096;

using Text = const std::string&;

/// Declares a command's flags under one heading of its help.
class Flags {
 public:
  Flags(CLI::App& app, std::string heading) : app_(app), heading_(std::move(heading)) {}

  /// `take` is called for each value given, so that a later one overrides or extends an earlier.
  CLI::Option* value(Text name, Text type, Text help, const std::function<void(Text)>& take) {
    const auto take_all = [name, take](const CLI::results_t& values) {
      try {
        for (Text text : values) take(text);
      } catch (const InvalidArgument& error) {
        throw InvalidArgument(name + ": " + error.what());
      }
      return true;
    };
    return app_.add_option(name, CLI::callback_t(take_all), help)
        ->option_text(type)
        ->take_all()
        ->group(heading_);
  }

  CLI::Option* path(Text name, Text type, Text help, std::filesystem::path& target) {
    return value(name, type, help, [&target](Text text) {
      if (text.empty()) throw InvalidArgument("the name is empty");
      target = text;
    });
  }

  template <class Target>
  CLI::Option* count(Text name, Text help, Target& target, std::int64_t least,
                     std::int64_t most = largest_int) {
    return value(name, "N", help,
                 [&target, least, most](Text text) { target = parse_count(text, least, most); });
  }

  CLI::Option* size(Text name, Text help, std::int64_t& target) {
    return value(name, "SIZE", help, [&target](Text text) { target = parse_size(text); });
  }

  CLI::Option* names(Text name, Text help, std::vector<std::string>& target) {
    return value(name, "A,B", help, [&target](Text text) {
      for (std::string& column : parse_names(text)) target.push_back(std::move(column));
    });
  }

  template <class Value, class Target>
  CLI::Option* choice(Text name, Text help, Target& target,
                      const std::vector<std::pair<std::string, Value>>& choices) {
    std::string words;
    for (const auto& choice : choices) words += (words.empty() ? "" : "|") + choice.first;
    return value(name, words, help, [&target, choices, words](Text text) {
      for (const auto& [word, meaning] : choices) {
        if (text != word) continue;
        target = meaning;
        return;
      }
      throw InvalidArgument("expected " + words + ", not '" + text + "'");
    });
  }

  template <class Target>
  CLI::Option* flag(Text name, Text help, Target& target, bool meaning = true) {
    return app_.add_flag_callback(
                   name, [&target, meaning] { target = meaning; }, help)
        ->option_text(" ")
        ->group(heading_);
  }

 private:
  CLI::App& app_;
  std::string heading_;
};

CLI::Option* add_inputs(CLI::App& app, Arguments& to) {
  const auto take = [&to](const CLI::results_t& files) {
    to.inputs.assign(files.begin(), files.end());
    return true;
  };
  return app
      .add_option("INPUT", CLI::callback_t(take),
                  "CSV, Parquet, JSON Lines, .npy, vector, svmlight or SciPy .npz files, folders "
                  "of them, or - for standard input")
      ->expected(1, -1)
      ->allow_extra_args();
}

void add_type_flag(Flags& flags, Text help, Arguments& to, std::initializer_list<DataType> types) {
  std::vector<std::pair<std::string, DataType>> choices;
  for (const DataType type : types) choices.emplace_back(to_string(type), type);
  flags.choice<DataType>("--dtype", help, to.reading.data_type, choices);
}

void add_reading_flags(CLI::App& app, Arguments& to, bool chooses_features) {
  Flags flags(app, "Reading");
  io::ReadOptions& reading = to.reading;
  if (chooses_features) {
    flags.names("--columns",
                "Cluster these columns (default: the numeric ones, but for ids and dates)",
                reading.columns);
    flags.names("--exclude", "Leave these columns out", reading.exclude);
    flags.flag("--standardize", "Scale each column to mean 0 and variance 1",
               to.options.standardize);
  }
  flags.value("--weights", "COLUMN", "Weigh rows by this column",
              [&reading](Text text) { reading.weights = text; });
  flags.names("--keep", "Columns, such as ids, to copy into outputs; never features", reading.keep);
  flags.choice<io::Missing>(
      "--missing", "What to do with a row that cannot be used (default: error)", reading.missing,
      {{"error", io::Missing::error}, {"drop", io::Missing::drop}});
  flags.names("--missing-values", "Further texts or numbers that mark a missing value",
              reading.missing_values);
  add_type_flag(
      flags,
      "Compute in this type (default: the data's; float64 for CSV). A narrower one than float32 "
      "keeps such array files narrow on a GPU",
      to,
      {DataType::float32, DataType::float64, DataType::float16, DataType::int8, DataType::uint8});

  Flags csv(app, "Text files (worked out from the file unless given)");
  csv.value("--delimiter", "CHAR", "A character, tab or space",
            [&reading](Text text) { reading.csv.delimiter = parse_delimiter(text); });
  csv.choice<char>("--decimal", "The decimal mark", reading.csv.decimal, {{".", '.'}, {",", ','}});
  CLI::Option* header = csv.flag("--header", "The first row holds names", reading.csv.header);
  csv.flag("--no-header", "The first row holds data", reading.csv.header, false)->excludes(header);
  csv.count("--skip-lines", "Lines above the table", reading.csv.skip_lines, 0);
  csv.value("--encoding", "NAME", "Such as windows-1252, cp1251 or shift_jis (default: utf-8)",
            [&reading](Text text) { reading.csv.encoding = text; });
  csv.choice<int>("--first-index", "Whether svmlight's indices count from 0 or from 1",
                  reading.first_index, {{"0", 0}, {"1", 1}});
}

void add_seed_flag(Flags& flags, Arguments& to) {
  flags.value("--seed", "N", "The same seed gives the same bytes (default: 0)",
              [&to](Text text) { to.options.seed = parse_seed(text); });
}

void add_method_flags(Flags& flags, Options& options) {
  flags
      .choice<Metric>("--metric", "euclidean (the default), or cosine to cluster directions",
                      options.metric,
                      {{"euclidean", Metric::euclidean}, {"cosine", Metric::cosine}})
      ->option_text("NAME");
  flags
      .choice<Algorithm>(
          "--algorithm",
          "lloyd (the default), minibatch, hierarchical, auto to choose, or optimal for one column",
          options.algorithm,
          {{"lloyd", Algorithm::lloyd},
           {"minibatch", Algorithm::minibatch},
           {"hierarchical", Algorithm::hierarchical},
           {"auto", Algorithm::automatic},
           {"optimal", Algorithm::optimal}})
      ->option_text("NAME");
  flags.count("--batch-size", "Rows in a mini-batch (default: chosen from rows and k)",
              options.batch_size, 1, most_rows);
  flags.count("--sample", "Train on N rows drawn by the seed, and label all", options.sample, 1,
              most_rows);
  flags.flag("--refine", "Afterwards move centroids, while that lowers the inertia",
             options.refine);
  flags.count("--size-min", "The fewest rows in a cluster", options.size_min, 1, most_rows);
  flags.count("--size-max", "The most rows in a cluster", options.size_max, 1, most_rows);
}

void add_clustering_flags(CLI::App& app, Arguments& to, Command command) {
  Flags flags(app, "Clustering");
  if (command == Command::sweep) {
    flags
        .value("-k", "LIST", "Values to try: 2..20, 5,10,50 or 1000..9000:1000 (required)",
               [&to](Text text) { to.ks = parse_ks(text); })
        ->required();
    flags.count("--silhouette-rows", "Sample the silhouette above this many rows (default: 5000)",
                to.silhouette_rows, 2, most_rows);
  } else {
    flags.count("-k", "The number of clusters (required)", to.options.k, 1);
  }
  add_method_flags(flags, to.options);
  const bool takes_file = command != Command::sweep;
  flags.value("--init", "METHOD",
              takes_file ? "auto (the default), k-means++, random, or a file of centroids"
                         : "auto (the default), k-means++ or random",
              [&to, takes_file](Text text) {
                to.initial_centroids.clear();
                if (text == "auto") {
                  to.options.init = Init::automatic;
                } else if (text == "k-means++") {
                  to.options.init = Init::kmeans_plus_plus;
                } else if (text == "random") {
                  to.options.init = Init::random;
                } else if (takes_file && text.find_first_of("./") != std::string::npos) {
                  to.initial_centroids = text;
                } else {
                  throw InvalidArgument(std::string("expected auto, k-means++") +
                                        (takes_file ? ", random or a file" : " or random") +
                                        ", not '" + text + "'");
                }
              });
  flags.count("--n-init", "Keep the best of N starts (default: 1, or a search if the job is small)",
              to.options.n_init, 1);
  flags.count("--max-iter", "The most iterations of a start (default: 300)", to.options.max_iter,
              0);
  flags.value("--tol", "X", "Stop at a squared shift of X times the mean variance (default: 1e-4)",
              [&to](Text text) { to.options.tol = parse_amount(text); });
  add_seed_flag(flags, to);
}

void add_machine_flags(CLI::App& app, Arguments& to) {
  Flags flags(app, "Machine (never changes the result; SIZE is like 123456, 512MiB or 2GB)");
  Execution& execution = to.options.execution;
  flags.value("--device", "DEVICE", "auto (the default), cpu, cuda, cuda:N, cuda:0,1 or cuda:all",
              [&execution](Text text) { choose_devices(text, execution); });
  flags.value("--gpu-method", "NAME",
              "One of the paths that `devices` lists (default: a long job times them)",
              [&execution](Text text) { execution.gpu_method = text; });
  flags.count("--threads", "CPU threads (default: all that are usable)", execution.threads, 0,
              most_threads);
  flags.size("--host-memory", "Budget for reading and clustering (default: what is available)",
             execution.host_memory);
  flags.size("--device-memory", "Budget on the GPU (default: what is free)",
             execution.device_memory);
  flags.path("--spill-dir", "DIR",
             "Where data beyond the budget goes (default: $TMPDIR if on a disk, or /var/tmp)",
             execution.spill_directory);
}

void add_watching_flags(CLI::App& app, Arguments& to, Command command) {
  Flags flags(app, "Long runs");
  if (command == Command::fit) {
    Checkpointing& checkpoint = to.options.checkpoint;
    CLI::Option* folder =
        flags.path("--checkpoint", "DIR", "Keep checkpoints here", checkpoint.directory);
    flags
        .value("--checkpoint-every", "N|TIME", "Iterations, or a time like 30s (default: 10m)",
               [&checkpoint](Text text) { parse_interval(text, checkpoint); })
        ->needs(folder);
    flags.flag("--resume", "Go on from the checkpoint, if there is one", checkpoint.resume)
        ->needs(folder);
  }
  flags.path("--metrics", "FILE", "Log events as JSON Lines", to.outputs.metrics);
  flags.size("--pause-below", "Pause while less host memory than this is available",
             to.policy.pause_below_available);
  flags.size("--cancel-above", "Stop if this process holds more host memory than this",
             to.policy.cancel_above_process);
}

void add_printing_flags(CLI::App& app, Arguments& to) {
  Flags flags(app, "Output");
  flags.flag("--json", "Print one JSON object instead of the summary", to.json);
  flags.flag("-q,--quiet", "Print no progress and no summary", to.quiet);
}

void add_overwrite_flag(CLI::App& app, Arguments& to) {
  Flags(app, "Output")
      .flag("--overwrite", "Replace other kinds of file, and other fits' checkpoints",
            to.overwrite);
}

void add_label_flags(CLI::App& app, Arguments& to) {
  Flags flags(app, "Output");
  CLI::Option* labels = flags.path("--labels", "FILE", "Each row's cluster (.csv, .parquet, .npy)",
                                   to.outputs.labels);
  flags.flag("--distances", "Add each row's distance to the labels", to.writing.distances)
      ->needs(labels);
  flags
      .count("--top", "Label each row with its N nearest clusters", to.writing.top, 1,
             io::WriteOptions::most_top)
      ->needs(labels);
  flags.path("--representatives", "FILE", "Each cluster's member nearest its centroid",
             to.outputs.representatives);
  flags.flag("--verbatim", "Do not defuse CSV text that a spreadsheet would run",
             to.writing.verbatim);
}

void add_report_flag(CLI::App& app, Arguments& to) {
  Flags(app, "Output")
      .path("--report", "FILE.html", "A page of charts that works offline", to.outputs.report);
}

/// Those of every command that reads data and computes on it.
void add_running_flags(CLI::App& app, Arguments& to, Command command) {
  add_reading_flags(app, to, command != Command::predict);
  add_machine_flags(app, to);
  add_watching_flags(app, to, command);
  add_overwrite_flag(app, to);
}

/// Only fit's help shows it; the other commands take it in order to say why they cannot.
void add_mpi_flag(CLI::App& app, Arguments& to, Command command) {
  Flags(app, command == Command::fit ? "Long runs" : "")
      .flag("--mpi", "Divide the rows among the processes that mpirun started", to.mpi);
}

void declare_fit(CLI::App& app, Arguments& to) {
  add_inputs(app, to)->required();
  add_clustering_flags(app, to, Command::fit);
  add_label_flags(app, to);
  Flags outputs(app, "Output");
  outputs.path("--centroids", "FILE", "The centroids, in the data's units", to.outputs.centroids);
  outputs.path("--model", "FILE", "The model, for predict (safetensors)", to.outputs.model);
  add_report_flag(app, to);
  add_running_flags(app, to, Command::fit);
}

void declare_predict(CLI::App& app, Arguments& to) {
  add_inputs(app, to)->required();
  Flags(app, "Model")
      .path("--model", "FILE", "A model saved by fit (required)", to.model_to_load)
      ->required();
  add_label_flags(app, to);
  add_running_flags(app, to, Command::predict);
}

void declare_sweep(CLI::App& app, Arguments& to) {
  add_inputs(app, to)->required();
  add_clustering_flags(app, to, Command::sweep);
  add_report_flag(app, to);
  add_running_flags(app, to, Command::sweep);
}

void declare_plan(CLI::App& app, Arguments& to) {
  add_inputs(app, to);
  Flags shape(app, "Shape (instead of INPUT)");
  shape.count("--rows", "The number of rows", to.rows, 1, most_rows);
  shape.count("--features", "The number of features", to.features, 1);
  add_clustering_flags(app, to, Command::plan);
  add_machine_flags(app, to);
  add_reading_flags(app, to, true);
}

void declare_generate(CLI::App& app, Arguments& to) {
  Flags(app, "Output")
      .path("OUTPUT", " ", "A .csv, .tsv, .parquet or .npy file", to.outputs.generated)
      ->required();
  add_overwrite_flag(app, to);
  Flags flags(app, "Data");
  flags.count("--rows", "The number of rows (default: 10000)", to.rows, 1, most_rows);
  flags.count("--features", "The number of features (default: 8)", to.features, 1, 1'000'000);
  flags.count("-k", "The number of blobs (default: 10)", to.options.k, 1);
  flags.value("--spread", "X", "Each blob's standard deviation (default: 1)",
              [&to](Text text) { to.spread = parse_amount(text); });
  add_type_flag(flags, "The values' type (default: float32)", to,
                {DataType::float32, DataType::float64});
  add_seed_flag(flags, to);
}

struct CommandEntry {
  Command command;
  const char* name;
  const char* purpose;
  void (*declare)(CLI::App&, Arguments&);
  const char* examples;
};

constexpr const char* overview_examples =
    "  kmeans-cli fit data/towns.csv -k 12\n"
    "  kmeans-cli fit sales.csv -k 5 --standardize --keep id --labels out.csv\n"
    "  kmeans-cli sweep sales.csv -k 2..20 --report sweep.html\n"
    "  kmeans-cli fit shards/ -k 9000 --host-memory 4GiB --model model.safetensors\n"
    "  kmeans-cli predict new.parquet --model model.safetensors --labels out.parquet\n"
    "  kmeans-cli fit --help\n";

constexpr CommandEntry commands[] = {
    {Command::fit, "fit", "Cluster the rows of one or more files", declare_fit,
     "  kmeans-cli fit data/towns.csv -k 12 --report towns.html\n"
     "  kmeans-cli fit sales.csv -k 5 --standardize --keep id --labels out.csv\n"
     "  kmeans-cli fit prints.parquet -k 9000 --keep smiles --representatives picks.csv\n"
     "  kmeans-cli fit shards/ -k 1e5 --checkpoint run --resume --model m.safetensors\n"
     "  mpirun -n 4 --bind-to none kmeans-cli fit shards/ -k 1e5 --mpi\n"},
    {Command::predict, "predict", "Label rows with a saved model", declare_predict,
     "  kmeans-cli predict new.csv --model model.safetensors --labels out.csv\n"
     "  kmeans-cli predict shards/ --model m.safetensors --labels out.parquet --distances\n"},
    {Command::sweep, "sweep", "Score several values of k and suggest one", declare_sweep,
     "  kmeans-cli sweep data/towns.csv -k 2..20 --report sweep.html\n"
     "  kmeans-cli sweep prints.parquet -k 1000..9000:1000 --json\n"},
    {Command::plan, "plan", "Show the memory that a fit would take", declare_plan,
     "  kmeans-cli plan shards/ -k 9000 --host-memory 512MiB\n"
     "  kmeans-cli plan --rows 1e9 --features 768 -k 1e5 --device-memory 24GiB\n"},
    {Command::generate, "generate", "Write Gaussian blobs to try things on", declare_generate,
     "  kmeans-cli generate blobs.parquet --rows 1e6 --features 64 -k 100\n"},
    {Command::devices, "devices", "List the CPU and GPUs, and test their kernels", nullptr,
     "  kmeans-cli devices\n"},
};

/// What `app` declares, or the command that was named, with examples first.
std::string help_text(const CLI::App& app) {
  std::string examples = overview_examples;
  for (const CommandEntry& entry : commands) {
    if (app.got_subcommand(entry.name)) examples = entry.examples;
  }
  return "Examples:\n" + examples + "\n" + app.help();
}

std::string command_names() {
  std::string names;
  for (const CommandEntry& entry : commands) {
    names += (names.empty() ? "" : ", ") + std::string(entry.name);
  }
  return names;
}

}  // namespace

Arguments parse_arguments(int argc, const char* const* argv) {
  Arguments parsed;
  CLI::App app("Exact k-means on the GPU or the CPU, in whatever memory there is.", "kmeans-cli");
  app.set_version_flag("--version", std::string("kmeans-cli ") + version());
  app.get_formatter()->column_width(32);
  app.require_subcommand(1);
  for (const CommandEntry& entry : commands) {
    CLI::App& command = *app.add_subcommand(entry.name, entry.purpose);
    if (entry.declare != nullptr) entry.declare(command, parsed);
    add_mpi_flag(command, parsed, entry.command);
    add_printing_flags(command, parsed);
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return {.text = help_text(app)};
  } catch (const CLI::CallForVersion& call) {
    return {.text = std::string(call.what()) + "\n"};
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> named = app.get_subcommands();
    if (named.empty()) {
      throw InvalidArgument("expected a command (" + command_names() + ")" +
                            (argc > 1 ? ", not '" + std::string(argv[1]) + "'" : "") +
                            "; see 'kmeans-cli --help'");
    }
    throw InvalidArgument(std::string(error.what()) + "; see 'kmeans-cli " +
                          named.front()->get_name() + " --help'");
  }

  for (const CommandEntry& entry : commands) {
    if (app.got_subcommand(entry.name)) parsed.command = entry.command;
  }
  if (parsed.mpi != has_flag(argc, argv, "--mpi")) {
    throw InvalidArgument("--mpi takes no value, and cannot be the value of another flag");
  }
  parsed.reading.metric = parsed.options.metric;
  check_combination(parsed, app.get_subcommands().front()->get_name());
  return parsed;
}

bool has_flag(int argc, const char* const* argv, std::string_view flag) {
  for (int index = 1; index < argc && std::string_view(argv[index]) != "--"; ++index) {
    if (argv[index] == flag) return true;
  }
  return false;
}

}  // namespace tilemeans::cli

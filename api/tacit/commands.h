// The program's other commands as functions. Each takes that command's flags as its settings, and returns what --json
// would print. A flag that the program takes without a name has the name that its help shows, such as "image" or "run".
//
// Under several ranks, all make the call. Rank 0 alone does the work of `export_model`, `report`, `check`, `match` and
// `synth`, and the others get an empty result. They get one from `audit` and `select` too, once they have helped to
// embed the images.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tacit/method.h"

namespace tacit::v2 {

struct Prediction {
  std::string path;       // An image in memory is called by its place, as in "data[2]".
  std::string label;      // The likeliest class.
  double confidence = 0;  // From 0 to 1.
};
struct Predictions {
  std::vector<Prediction> rows;
  int64_t skipped = 0;  // Unreadable images.
  // With the setting "probabilities": those of all classes, for each row.
  std::vector<std::string> classes;
  std::vector<std::vector<double>> probabilities;
};
TACIT_API Predictions predict(const Settings& settings, const Context& context = {});
// On these images, in place of "data". There is a row for each, and an unreadable one throws InputError.
TACIT_API Predictions predict_images(const ImageList& images, const Settings& settings, const Context& context = {});

struct Neighbour {
  std::string query, path;
  double similarity = 0;  // The cosine of their features.
};
// Query by query, the nearest first, and without the query's own file.
TACIT_API std::vector<Neighbour> search(const Settings& settings, const Context& context = {});
// With these queries, in place of "image".
TACIT_API std::vector<Neighbour> search_images(const ImageList& queries, const Settings& settings,
                                               const Context& context = {});

// Files are written only where "out" is given.
struct Audit {
  struct Leak {
    std::string train, val;
  };
  struct LabelError {
    std::string path, label, suggested;
    double score = 0;  // A logarithm of odds, for the suggestion and against the label.
    bool flagged = false;
  };
  struct Outlier {
    std::string path;
    double score = 0;  // From 0 to 2.
    bool flagged = false, blank = false;
  };

  int64_t images = 0, skipped = 0;
  std::vector<std::vector<std::string>> near_duplicates;  // In each group, the best to keep comes first.
  std::vector<Leak> leaks;
  // The worst first: all that are flagged, and in any case a tenth of the images.
  std::vector<LabelError> label_errors;
  std::vector<Outlier> outliers;
  std::vector<std::vector<std::string>> clusters;  // In each, the most typical comes first.
  double neighbour_recall = 1;                     // In a large set, the share of true neighbours found.
  std::filesystem::path page, table;
};
TACIT_API Audit audit(const Settings& settings, const Context& context = {});

struct Selection {
  std::vector<std::string> paths;             // The images to label next.
  std::vector<std::filesystem::path> copies;  // Of each, where "out" is given.
};
TACIT_API Selection select(const Settings& settings, const Context& context = {});

struct SetScores {
  int64_t images = 0;                       // Or pairs.
  Metrics scores;                           // Such as "top1". Accuracies are in percent.
  std::map<std::string, Metrics> by_class;  // For the scores that have a value for each class.
};

struct KnnScores : SetScores {
  int64_t k = 0;  // How many neighbours voted.
};
TACIT_API KnnScores knn(const Settings& settings, const Context& context = {});

// Its own scores are those of the first set.
struct Evaluation : SetScores {
  int64_t step = 0;
  std::map<std::string, SetScores> sets;
  // With "watch": whether the training ended, and the steps whose checkpoints were scored or could not be read.
  bool finished = false;
  std::vector<int64_t> scored, skipped;
};
// `tacit eval`.
TACIT_API Evaluation evaluate(const Settings& settings, const Context& context = {});

struct Embedded {
  int64_t rows = 0, features = 0, skipped = 0;
  std::filesystem::path out;
};
// It writes files. `Encoder` gives the features in memory.
TACIT_API Embedded embed(const Settings& settings, const Context& context = {});

struct Exported {
  std::string format;
  int64_t features = 0;
  std::filesystem::path out;
  std::vector<std::string> outputs;  // Of an ONNX model, in order.
};
// `tacit export`.
TACIT_API Exported export_model(const Settings& settings, const Context& context = {});

struct Report {
  std::filesystem::path path;  // Of the HTML page.
  std::string verdict;         // Empty if there is none.
};
TACIT_API Report report(const Settings& settings, const Context& context = {});
// For a run of a method of your own, this one also shows its views.
TACIT_API Report report(const Method& method, const Settings& settings, const Context& context = {});

struct DataCheck {
  struct Split {
    int64_t usable = 0, unlabelled = 0;
    std::vector<int64_t> class_counts;
    std::array<int, 2> smallest{}, median{}, largest{};  // Height and width.
  };
  struct Skipped {
    std::string path, reason;
  };
  struct Overlap {
    std::string train, val;
  };

  std::vector<std::string> classes;
  Split train;
  std::optional<Split> val;
  std::vector<Skipped> skipped;
  std::vector<std::vector<std::string>> duplicates;  // Groups of images with the same pixels.
  std::vector<Overlap> overlap;                      // Validation images that repeat a training image.
  std::vector<std::string> notes;
};
TACIT_API DataCheck check(const Settings& settings, const Context& context = {});

struct Matches {
  int height = 0, width = 0;  // Of the source.
  std::vector<float> flow;    // [height, width, 2]: the move from each pixel to its match, as (x, y).
  int picture_height = 0, picture_width = 0;
  std::vector<uint8_t> picture;                   // [picture_height, picture_width, 3]
  std::filesystem::path flow_file, picture_file;  // Files are written only where "out" is given.
  std::vector<uint8_t> kept;                      // [height, width]: 1 where the match holds in both directions.
};
TACIT_API Matches match(const Settings& settings, const Context& context = {});
// Of two images, in place of "source" and "target".
TACIT_API Matches match_images(const ImageList& pair, const Settings& settings, const Context& context = {});

struct Synthesised {
  int64_t pairs = 0;
  std::filesystem::path list;
};
TACIT_API Synthesised synth(const Settings& settings, const Context& context = {});

}  // namespace tacit::v2

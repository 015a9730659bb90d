#include "evaluate/embedding_files.h"

#include <fmt/ranges.h>

#include "dist/together.h"
#include "io/csv.h"
#include "io/npy.h"

namespace tacit {
namespace {

constexpr std::string_view paths_header = "row,path\n";

}  // namespace

std::vector<Output> embedding_files(const std::filesystem::path& npy) {
  return {{npy, NpyWriter::wrote}, {paths_beside(npy), file_starts_with(std::string(paths_header))}};
}

WrittenEmbeddings write_embeddings(const Embedder& embedder, const Splits& data, std::optional<Outputs>& out) {
  std::vector<PartlyEmbedded> sets;
  for (const DatasetPtr& split : data.sets()) sets.push_back({split, indices_between(0, split->size())});
  return write_embeddings(embedder, sets, out);
}

WrittenEmbeddings write_embeddings(const Embedder& embedder, const std::vector<PartlyEmbedded>& sets,
                                   std::optional<Outputs>& out) {
  Communicator& world = embedder.session().world;
  std::optional<NpyWriter> matrix;
  if (out) {
    matrix.emplace((*out)[0]);
    (*out)[1].write(paths_header);
  }
  WrittenEmbeddings written{embedder.shape()};
  int64_t rows = 0;
  for (const PartlyEmbedded& set : sets) {
    std::vector<float> values;
    std::string lines;
    const auto add = [&](int64_t index, std::span<const float> row) {
      values.insert(values.end(), row.begin(), row.end());
      lines += fmt::format("{},{}\n", rows++, csv_path(set.images->name(index)));
    };
    int64_t next = 0;
    const auto add_known_before = [&](int64_t index) {
      for (; next < set.known.rows() && set.known.indices[next] < index; ++next) {
        add(set.known.indices[next], set.known.row(next));
      }
    };
    const auto flush = [&] {
      if (matrix) matrix->write(values);
      if (out) (*out)[1].write(lines);
      values.clear();
      lines.clear();
    };
    const auto take = [&](const Features& mine) {
      const Features batch = gather_features(world, mine);
      for (int64_t row = 0; row < batch.rows(); ++row) {
        add_known_before(set.missing[batch.indices[row]]);
        add(set.missing[batch.indices[row]], batch.row(row));
      }
      flush();
    };
    if (!set.missing.empty()) embedder.extractor(subset(set.images, set.missing)).run(take);
    add_known_before(set.images->size());
    flush();
    written.unreadable += set.images->size();
  }
  rows = gather(world, std::vector{rows}).front();
  written.unreadable -= rows;
  written.shape.insert(written.shape.begin(), rows);
  if (matrix) matrix->finish(written.shape);
  if (out) out->commit();
  return written;
}

void tell_embeddings(Observer& observer, const WrittenEmbeddings& written, const std::filesystem::path& npy) {
  observer.note(fmt::format(
      "{} rows of {} features are in {}, and their paths in {}{}", written.shape.front(),
      fmt::join(written.shape.begin() + 1, written.shape.end(), " x "), npy.string(), paths_beside(npy).string(),
      written.unreadable > 0 ? fmt::format("; unreadable and left out: {}", written.unreadable) : ""));
}

}  // namespace tacit

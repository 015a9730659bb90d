#include "evaluate/embedding_files.h"

#include <fmt/core.h>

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
  Communicator& world = embedder.session().world;
  std::optional<NpyWriter> matrix;
  if (out) {
    matrix.emplace((*out)[0]);
    (*out)[1].write(paths_header);
  }
  WrittenEmbeddings written{embedder.shape()};
  int64_t rows = 0;
  for (const auto& split : data.sets()) {
    written.unreadable += split->size();
    embedder.extractor(split).run([&](const Features& mine) {
      const Features batch = gather_features(world, mine);
      std::string lines;
      for (const int64_t index : batch.indices) {
        lines += fmt::format("{},{}\n", rows++, csv_path(split->name(index)));
      }
      if (matrix) matrix->write(batch.values);
      if (out) (*out)[1].write(lines);
    });
  }
  written.unreadable -= rows;
  written.shape.insert(written.shape.begin(), rows);
  if (matrix) matrix->finish(written.shape);
  if (out) out->commit();
  return written;
}

}  // namespace tacit

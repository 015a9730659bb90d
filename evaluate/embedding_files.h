// Every image's features as F.npy, with their paths in F.csv.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "evaluate/embedder.h"
#include "evaluate/feature_table.h"
#include "io/outputs.h"

namespace tacit {

// F.npy and F.csv, to be claimed.
std::vector<Output> embedding_files(const std::filesystem::path& npy);

struct WrittenEmbeddings {
  Shape shape;  // Of the array: [rows, F], or with patches [rows, h, w, F].
  int64_t unreadable = 0;
};

// All ranks call it, and rank 0 alone has `out`, the claim on `embedding_files`. It writes a row for each readable
// image, the training split first, and holds one batch at a time.
WrittenEmbeddings write_embeddings(const Embedder& embedder, const Splits& data, std::optional<Outputs>& out);

struct PartlyEmbedded {
  DatasetPtr images;
  std::vector<int64_t> missing;  // Those that are still to be embedded, in order.
  Features known{};              // Of others, in order, on rank 0.
};
// The same, one set after the other.
WrittenEmbeddings write_embeddings(const Embedder& embedder, const std::vector<PartlyEmbedded>& sets,
                                   std::optional<Outputs>& out);

// Says where they are.
void tell_embeddings(Observer& observer, const WrittenEmbeddings& written, const std::filesystem::path& npy);

}  // namespace tacit

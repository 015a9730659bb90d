#pragma once

#include <filesystem>
#include <optional>

#include "commands/command.h"
#include "evaluate/embedding_files.h"

namespace tacit {

Command embed_command();

struct EmbedResult : WrittenEmbeddings {
  std::filesystem::path out;
};
EmbedResult run_embed(Settings& settings, Communicator& world, Observer& observer);

// `write_embeddings`, and a note that says where they are.
EmbedResult embed_into(const std::filesystem::path& out, const Embedder& embedder, const Splits& data,
                       std::optional<Outputs>& files);

}  // namespace tacit

#pragma once

#include <string>
#include <vector>

#include "commands/command.h"
#include "data/sources/image_list.h"

namespace tacit {

Command search_command();

struct SearchResult {
  struct Row {
    std::string query, path;
    double similarity;  // The cosine.
  };

  std::string csv() const;

  std::vector<Row> rows;  // Query by query, the nearest first.
};
// `queries` takes the place of the setting "image".
SearchResult run_search(Settings& settings, Communicator& world, Observer& observer,
                        const std::vector<ListedImage>& queries = {});

}  // namespace tacit

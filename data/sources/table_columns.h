// Which of a table's columns hold the paths, the labels, the cameras and the splits.
#pragma once

#include "data/sources/table.h"

namespace tacit::sources::table {

constexpr size_t no_column = SIZE_MAX;

struct Columns {
  size_t path = no_column, label = no_column, camera = no_column;
  std::vector<size_t> one_hot;  // In place of `label`: one for each class.

  size_t split = no_column;         // Its cells name splits,
  bool numbered_splits = false;     // or number them as CelebA does,
  std::string validation_value;     // or have this in the validation rows.
  std::vector<size_t> split_marks;  // In place of `split`: columns such as is_valid.
};

// By the flags, or else by the headings and the cells. Throws InputError if that leaves a doubt.
Columns choose_columns(const Table& table, const DataOptions& options, Omissions& omissions);

// As in: paths from column "id", labels from "breed".
std::string describe(const Table& table, const Columns& columns);

}  // namespace tacit::sources::table

// Pairs on disk: HumanGPS's list of images and .npz files, plain images with .flo flow, or a flow benchmark's folder.
// docs/pairs.md has them all.
#pragma once

#include <filesystem>

#include "data/dataset.h"
#include "data/pairs/flo.h"
#include "data/pairs/pair.h"
#include "data/parallel.h"

namespace tacit {

inline constexpr std::string_view pair_list_name = "filename_list.txt";

struct PairFileOptions {
  ImageSize size;         // Every pair is resized to it. If empty, all must have the size of the first.
  bool halve = false;     // Without `size`: HumanGPS's `low_resolution`.
  bool geodesics = true;  // False leaves any unread: `has_no_geodesic`.
  double flow_scale = 1;  // Turns the stored flow into pixels: `flow_scale_factor`.
  PixelFormat pixels;
  bool own_sizes = false;  // Without `size`: the pairs may differ in size, and the set's is that of the first.
};

// Whether it is a list of pairs, a folder with one, a folder of NAME_img1, NAME_img2 and NAME_flow.flo files, or the
// folder of a benchmark: Middlebury, MPI-Sintel or KITTI.
bool holds_pairs(const std::filesystem::path& path);
bool holds_benchmark(const std::filesystem::path& path);
// Whether it exists, and is to be read as single images.
bool holds_photos(const std::filesystem::path& path);

// Checks that every file exists, and reads the first pair. Throws InputError.
std::shared_ptr<const PairSet> open_pairs(const std::filesystem::path& path, const PairFileOptions& options = {});

// Both images of every pair, as a data set. Throws InputError.
DatasetPtr images_of_pairs(const std::filesystem::path& path);

// Fills a folder in HumanGPS's layout. The list comes last, so that unfinished work is not taken for a set.
// Throws InputError if the folder has a list, or another command is writing one.
void write_pairs(const std::filesystem::path& folder, const PairSet& pairs, int threads, const OnProgress& on_progress);

}  // namespace tacit

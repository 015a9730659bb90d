// The steps by which the paths of a listing are explained: as wrapping, masks, splits, chunks, identities or classes.
#pragma once

#include <unordered_set>

#include "data/sources/names.h"

namespace tacit::sources {

// Steps into the entry's top folder.
void descend(Entry& entry);
// Steps into any folder that holds everything, unless it is one of `classes`.
void unwrap(Listing& listing, const std::unordered_set<std::string>& classes = {});
NameSet top_folders(const Listing& listing);

// Leaves out the masks, and other pictures that annotate images.
void leave_out_masks(Listing& listing, double max_megapixels, Omissions& omissions);

// Whether the top folders only share the images out, as 00000/ and 00001/ may. Says what it has assumed.
bool folders_are_chunks(const Listing& listing, Omissions& omissions);

// Tiny ImageNet's list of each validation image's class.
inline constexpr std::string_view annotations_name = "val_annotations.txt";
// `path` is that file's, in the listing. Only the entries from `first` on are looked at.
void label_by_annotations(Listing& listing, size_t first, std::string_view path, std::string_view text);

}  // namespace tacit::sources

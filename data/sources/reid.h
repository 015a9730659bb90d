// Sets for re-identification, which name each file after its identity and its camera, and search a gallery for queries.
#pragma once

#include "data/dataset.h"

namespace tacit {

// The queries that came with this gallery from `open_dataset`, or null.
DatasetPtr queries_of(const Dataset& gallery);

namespace sources {

struct Listing;
class Omissions;

// If the files are named as Market-1501's are, gives them their cameras, unless a table has, and returns true.
bool read_cameras_from_names(Listing& listing, Omissions& omissions);
// Of such a listing: takes the labels from junk, and if `by_name`, gives the others those in their names.
void label_identities(Listing& listing, bool by_name);

}  // namespace sources
}  // namespace tacit

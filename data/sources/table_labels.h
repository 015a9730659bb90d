// Checks on a table's labels as a whole. tacit takes one class an image, so tags must not pass for classes.
#pragma once

#include "data/sources/table.h"

namespace tacit::sources::table {

// `evidence` and `other_remedy` are clauses, and the latter may be empty. Line 0 is the whole table.
[[noreturn]] void refuse_several_labels(const Table& table, int64_t line, const std::string& evidence,
                                        const std::string& other_remedy);

// An entry whose label is a list of tags, such as "cat wet", or null if the labels are names, such as "polar bear".
const Entry* find_tags(const Listing& listing, std::string_view heading);

// Throws InputError if one image has two rows with different labels.
void require_one_label_each(const Table& table, const Listing& listing);

// Keeps the first row of each image in each split.
void drop_repeated_rows(Listing& listing);

// Makes -1 no label, with a note, unless the labels are signed numbers.
void settle_minus_one(Listing& listing, Omissions& omissions);

}  // namespace tacit::sources::table

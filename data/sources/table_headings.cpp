#include "data/sources/table_headings.h"

#include "data/sources/names.h"
#include "io/text.h"

namespace tacit::sources::table {

std::string plain_heading(std::string_view heading) {
  std::string name = lowercase(heading);
  std::erase_if(name, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return name;
}

Heading meaning_of(std::string_view heading) {
  const std::string name = plain_heading(heading);
  const auto is = [&](std::initializer_list<std::string_view> names) { return is_one_of(name, names); };
  if (is({"path", "paths", "file", "files", "filename", "filenames", "filepath", "filepaths", "fname", "name", "image",
          "images", "imagepath", "imagename", "imagefile", "imagefilename", "img", "imgpath", "imgname"})) {
    return Heading::path;
  }
  if (is({"imageid", "imgid", "fileid", "idcode", "imageindex"})) return Heading::image_id;
  if (is({"id"})) return Heading::id;
  if (is({"", "row", "index", "idx", "#", "no", "unnamed:0"})) return Heading::row_number;
  if (is({"label", "labels", "class", "classname", "classid", "category", "target", "identity"})) return Heading::label;
  if (is({"labelid", "labelname", "classes", "classlabel", "classindex", "classidx", "categoryid", "categoryname",
          "categories", "targets", "tag", "tags", "findinglabels", "itemid", "pid", "personid", "vehicleid"})) {
    return Heading::minor_label;
  }
  if (is({"camera", "cameraid", "cam", "camid"})) return Heading::camera;
  if (is({"split", "splits", "splitname", "datasplit", "partition", "evaluationstatus"})) return Heading::split;
  if (is({"set", "subset", "dataset", "phase", "stage", "mode", "usage", "fold", "kfold"})) return Heading::maybe_split;
  if (is({"width", "height", "url", "caption", "text", "prompt", "description", "license", "md5", "sha1", "sha256",
          "maskpath", "maskfile", "note", "notes", "remark", "remarks", "comment", "comments"})) {
    return Heading::detail;
  }
  return Heading::unknown;
}

bool heads_images(std::string_view heading) {
  const Heading meaning = meaning_of(heading);
  return meaning == Heading::path || meaning == Heading::image_id || meaning == Heading::id;
}

Split split_marked_by(std::string_view heading) {
  const Words words = words_of(heading);
  if (words.size() > 1 && is_one_of(words[0], {"in"})) heading.remove_prefix(words[1].data() - heading.data());
  return split_named(heading.substr(lowercase(heading).starts_with("is") ? 2 : 0));
}

Split split_mentioned_in(std::string_view name) {
  Split mentioned = Split::unknown;
  for (const std::string_view word : words_of(name)) {
    const Split split = is_one_of(word, {"unlabeled", "unlabelled"}) ? Split::train : split_named(word);
    if (split == Split::unknown) continue;
    if (mentioned != Split::unknown && mentioned != split) return Split::unknown;
    mentioned = split;
  }
  return mentioned;
}

Split split_in_cell(std::string_view cell) {
  if (is_one_of(cell, {"tr", "trn"})) return Split::train;
  if (is_one_of(cell, {"va", "vl", "vld"})) return Split::val;
  if (is_one_of(cell, {"te", "ts", "tst"})) return Split::test;
  const Split split = split_named(cell);
  return split != Split::unknown ? split : split_mentioned_in(cell);
}

bool mentions_masks(std::string_view name) { return std::ranges::any_of(words_of(name), means_masks); }

}  // namespace tacit::sources::table

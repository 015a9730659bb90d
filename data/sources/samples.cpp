// WebDataset's samples: the members that share a key, such as 0001.jpg, 0001.seg.png and 0001.cls.
//
// For WebDataset a key ends at the first dot of a file's name, which makes one sample of 2024.05.01.jpg and
// 2024.05.02.jpg. Here it ends where the name of the label's file says, which is the same for keys without dots.
#include <array>
#include <climits>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "data/sources/archives.h"
#include "io/json.h"
#include "io/text.h"

namespace tacit::sources {
namespace {

struct LabelFile {
  std::string_view key;
  const Member* member;
  std::string label;

  auto place() const { return std::pair(key, member); }
};

bool has_field(std::string_view name) { return without_extension(name) != name; }
std::string_view last_field(std::string_view name) { return name.substr(without_extension(name).size() + 1); }

// The longest start of the name that an image's has too. Empty if there is none. A number belongs to the key.
std::string_view key_of_label(std::string_view name, const std::unordered_set<std::string_view>& starts) {
  while (has_field(name) && !is_digits(last_field(name))) {
    name = without_extension(name);
    if (starts.contains(name)) return name;
  }
  return {};
}

std::string label_in_json(const std::string& text, const std::string& name) try {
  constexpr std::array keys{"label", "cls", "class", "class_id", "class_name", "category"};
  const auto is_mentioned = [&](const char* key) { return text.find(key) != std::string::npos; };
  if (std::ranges::none_of(keys, is_mentioned)) return "";
  const nlohmann::json json = parse_json(text, name);
  for (const char* key : keys) {
    const auto value = json.find(key);
    if (value == json.end()) continue;
    if (value->is_string()) return value->get<std::string>();
    if (value->is_number_integer()) return *value == -1 ? "" : value->dump();
  }
  return "";
} catch (const nlohmann::json::exception&) {
  return "";
}

// Sorted by `place`. A sample's .cls is taken before its .json, and KEY.cls before KEY.coarse.cls.
std::vector<LabelFile> find_label_files(const std::vector<SampleImage>& images, const std::vector<Member>& members,
                                        const std::function<std::string(const Member&)>& text_of) {
  const auto is_json = [](const Member& member) {
    return has_field(member.name) && is_one_of(last_field(member.name), {"json"}) &&
           member.bytes <= int64_t{most_settings_bytes};
  };
  std::vector<const Member*> candidates;
  for (const Member& member : members) {
    if (member.is_link || member.name.size() > PATH_MAX) continue;
    if (is_class_file(member.name) || is_json(member)) candidates.push_back(&member);
  }
  if (candidates.empty()) return {};
  std::unordered_set<std::string_view> starts;
  for (const SampleImage& image : images) {
    for (std::string_view name = image.member->name; has_field(name);) starts.insert(name = without_extension(name));
  }

  std::vector<LabelFile> files;
  std::unordered_map<std::string_view, std::string_view> chosen;  // The name of each key's label file.
  std::ranges::stable_sort(candidates, {}, [&](const Member* member) {
    return std::pair(is_json(*member), std::ranges::count(file_name(member->name), '.'));
  });
  for (const Member* member : candidates) {
    const std::string_view key = key_of_label(member->name, starts);
    if (const auto known = chosen.find(key); key.empty() || (known != chosen.end() && known->second != member->name)) {
      continue;
    }
    const std::string text = text_of(*member);
    std::string label = is_json(*member) ? label_in_json(text, member->name) : std::string(trim(text));
    if (label.empty()) continue;
    chosen.emplace(key, member->name);
    files.push_back({key, member, std::move(label)});
  }
  std::ranges::sort(files, {}, &LabelFile::place);
  return files;
}

// Of the image's longest key. Where a key comes again, as in shards that were joined, the nearest file is the one.
const LabelFile* label_file_of(const Member* image, const std::vector<LabelFile>& files, bool labels_lead) {
  for (std::string_view key = image->name; has_field(key);) {
    key = without_extension(key);
    const auto next = std::ranges::lower_bound(files, std::pair(key, image), {}, &LabelFile::place);
    const LabelFile* after = next != files.end() && next->key == key ? &*next : nullptr;
    const LabelFile* before = next != files.begin() && next[-1].key == key ? &next[-1] : nullptr;
    if (before != nullptr && after != nullptr) {
      return image - before->member < after->member - image + (labels_lead ? 1 : 0) ? before : after;
    }
    if (before != nullptr || after != nullptr) return before != nullptr ? before : after;
  }
  return nullptr;
}

// Keeps KEY.jpg rather than KEY.png, that rather than KEY.input.png, and anything rather than KEY.seg.png.
void keep_one(const std::vector<SampleImage*>& sample, size_t key_bytes) {
  const auto rank = [&](const SampleImage* image) {
    const Words fields = words_of(std::string_view(image->member->name).substr(key_bytes));
    return std::tuple(std::ranges::any_of(fields, means_masks),
                      fields.size() > 1 && std::ranges::none_of(fields, means_images),
                      fields.empty() || !is_one_of(fields.back(), {"jpg", "jpeg"}), fields.size());
  };
  const SampleImage* best = std::ranges::min(sample, {}, rank);
  for (SampleImage* image : sample) image->is_spare = image != best;
}

// Without a label, neighbours that share a key are a sample only if the next or the last key has the same fields, and
// those are not numbers. So cat.1.jpg and cat.2.jpg stay apart.
void group_unlabelled(std::vector<SampleImage>& images) {
  struct Run {
    std::string_view key;
    NameSet fields;
    std::vector<SampleImage*> images;
  };
  Run last, run;
  const auto close_run = [&] {
    const auto is_word = [](std::string_view field) { return field.size() > 1 && !is_digits(field.substr(1, 1)); };
    if (run.fields.size() > 1 && run.fields == last.fields && std::ranges::all_of(run.fields, is_word)) {
      keep_one(last.images, last.key.size());
      keep_one(run.images, run.key.size());
    }
    last = std::exchange(run, {});
  };
  for (SampleImage& image : images) {
    if (!image.label.empty()) continue;
    const std::string_view name = image.member->name, key = name.substr(0, name.find('.', folder_part(name).size()));
    if (key != run.key) close_run();
    run.key = key;
    run.fields.insert(name.substr(key.size()));
    run.images.push_back(&image);
  }
  close_run();
}

}  // namespace

bool is_class_file(std::string_view name) {
  if (has_field(name) && is_one_of(last_field(name), {"txt"})) name = without_extension(name);
  return has_field(name) && is_one_of(last_field(name), {"cls", "class", "label"});
}

void group_samples(std::vector<SampleImage>& images, const std::vector<Member>& members, bool is_tar,
                   const std::function<std::string(const Member&)>& text_of) {
  if (const std::vector<LabelFile> files = find_label_files(images, members, text_of); !files.empty()) {
    const bool labels_lead = std::ranges::min_element(files, {}, &LabelFile::member)->member < images.front().member;
    std::vector<std::vector<SampleImage*>> samples(files.size());
    for (SampleImage& image : images) {
      const LabelFile* file = label_file_of(image.member, files, labels_lead);
      if (file == nullptr) continue;
      image.label = file->label;
      samples[file - files.data()].push_back(&image);
    }
    for (size_t i = 0; i < files.size(); ++i) {
      if (samples[i].size() > 1) keep_one(samples[i], files[i].key.size());
    }
  }
  if (is_tar) group_unlabelled(images);
}

}  // namespace tacit::sources

#include "commands/report/audit_page.h"

#include <fmt/core.h>

#include <map>

#include "commands/report/html.h"
#include "commands/report/pictures.h"

namespace tacit {
namespace {

// So that a page stays within a few megabytes.
constexpr size_t most_groups_shown = 60, most_of_a_group = 8, fewest_suspects_shown = 24, most_suspects_shown = 96;

template <class T>
std::span<const T> at_most(const std::vector<T>& all, size_t count) {
  return std::span(all).first(std::min(count, all.size()));
}

class AuditPage {
 public:
  AuditPage(const AuditFindings& found, const std::string& table, const PixelFormat& pixels)
      : found_(found), audit_(found.audit), table_(table), pictures_(audit_.images, pixels) {}

  std::string duplicates() const {
    std::string cards;
    for (const std::vector<int64_t>& group : at_most(audit_.duplicates.groups, most_groups_shown)) {
      std::string figures;
      for (const int64_t row : at_most(group, most_of_a_group)) {
        figures += found_.spare[row] ? figure(row, "copy" + size_of(row)) : figure(row, "keep" + size_of(row), "good");
      }
      cards += card(shelf(figures) + the_rest(group.size(), most_of_a_group, "image"));
    }
    return groups("Near-duplicates",
                  "Each group is one picture. The largest copy is marked to keep, and so is one of each other label.",
                  cards, the_rest(audit_.duplicates.groups.size(), most_groups_shown, "group"));
  }

  std::string leaks() const {
    std::string cards;
    for (const auto& [train, val] : at_most(found_.leaks, most_groups_shown)) {
      cards += card(shelf(figure(train, "trained on") + figure(val, "held out", "bad")));
    }
    return groups("Leaks", "These held-out images are also among the training images, so they flatter any score.",
                  cards, the_rest(found_.leaks.size(), most_groups_shown, "leak"));
  }

  std::string labels() const {
    std::vector<int64_t> doubted = audit_.doubtful;
    std::erase_if(doubted, [&](int64_t row) { return audit_.doubts[row].score <= 0; });
    return suspects(
        "Doubtful labels",
        "The worst come first. Those in red are flagged: each is either mislabelled or hard to recognise.", doubted,
        [&](int64_t row) { return audit_.doubts[row].flagged(); },
        [&](int64_t row) {
          return fmt::format("looks like {} ({:.1f})", audit_.class_name(audit_.doubts[row].suggested),
                             audit_.doubts[row].score);
        });
  }

  std::string outliers() const {
    return suspects(
        "Outliers", "The images least like any others come first. Those in red are flagged, as they stand far apart.",
        audit_.odd, [&](int64_t row) { return audit_.oddness[row].flagged; },
        [&](int64_t row) {
          return audit_.looks.is_blank(row) ? "blank" : fmt::format("{:.2f}", audit_.oddness[row].score);
        });
  }

  std::string clusters() const {
    std::string cards;
    for (size_t number = 1; const std::vector<int64_t>& members : audit_.clusters) {
      std::string figures;
      const size_t shown = std::min(most_of_a_group, members.size());
      for (size_t i = 0; i < shown; ++i) figures += figure(members[i * members.size() / shown], "");
      cards += card(fmt::format("<h3>Cluster {} <span>{}{}</span></h3>{}", number++,
                                html::counted(std::ssize(members), "image"), html::escaped(commonest_class(members)),
                                shelf(figures)));
    }
    return groups("Clusters", "The kinds of images in the set, each from its most typical image to its fringe.", cards,
                  "");
  }

 private:
  static std::string card(const std::string& body) { return fmt::format("<div class=card>{}</div>\n", body); }

  static std::string groups(std::string_view title, std::string_view lead, const std::string& cards,
                            const std::string& foot) {
    return cards.empty() ? "" : html::section(title, lead, fmt::format("<div class=groups>{}</div>{}", cards, foot));
  }

  std::string suspects(std::string_view title, std::string_view lead, const std::vector<int64_t>& rows,
                       const std::function<bool(int64_t)>& is_flagged,
                       const std::function<std::string(int64_t)>& headline) const {
    const size_t flagged = std::ranges::count_if(rows, is_flagged);
    std::string figures;
    for (const int64_t row : at_most(rows, std::clamp(flagged, fewest_suspects_shown, most_suspects_shown))) {
      figures += figure(row, headline(row), is_flagged(row) ? "bad" : "");
    }
    if (figures.empty()) return "";
    return html::section(title, lead, card(shelf(figures) + the_rest(flagged, most_suspects_shown, "flagged one")));
  }

  std::string figure(int64_t row, const std::string& headline, std::string_view tone = {}) const {
    const std::string label = audit_.class_name(audit_.labels[row]);
    return pictures_.figure(audit_.indices[row], headline, label.empty() ? "" : "labelled " + label, tone);
  }

  std::string size_of(int64_t row) const {
    if (audit_.looks[row] == nullptr) return "";
    return fmt::format(" · {}×{}", audit_.looks[row]->size.width, audit_.looks[row]->size.height);
  }

  std::string the_rest(size_t all, size_t shown, std::string_view noun) const {
    if (all <= shown) return "";
    return html::footnote(fmt::format("{} lists {}.", table_,
                                      html::counted(static_cast<int64_t>(all - shown), "more " + std::string(noun))));
  }

  std::string commonest_class(const std::vector<int64_t>& rows) const {
    std::map<int, size_t> counts;
    for (const int64_t row : rows) ++counts[audit_.labels[row]];
    const auto [label, count] = *std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
    return label < 0 ? "" : fmt::format(", {}% {}", 100 * count / rows.size(), audit_.class_name(label));
  }

  const AuditFindings& found_;
  const Audit& audit_;
  const std::string& table_;
  Pictures pictures_;
};

}  // namespace

std::string audit_page(const AuditFindings& found, const std::string& data, const std::string& table,
                       const PixelFormat& pixels) {
  std::string body = "<div class=tiles>";
  for (const auto& [name, count, detail] : found.summary()) body += html::tile(name, html::grouped(count), detail);
  body += "</div>\n";
  for (const std::string& limit : found.limits) body += html::footnote(limit);
  const AuditPage page(found, table, pixels);
  body += page.leaks() + page.duplicates() + page.labels() + page.outliers() + page.clusters();
  return html::page("audit", data,
                    fmt::format("tacit audit · {} has a row for each image · no image was changed", table), body);
}

}  // namespace tacit

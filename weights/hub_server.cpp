#include "weights/hub_server.h"

#include <fmt/core.h>

#include <charconv>
#include <thread>

#include "io/stored_array.h"
#include "run/work_meter.h"

namespace tacit {
namespace {

constexpr int64_t megabyte = 1'000'000;

HubUnavailable hub_unreachable(const std::string& origin, const HttpError& error) {
  if (error.kind == HttpError::Kind::no_library) {
    return {fmt::format("downloading needs libcurl, and {}", error.what()),
            "Install libcurl4, or name a folder that holds the model."};
  }
  return {fmt::format("{} cannot be reached: {}", origin, error.what()),
          error.kind == HttpError::Kind::certificate
              ? "Set SSL_CERT_FILE to a file with the certificate of your network's authority."
              : "Check the network, HTTPS_PROXY and HF_ENDPOINT, or copy the model's folder here and name that."};
}

std::optional<int64_t> byte_count_in(const std::string& text) {
  int64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  return error == std::errc() && *end == '\0' && count >= 0 ? std::optional(count) : std::nullopt;
}

std::string bare_etag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

bool is_busy(const HttpResponse& response) { return response.status == 429 || response.status / 100 == 5; }

// Writes one file's bytes, over as many responses as that takes.
class HubReceiver {
 public:
  HubReceiver(const HubFile& file, OutputFile& out, Observer& observer)
      : file_(file),
        out_(out),
        what_(fmt::format("downloading {} (MB)", file.name)),
        meter_(observer, what_, std::max<int64_t>(1, file.size.value_or(0) / megabyte)) {}

  int64_t received() const { return received_; }
  void expect_response() { at_start_ = true; }
  void wait() { meter_.advance(0); }

  void take(const HttpResponse& response, std::string_view bytes) {
    constexpr int partial_content = 206;
    if (std::exchange(at_start_, false) && response.status != partial_content) {  // The server starts over.
      out_.truncate();
      out_.rewind();
      received_ = 0;
    }
    received_ += std::ssize(bytes);
    if (received_ > file_.size.value_or(received_)) {
      throw InputError(fmt::format("{} is longer than the {} bytes that the server gave. Check HF_ENDPOINT.",
                                   file_.name, *file_.size));
    }
    out_.write(bytes);
    const int64_t reached = std::max(shown_, received_ / megabyte);
    if (reached > shown_) meter_.advance(reached - std::exchange(shown_, reached));
  }

 private:
  const HubFile& file_;
  OutputFile& out_;
  std::string what_;
  WorkMeter meter_;
  int64_t received_ = 0, shown_ = 0;  // In bytes, and in megabytes.
  bool at_start_ = true;
};

}  // namespace

HubServer::HubServer(const HubOptions& options, std::string repository, Observer& observer) try
    : options_(options),
      repository_(std::move(repository)),
      origin_(url_origin(options.endpoint)),
      token_(hub_token()),
      observer_(observer) {
  if (origin_.empty()) throw InputError("HF_ENDPOINT is not an address such as https://huggingface.co. Correct it.");
} catch (const HttpError& error) {
  throw hub_unreachable("the hub", error);
}

std::string HubServer::url_of(const std::string& revision, const std::string& file) const {
  std::string escaped;
  for (const char c : revision) escaped += c == '/' ? "%2F" : c == '+' ? "%2B" : std::string(1, c);
  return fmt::format("{}/{}/resolve/{}/{}", options_.endpoint, repository_, escaped, file);
}

// A HEAD stops at the redirect that describes the file, as the storage behind it has ETags of its own.
HttpResponse HubServer::follow(HttpRequest request) {
  constexpr int most_redirects = 20;
  constexpr size_t shortest_token = 8;
  request.headers.insert(request.headers.end(), {"User-Agent: tacit", "Accept-Encoding: identity"});
  bool at_endpoint = true;
  std::string commit;
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    HttpRequest sent = request;
    if (at_endpoint && !token_.empty()) sent.headers.push_back("Authorization: Bearer " + token_);
    HttpResponse response = client_.send(sent);
    for (auto& [name, value] : response.headers) {  // Some become messages, and the names of files.
      if (token_.size() >= shortest_token && value.find(token_) != value.npos) value = "(text with the token)";
    }
    if (commit.empty()) commit = response.header("x-repo-commit");
    response.headers["x-repo-commit"] = commit;
    if (response.redirect.empty()) return response;

    at_endpoint = at_endpoint && url_origin(response.redirect) == origin_;
    const bool described =
        response.headers.contains("x-linked-etag") || (!at_endpoint && response.headers.contains("etag"));
    if (!request.on_body && described && !commit.empty()) return response;
    request.url = response.redirect;
  }
  throw HttpError(HttpError::Kind::network, "it redirects without end");
}

void HubServer::refuse(const HttpResponse& response, const std::string& revision) const {
  const std::string code = response.header("x-error-code"), message = response.header("x-error-message");
  const std::string page = fmt::format("{}/{}", origin_, repository_);
  const char* token =
      token_.empty() ? "set HF_TOKEN to an access token" : "check that HF_TOKEN is a token that may read it";
  if (code == "RevisionNotFound") {
    throw InputError(fmt::format("the model has no revision {}. Name a branch, tag or commit of {}.", revision, page));
  }
  if (code == "GatedRepo") {
    throw HubUnavailable("the model is gated", fmt::format("Ask for access at {}, and {}.", page, token));
  }
  if (message.starts_with("Invalid credentials") && !token_.empty()) {
    throw HubUnavailable(origin_ + " does not accept the token", "Renew HF_TOKEN or the token file, or remove it.");
  }
  // The hub does not tell strangers which private models exist.
  if (code == "RepoNotFound" || response.status == 401) {
    throw HubUnavailable(origin_ + " has no such model", fmt::format("Check the name. If it is private, {}.", token));
  }
  throw HubUnavailable(fmt::format("{} answers with status {}{}", origin_, response.status,
                                   message.empty() ? "" : fmt::format(" ({})", printable(message))),
                       is_busy(response) ? "Try again later."
                                         : fmt::format("Check the name. If the model is private or gated, {}.", token),
                       is_busy(response));
}

HubFile HubServer::look_up(const std::string& revision, const std::string& file) try {
  WorkMeter meter(observer_, "asking the hub", 1);  // It shows nothing, and lets the observer give up.
  const HttpResponse response =
      follow({.url = url_of(revision, file), .timeout_seconds = options_.lookup_seconds, .on_wait = [&] {
                meter.advance(0);
              }});
  const std::string code = response.header("x-error-code"), commit = response.header("x-repo-commit");
  if (response.status == 404 && (code.empty() || code == "EntryNotFound")) {
    return {file, !code.empty() && is_commit(commit) ? commit : ""};
  }
  if (!response.ok() && response.redirect.empty()) refuse(response, revision);

  const auto linked = [&](const char* name, const std::string& otherwise) {
    return response.headers.contains(name) ? response.header(name) : otherwise;
  };
  HubFile found{file, commit, bare_etag(linked("x-linked-etag", response.header("etag"))),
                byte_count_in(linked("x-linked-size", response.ok() ? response.header("content-length") : ""))};
  const bool commit_fits = is_commit(commit) && (!is_commit(revision) || commit == revision);
  if (commit_fits && is_plain_name(found.etag)) return found;
  throw HubUnavailable(fmt::format("{} does not answer as the hub does: it gives {} the {} \"{}\"", origin_, file,
                                   commit_fits ? "ETag" : "commit", printable(commit_fits ? found.etag : commit)),
                       "Check HF_ENDPOINT, and whether the network wants you to sign in.");
} catch (const HttpError& error) {
  throw hub_unreachable(origin_, error);
}

void HubServer::download(const HubFile& file, OutputFile& out, bool announced) {
  constexpr int most_fruitless_tries = 4;
  const std::string size = file.size ? size_text(static_cast<double>(*file.size)) : "unknown size";
  if (announced) {
    observer_.note(fmt::format("downloading {} of {} ({}) from {}", file.name, repository_, size, origin_));
    if (!file.has_checksum()) observer_.warn(origin_ + " gives no checksum, so only the size can be checked.");
  }
  HubReceiver receiver(file, out, observer_);
  HttpRequest request{.url = url_of(file.commit, file.name),
                      .timeout_seconds = options_.download_seconds,
                      .on_body = std::bind_front(&HubReceiver::take, &receiver),
                      .on_wait = [&] { receiver.wait(); }};
  std::string cause;
  int64_t furthest = 0;
  for (int fruitless = 0; fruitless < most_fruitless_tries; ++fruitless) {
    if (fruitless > 0) std::this_thread::sleep_for(std::chrono::milliseconds(100 << fruitless));
    if (receiver.received() > 0) request.headers = {fmt::format("Range: bytes={}-", receiver.received())};
    receiver.expect_response();
    try {
      const HttpResponse response = follow(request);
      if (response.ok() && receiver.received() == file.size.value_or(receiver.received())) return;
      if (!response.ok() && !is_busy(response)) refuse(response, file.commit);
      cause = response.ok() ? "the connection closed early" : fmt::format("the server's status is {}", response.status);
    } catch (const HttpError& error) {
      if (receiver.received() == file.size) return;
      if (error.kind != HttpError::Kind::network) throw hub_unreachable(origin_ + "'s storage", error);
      cause = error.what();
    }
    if (receiver.received() > furthest) fruitless = -1;  // The count starts again.
    furthest = std::max(furthest, receiver.received());
  }
  throw InputError(
      fmt::format("the download of {} was cut at {} of {}: {}. Check the network and run the command again. On a slow "
                  "one, raise HF_HUB_DOWNLOAD_TIMEOUT.",
                  file.name, size_text(static_cast<double>(furthest)), size, cause));
}

}  // namespace tacit

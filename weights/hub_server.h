// Asking the hub about one repository's files, and downloading them. The token goes to the endpoint's origin alone.
#pragma once

#include "engine/error.h"
#include "io/http.h"
#include "weights/hub_cache.h"

namespace tacit {

// The hub did not say what the repository holds, so a copy in the cache may stand in.
class HubUnavailable : public InputError {
 public:
  // A clause, and a sentence.
  HubUnavailable(const std::string& why, const std::string& remedy, bool for_now = false)
      : InputError(why + ". " + remedy), cause_size_(why.size()), for_now_(for_now) {}

  std::string cause() const { return {what(), cause_size_}; }
  // Whether asking again in a moment may do.
  bool for_now() const { return for_now_; }

 private:
  size_t cause_size_;
  bool for_now_;
};

// All its functions throw HubUnavailable, or another InputError.
class HubServer {
 public:
  HubServer(const HubOptions& options, std::string repository, Observer& observer);

  // As in "https://huggingface.co".
  const std::string& origin() const { return origin_; }

  // Its ETag is empty if the file is absent. So is its commit, unless the server says which commit lacks the file.
  HubFile look_up(const std::string& revision, const std::string& file);
  // It goes on from where a connection was cut, a few times. A file that is `announced` has a line and a progress bar.
  void download(const HubFile& file, OutputFile& out, bool announced);

 private:
  std::string url_of(const std::string& revision, const std::string& file) const;
  HttpResponse follow(HttpRequest request);
  [[noreturn]] void refuse(const HttpResponse& response, const std::string& revision) const;

  HubOptions options_;
  std::string repository_, origin_, token_;
  Observer& observer_;
  HttpClient client_;
};

}  // namespace tacit

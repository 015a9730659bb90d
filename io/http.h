// HTTP and HTTPS, through the machine's libcurl. That is loaded on first use, as it brings some thirty libraries.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace tacit {

// No whole answer came. The message is a clause such as "the connection was refused", and holds no address.
class HttpError : public std::runtime_error {
 public:
  enum class Kind : uint8_t { network, certificate, no_library };
  HttpError(Kind of, const std::string& cause) : std::runtime_error(cause), kind(of) {}
  Kind kind;
};

struct HttpResponse {
  int status = 0;
  std::map<std::string, std::string> headers;  // By their names in lower case.
  std::string redirect;                        // The absolute address that a redirect gives.

  bool ok() const { return status / 100 == 2; }
  // Empty if there is none.
  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

// What its functions throw ends the request, and is passed on.
struct HttpRequest {
  std::string url;
  std::vector<std::string> headers;  // As in "Range: bytes=10-".
  int timeout_seconds = 10;          // For connecting, and for any silence after that.
  // Takes the body of an `ok` response, piece by piece. Without it the request is a HEAD.
  std::function<void(const HttpResponse&, std::string_view)> on_body;
  std::function<void()> on_wait;  // Called about once a second, or more often.
};

// Keeps its connections between requests. It takes proxies and certificates from the environment's usual variables.
class HttpClient {
 public:
  HttpClient();

  // Follows no redirect, so that the caller decides which headers go where. Throws HttpError.
  HttpResponse send(const HttpRequest& request);

 private:
  std::unique_ptr<void, void (*)(void*)> handle_;
};

// The scheme, host and port, as in "https://example.org:8443". Empty unless it is an HTTP or HTTPS address.
// Throws HttpError without libcurl.
std::string url_origin(const std::string& url);

}  // namespace tacit

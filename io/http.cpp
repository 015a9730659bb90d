#include "io/http.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <exception>

#include "io/environment.h"
#include "io/text.h"

namespace tacit {
namespace {

void* open_libcurl() {
  for (const char* name : {"libcurl.so.4", "libcurl-gnutls.so.4"}) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
  }
  throw HttpError(HttpError::Kind::no_library, "libcurl.so.4 cannot be loaded");
}

// The functions that are used, without "curl_". The library stays loaded for good.
struct Libcurl {
  void* find(const char* name) const {
    if (void* function = dlsym(library, name)) return function;
    throw HttpError(HttpError::Kind::no_library, "libcurl is older than 7.62");
  }

  void* library = open_libcurl();
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name.
#define TACIT_CURL(name) decltype(&curl_##name) name = reinterpret_cast<decltype(&curl_##name)>(find("curl_" #name))
  TACIT_CURL(global_init);
  TACIT_CURL(easy_init);
  TACIT_CURL(easy_cleanup);
  TACIT_CURL(easy_reset);
  TACIT_CURL(easy_setopt);
  TACIT_CURL(easy_getinfo);
  TACIT_CURL(easy_perform);
  TACIT_CURL(easy_strerror);
  TACIT_CURL(slist_append);
  TACIT_CURL(slist_free_all);
  TACIT_CURL(url);
  TACIT_CURL(url_cleanup);
  TACIT_CURL(url_set);
  TACIT_CURL(url_get);
  TACIT_CURL(free);
#undef TACIT_CURL
  CURLcode started = global_init(CURL_GLOBAL_DEFAULT);
};

const Libcurl& libcurl() {
  static const Libcurl loaded;
  return loaded;
}

// An address, read by the parser that will also decide where to connect.
class Url {
 public:
  explicit Url(const std::string& text) { then(text); }

  // Moves on to an address that may be relative to this one.
  Url& then(const std::string& text) {
    valid_ = valid_ && libcurl().url_set(handle_.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
    return *this;
  }

  // Empty if the address lacks it or is not valid, and for the scheme's usual port.
  std::string part(CURLUPart which) const {
    char* text = nullptr;
    if (!valid_ || libcurl().url_get(handle_.get(), which, &text, CURLU_NO_DEFAULT_PORT) != CURLUE_OK) return "";
    return std::unique_ptr<char, void (*)(void*)>(text, libcurl().free).get();
  }

 private:
  std::unique_ptr<CURLU, void (*)(CURLU*)> handle_{libcurl().url(), libcurl().url_cleanup};
  bool valid_ = handle_ != nullptr;
};

// One request under way. No exception may pass through libcurl, so its callbacks keep theirs here.
struct Transfer {
  const HttpRequest& request;
  CURL* handle;
  HttpResponse response;
  std::exception_ptr thrown;
  bool body_unwanted = false;

  bool attempt(const auto& work) noexcept {
    try {
      work();
    } catch (...) {
      thrown = std::current_exception();
    }
    return !thrown;
  }

  void take_header(std::string_view line) {
    constexpr size_t most_headers = 256;
    if (line.starts_with("HTTP/")) response.headers.clear();  // An interim response has gone before.
    long status = 0;
    libcurl().easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
    response.status = static_cast<int>(status);
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos || response.headers.size() >= most_headers) return;
    response.headers[sources::lowercase(line.substr(0, colon))] = sources::trim(line.substr(colon + 1));
  }

  static size_t on_header(char* bytes, size_t /*one*/, size_t count, Transfer* self) {
    return self->attempt([&] { self->take_header({bytes, count}); }) ? count : 0;
  }
  static size_t on_body(char* bytes, size_t /*one*/, size_t count, Transfer* self) {
    self->body_unwanted = !self->response.ok() || !self->request.on_body;
    if (self->body_unwanted) return 0;
    return self->attempt([&] { self->request.on_body(self->response, {bytes, count}); }) ? count : 0;
  }
  static int on_wait(Transfer* self, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/,
                     curl_off_t /*sent*/) {
    return !self->request.on_wait || self->attempt(self->request.on_wait) ? 0 : 1;
  }
};

// libcurl's own detailed text is not used, as it may quote a proxy's password.
HttpError http_error_of(CURLcode code, int timeout_seconds) {
  using enum HttpError::Kind;
  switch (code) {
    case CURLE_COULDNT_RESOLVE_HOST: return {network, "its name is not found"};
    case CURLE_COULDNT_RESOLVE_PROXY: return {network, "the proxy's name is not found"};
    case CURLE_COULDNT_CONNECT: return {network, "no connection can be made"};
    case CURLE_OPERATION_TIMEDOUT: return {network, fmt::format("it was silent for {} s", timeout_seconds)};
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING: return {network, "the connection closed early"};
    case CURLE_PEER_FAILED_VERIFICATION: return {certificate, "its certificate is not trusted"};
    case CURLE_SSL_CACERT_BADFILE: return {certificate, "the file of trusted certificates cannot be read"};
    default: return {network, fmt::format("libcurl reports \"{}\"", libcurl().easy_strerror(code))};
  }
}

// The variables that Python's clients read, and libcurl itself does not.
void set_options_from_environment(CURL* handle, const std::string& url) {
  const auto set = [&](CURLoption option, const std::string& value) {
    if (!value.empty()) libcurl().easy_setopt(handle, option, value.c_str());
  };
  set(CURLOPT_CAINFO, first_variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}));
  set(CURLOPT_CAPATH, first_variable({"SSL_CERT_DIR"}));
  if (url_origin(url).starts_with("http:")) set(CURLOPT_PROXY, first_variable({"http_proxy", "HTTP_PROXY"}));
}

}  // namespace

HttpClient::HttpClient() : handle_(libcurl().easy_init(), libcurl().easy_cleanup) {
  if (!handle_) throw HttpError(HttpError::Kind::no_library, "libcurl does not start");
}

HttpResponse HttpClient::send(const HttpRequest& request) {
  if (url_origin(request.url).empty()) throw HttpError(HttpError::Kind::network, "it leads to no HTTP address");
  const Libcurl& curl = libcurl();
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl.slist_free_all);
  for (const std::string& line : request.headers) headers.reset(curl.slist_append(headers.release(), line.c_str()));

  Transfer transfer{request, handle_.get()};
  const auto set = [&](CURLoption option, auto value) { curl.easy_setopt(handle_.get(), option, value); };
  curl.easy_reset(handle_.get());
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_NOBODY, request.on_body ? 0L : 1L);
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_BUFFERSIZE, 1L << 19);
  set(CURLOPT_CONNECTTIMEOUT, long{request.timeout_seconds});
  set(CURLOPT_LOW_SPEED_TIME, long{request.timeout_seconds});
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_HEADERFUNCTION, &Transfer::on_header);
  set(CURLOPT_WRITEFUNCTION, &Transfer::on_body);
  set(CURLOPT_XFERINFOFUNCTION, &Transfer::on_wait);
  for (const CURLoption data : {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_XFERINFODATA}) set(data, &transfer);
  set_options_from_environment(handle_.get(), request.url);

  const CURLcode code = curl.easy_perform(handle_.get());
  curl.easy_reset(handle_.get());  // Closing a connection later must not call back.
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  if (code != CURLE_OK && !transfer.body_unwanted) throw http_error_of(code, request.timeout_seconds);
  if (const std::string to = transfer.response.header("location"); transfer.response.status / 100 == 3 && !to.empty()) {
    transfer.response.redirect = Url(request.url).then(to).part(CURLUPART_URL);
  }
  return std::move(transfer.response);
}

std::string url_origin(const std::string& url) {
  const Url parsed(url);
  const std::string scheme = parsed.part(CURLUPART_SCHEME), port = parsed.part(CURLUPART_PORT);
  if (scheme != "http" && scheme != "https") return "";
  return fmt::format("{}://{}{}{}", scheme, sources::lowercase(parsed.part(CURLUPART_HOST)), port.empty() ? "" : ":",
                     port);
}

}  // namespace tacit

#include "dist/socket.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>

namespace tacit {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

// Small messages are not held back, so the last one leaves before its sender exits. Accepted sockets inherit this.
int open_socket() {
  const int descriptor = socket(AF_INET, SOCK_STREAM | socket_flags, 0), on = 1;
  if (descriptor >= 0) setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return descriptor;
}

}  // namespace

Socket::~Socket() {
  if (*this) close(descriptor_);
}

Socket Socket::listening(bool this_machine_only) {
  Socket socket(open_socket());
  const sockaddr_in address{.sin_family = AF_INET,
                            .sin_addr = {htonl(this_machine_only ? INADDR_LOOPBACK : INADDR_ANY)}};
  if (!socket || bind(socket.descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(socket.descriptor_, SOMAXCONN) != 0) {
    return {};
  }
  return socket;
}

Socket Socket::connected(const std::string& host, int port, double seconds) {
  const addrinfo hints{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first) != 0) return {};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> addresses(first, freeaddrinfo);
  for (const addrinfo* address = first; address != nullptr; address = address->ai_next) {
    Socket socket(open_socket());
    if (!socket || (connect(socket.descriptor_, address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS)) {
      continue;
    }
    int error = -1;
    socklen_t size = sizeof error;
    if (socket.wait_for(POLLOUT, seconds)) getsockopt(socket.descriptor_, SOL_SOCKET, SO_ERROR, &error, &size);
    if (error == 0) return socket;
  }
  return {};
}

Socket Socket::accept(double seconds) const {
  return Socket(readable_within(seconds) ? accept4(descriptor_, nullptr, nullptr, socket_flags) : -1);
}

int Socket::port() const {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  return getsockname(descriptor_, reinterpret_cast<sockaddr*>(&address), &size) == 0 ? ntohs(address.sin_port) : 0;
}

bool Socket::readable_within(double seconds) const { return wait_for(POLLIN, seconds); }

bool Socket::wait_for(int events, double seconds) const {
  pollfd wanted{.fd = descriptor_, .events = static_cast<int16_t>(events)};
  return poll(&wanted, 1, static_cast<int>(1000 * seconds)) > 0;
}

size_t Socket::send(std::span<const char> bytes) const {
  return std::max<ssize_t>(0, ::send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL));
}

bool Socket::receive(std::string& bytes) const {
  std::array<char, 4096> buffer{};
  ssize_t count = 0;
  while ((count = recv(descriptor_, buffer.data(), buffer.size(), 0)) > 0) bytes.append(buffer.data(), count);
  return count < 0 && (errno == EAGAIN || errno == EINTR);
}

std::vector<std::string> own_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> links(first, freeifaddrs);
  std::vector<std::string> addresses;
  for (const ifaddrs* link = first; link != nullptr; link = link->ifa_next) {
    if (link->ifa_addr == nullptr || link->ifa_addr->sa_family != AF_INET) continue;
    if ((link->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) continue;
    std::array<char, INET_ADDRSTRLEN> text{};
    addresses.emplace_back(
        inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(link->ifa_addr)->sin_addr, text.data(), text.size()));
  }
  return addresses;
}

}  // namespace tacit

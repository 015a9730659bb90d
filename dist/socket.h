// Just enough TCP for ranks to tell each other that they are alive. Nothing here blocks for longer than it is told to.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace tacit {

class Socket {
 public:
  Socket() = default;
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Socket();

  // Each gives a closed socket if it fails. The system chooses the port.
  static Socket listening(bool this_machine_only);
  static Socket connected(const std::string& host, int port, double seconds);
  Socket accept(double seconds) const;

  explicit operator bool() const { return descriptor_ >= 0; }
  int port() const;

  bool readable_within(double seconds) const;
  // Returns how many bytes the system took, which is fewer when the other end has long stopped reading.
  size_t send(std::span<const char> bytes) const;
  // Appends what has arrived. False once the other end has closed.
  bool receive(std::string& bytes) const;

 private:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  bool wait_for(int events, double seconds) const;

  int descriptor_ = -1;
};

// The IPv4 addresses of this machine's links that are up, but for the loopback.
std::vector<std::string> own_addresses();

}  // namespace tacit

#include "dist/watchdog.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>
#include <random>
#include <sstream>
#include <thread>

#include "dist/socket.h"
#include "dist/together.h"

namespace tacit {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// When a rank dies, mpirun leaves the others about a second in which to say so.
constexpr double tick_seconds = 0.05, connect_seconds = 10;
constexpr double seconds_per_address = 3;  // Some of a machine's addresses lead nowhere from another.

struct Message {
  enum class Kind : uint8_t { beat, goodbye, alarm };
  Kind kind = Kind::beat;
  int64_t step = -1, collectives = 0;
  double stalled = 0;  // Seconds without the progress that was expected.
};

// Rank 0 has one for each other rank, and they have one for rank 0.
struct Link {
  int rank;
  Socket socket;
  std::string received, unsent;
  Message last;
  double silent = 0;  // Seconds.

  template <class T>
  void send(const T& value) {
    unsent.append(reinterpret_cast<const char*>(&value), sizeof value);
    unsent.erase(0, socket.send(unsent));
  }

  template <class T>
  bool take(T& value) {
    if (received.size() < sizeof value) return false;
    std::memcpy(&value, received.data(), sizeof value);
    received.erase(0, sizeof value);
    return true;
  }
};

struct Invitation {
  int port = 0;
  uint64_t token = 0;  // Tells this job's ranks from whatever else may call at the port.
};

// Its name, which the others may not know or may take for themselves, and then its addresses. A word for each.
std::string ways_to_this_machine() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  std::string ways = name.data();
  for (const std::string& address : own_addresses()) ways += " " + address;
  return ways;
}

Socket connect_by_any(const std::string& ways, int port) {
  std::istringstream words(ways);
  for (std::string way; words >> way;) {
    if (Socket socket = Socket::connected(way, port, seconds_per_address)) return socket;
  }
  return {};
}

// Each guest has sent the token plus its rank before this is called.
std::vector<Link> admit(const Socket& door, uint64_t token, int guests) {
  std::vector<Link> links;
  while (std::ssize(links) < guests) {
    Link link{.socket = door.accept(connect_seconds)};
    if (!link.socket) break;
    uint64_t ticket = 0;
    if (!link.socket.readable_within(connect_seconds) || !link.socket.receive(link.received) || !link.take(ticket) ||
        ticket - token > static_cast<uint64_t>(guests)) {
      continue;
    }
    link.rank = static_cast<int>(ticket - token);
    links.push_back(std::move(link));
  }
  return links;
}

// Gives no links, and sets `fault`, on all ranks if any cannot reach rank 0.
std::vector<Link> connect_ranks(Communicator& world, std::string& fault) {
  const Ranks ranks = world.ranks();
  Invitation invitation;
  std::string ways = "127.0.0.1";
  Socket door;
  if (ranks.rank == 0) {
    const bool one_machine = world.local_ranks().count == ranks.count;
    door = Socket::listening(one_machine);
    std::random_device random;
    invitation = {door.port(), uint64_t{random()} << 32 | random()};
    if (!one_machine) ways = ways_to_this_machine();
  }
  world.broadcast(std::as_writable_bytes(std::span(&invitation, 1)), 0);
  broadcast(world, ways);

  std::vector<Link> links;
  if (ranks.rank != 0 && invitation.port != 0) {
    Link link{.rank = 0, .socket = connect_by_any(ways, invitation.port)};
    if (link.socket) {
      link.send(invitation.token + ranks.rank);
      links.push_back(std::move(link));
    }
  }
  const auto everywhere = [&](bool here) { return std::ranges::min(gather(world, std::vector<uint8_t>{here})) != 0; };
  if (everywhere(ranks.rank == 0 || !links.empty())) {
    if (ranks.rank == 0) links = admit(door, invitation.token, ranks.count - 1);
    if (everywhere(ranks.rank != 0 || std::ssize(links) == ranks.count - 1)) return links;
  }
  fault = fmt::format(
      "A rank that hangs will not be noticed: not all ranks can open a TCP connection to rank 0 at any of {}.", ways);
  return {};
}

std::string alarm_text(const std::string& who, int64_t steps_finished, const std::string& what) {
  if (steps_finished < 0) return fmt::format("{} {}, so all ranks stop.", who, what);
  return fmt::format("{} {} at step {}, so all ranks stop. The same command resumes from the last checkpoint.", who,
                     what, steps_finished + 1);
}

}  // namespace

class Watchdog::Watch {
 public:
  Watch(const Watchdog& owner, std::vector<Link> links, double timeout, Alarm alarm)
      : owner_(owner),
        rank_(owner.ranks().rank),
        links_(std::move(links)),
        timeout_(timeout),
        alarm_(std::move(alarm)) {}

 private:
  void run(const std::stop_token& stop) {
    for (auto before = Clock::now(); !stop.stop_requested() && !links_.empty();) {
      std::this_thread::sleep_for(Seconds(tick_seconds));
      // Time in which this thread did not run either, as when the whole job is suspended, is nobody's fault.
      const auto now = Clock::now();
      const double elapsed = std::min(Seconds(now - std::exchange(before, now)).count(), timeout_ / 4);
      look_at_self(elapsed);
      if (const std::optional<std::string> reason = find_trouble(elapsed)) return raise(*reason);
      send_to_all(Message::Kind::beat);
    }
    send_to_all(Message::Kind::goodbye);
  }

  void look_at_self(double elapsed) {
    const int64_t collectives = owner_.collectives_;
    const bool stalled = owner_.expects_progress_ && collectives == own_.collectives;
    own_ = {.step = owner_.step_, .collectives = collectives, .stalled = stalled ? own_.stalled + elapsed : 0};
  }

  // An empty reason is for trouble that another rank reports.
  std::optional<std::string> find_trouble(double elapsed) {
    for (Link& link : links_) {
      const bool open = link.socket.receive(link.received);
      link.silent += elapsed;
      while (link.take(link.last)) link.silent = 0;
      if (link.last.kind == Message::Kind::alarm) return "";
      if (link.last.kind == Message::Kind::goodbye || (open && link.silent < timeout_)) continue;
      if (rank_ > 1) return "";  // Rank 0 is lost, and rank 1 says so.
      return alarm_text(fmt::format("rank {}", link.rank), std::max(link.last.step, own_.step),
                        open ? overdue("has not answered") : "died");
    }
    std::erase_if(links_, [](const Link& link) { return link.last.kind == Message::Kind::goodbye; });
    return rank_ == 0 ? find_stall() : std::nullopt;
  }

  std::optional<std::string> find_stall() const {
    Message behind = own_;
    int laggard = 0;
    double stalled = own_.stalled;
    bool level = true;
    for (const Link& link : links_) {
      stalled = std::max(stalled, link.last.stalled);
      level = level && link.last.collectives == own_.collectives;
      if (link.last.collectives >= behind.collectives) continue;
      behind = link.last;
      laggard = link.rank;
    }
    if (stalled < timeout_ + 6 * tick_seconds) return std::nullopt;  // Silence, the surer sign, goes first.
    if (!level) return alarm_text(fmt::format("rank {}", laggard), behind.step, overdue("has been stuck"));
    return alarm_text("every rank", behind.step, overdue("has been stuck")) +
           " If they have GPUs on PCIe and this recurs, try NCCL_P2P_DISABLE=1.";
  }

  std::string overdue(const std::string& what) const {
    return fmt::format("{} for {:g} s (--rank-timeout)", what, timeout_);
  }

  // The launcher kills all ranks when one exits, so the one with the reason gets a head start.
  void raise(const std::string& reason) {
    send_to_all(Message::Kind::alarm);
    if (reason.empty()) std::this_thread::sleep_for(std::chrono::seconds(2));
    alarm_(reason);
  }

  void send_to_all(Message::Kind kind) {
    own_.kind = kind;
    for (Link& link : links_) link.send(own_);
  }

  const Watchdog& owner_;
  int rank_;
  std::vector<Link> links_;
  double timeout_;
  Alarm alarm_;
  Message own_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

Watchdog::Watchdog(Communicator& world, double timeout_seconds, Alarm alarm) : world_(world) {
  if (world.ranks().count == 1) return;
  std::vector<Link> links = connect_ranks(world, fault_);
  if (!links.empty()) watch_ = std::make_unique<Watch>(*this, std::move(links), timeout_seconds, std::move(alarm));
}

Watchdog::~Watchdog() = default;

}  // namespace tacit

#include "tests/support/thread_ranks.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <vector>

namespace tacit::testing {
namespace {

struct Message {
  std::vector<std::byte> bytes;
  std::vector<int64_t> piece_bytes;
};

// Every collective is built on one exchange, in which each rank sees all ranks' messages.
class Meeting {
 public:
  explicit Meeting(int count) : posted_(count) {}

  std::vector<Message> exchange(int rank, Message message) {
    std::unique_lock lock(mutex_);
    posted_[rank] = std::move(message);
    const size_t round = rounds_;
    if (++arrived_ == posted_.size()) {
      complete_ = posted_;
      arrived_ = 0;
      ++rounds_;
      changed_.notify_all();
    }
    changed_.wait(lock, [&] { return rounds_ != round || failure_; });
    if (rounds_ == round) throw std::runtime_error("another rank failed");
    return complete_;
  }

  void fail(const std::exception_ptr& failure) {
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = failure;
    changed_.notify_all();
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Message> posted_, complete_;
  size_t arrived_ = 0, rounds_ = 0;
  std::exception_ptr failure_;
};

class ThreadRank final : public Communicator {
 public:
  ThreadRank(Meeting& meeting, Ranks ranks) : meeting_(meeting), ranks_(ranks) {}

  Ranks ranks() const override { return ranks_; }
  Ranks local_ranks() const override { return ranks_; }

  // The data is read now and the result written at `wait`, so a step that touches it in between goes wrong.
  void start_sum(void* data, int64_t count, DType dtype) override {
    auto* bytes = static_cast<std::byte*>(data);
    sums_.push_back({data, dtype, exchange({bytes, count * size_of(dtype)})});
  }

  void wait() override {
    for (const Sum& sum : sums_) (sum.dtype == DType::f64 ? finish<double> : finish<float>)(sum);
    sums_.clear();
  }

  void broadcast(std::span<std::byte> data, int root) override {
    std::ranges::copy(exchange(data)[root].bytes, data.begin());
  }

  void all_gather(std::span<const std::byte> mine, std::byte* all) override {
    for (const Message& message : exchange(mine)) all = std::ranges::copy(message.bytes, all).out;
  }

  void all_to_all(const std::byte* send, std::span<const int64_t> send_bytes, std::byte* receive,
                  std::span<const int64_t> receive_bytes) override {
    const std::vector<Message> messages = meeting_.exchange(
        ranks_.rank,
        {{send, send + std::reduce(send_bytes.begin(), send_bytes.end())}, {send_bytes.begin(), send_bytes.end()}});
    for (int sender = 0; sender < ranks_.count; ++sender) {
      const auto& [bytes, pieces] = messages[sender];
      if (pieces[ranks_.rank] != receive_bytes[sender]) throw std::runtime_error("ranks disagree on a piece's size");
      receive = std::copy_n(bytes.begin() + std::reduce(pieces.begin(), pieces.begin() + ranks_.rank),
                            receive_bytes[sender], receive);
    }
  }

  void abort(int /*status*/) override { meeting_.fail(std::make_exception_ptr(std::runtime_error("aborted"))); }

 private:
  struct Sum {
    void* data;
    DType dtype;
    std::vector<Message> terms;
  };

  template <class T>
  static void finish(const Sum& sum) {
    for (size_t i = 0; i < sum.terms[0].bytes.size() / sizeof(T); ++i) {
      T total = 0;
      for (const Message& term : sum.terms) total += reinterpret_cast<const T*>(term.bytes.data())[i];
      static_cast<T*>(sum.data)[i] = total;
    }
  }

  std::vector<Message> exchange(std::span<const std::byte> bytes) {
    return meeting_.exchange(ranks_.rank, {{bytes.begin(), bytes.end()}});
  }

  Meeting& meeting_;
  Ranks ranks_;
  std::vector<Sum> sums_;
};

}  // namespace

void run_ranks(int count, const std::function<void(Communicator&)>& body) {
  Meeting meeting(count);
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int rank = 0; rank < count; ++rank) {
    threads.emplace_back([&, rank] {
      try {
        ThreadRank communicator(meeting, {rank, count});
        body(communicator);
      } catch (...) {
        meeting.fail(std::current_exception());
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  meeting.rethrow();
}

}  // namespace tacit::testing

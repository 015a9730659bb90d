#include "tools/cli/launch.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "dist/together.h"
#include "io/inert_text.h"

namespace tacit::cli {
namespace {

// On SIGINT or SIGTERM mpirun kills its ranks within a second, long before a slow step has been saved.
// It passes SIGUSR1 on, so it is sent that, and SIGTERM only for a second Ctrl-C.
int wait_relaying(pid_t mpirun, const sigset_t& signals) {
  int stop_signal = 0, status = 0;
  while (waitpid(mpirun, &status, WNOHANG) == 0) {
    const int signal = sigwaitinfo(&signals, nullptr);
    if (signal < 0 || signal == SIGCHLD) continue;
    kill(mpirun, signal == SIGINT && stop_signal == SIGINT ? SIGTERM : SIGUSR1);
    stop_signal = signal;
  }
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return code == 128 + SIGUSR1 && stop_signal != 0 ? 128 + stop_signal : code;
}

// mpirun says nothing when it cannot write its ranks' results, so they pass through this process.
void relay_results(int pipe) {
  std::array<char, 65536> buffer{};
  for (ssize_t count = 0; (count = read(pipe, buffer.data(), buffer.size())) > 0;) {
    const std::string_view piece(buffer.data(), count);
    const std::string shown = isatty(STDOUT_FILENO) != 0 ? inert(piece, true) : std::string(piece);
    std::fwrite(shown.data(), 1, shown.size(), stdout);
  }
  close(pipe);
}

}  // namespace

int run_local_ranks(int64_t wanted, Ranks ranks, const std::vector<std::string>& arguments) {
  if (ranks.count > 1) {
    throw Shared<InputError>(
        fmt::format("--ranks is {}, and the launcher started {}. Use one or the other.", wanted, ranks.count));
  }
  // Unbound, the ranks divide all the cores between them; mpirun would give each just one.
  std::vector<std::string> words{"mpirun",  "-n",  std::to_string(wanted), "--bind-to", "none", "--oversubscribe",
                                 "--stdin", "none"};
  // Open MPI 4 then adds no banner to an error. Version 5 ignores this, and refuses the flag --quiet.
  setenv("OMPI_MCA_orte_execute_quiet", "1", 0);
  if (geteuid() == 0) words.emplace_back("--allow-run-as-root");
  words.push_back(std::filesystem::read_symlink("/proc/self/exe"));
  words.insert(words.end(), arguments.begin() + 1, arguments.end());

  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  sigset_t signals, before;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGCHLD}) sigaddset(&signals, signal);
  std::signal(SIGCHLD, SIG_DFL);  // Were it ignored, the exit status would be lost.
  sigprocmask(SIG_BLOCK, &signals, &before);
  std::array<int, 2> results{};
  const pid_t child = pipe2(results.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child > 0) {
    close(results[1]);
    const std::jthread relay(relay_results, results[0]);
    return wait_relaying(child, signals);
  }
  if (child == 0) {
    dup2(results[1], STDOUT_FILENO);
    setpgid(0, 0);                     // Out of the terminal's reach,
    prctl(PR_SET_PDEATHSIG, SIGTERM);  // but never outliving this process.
    sigprocmask(SIG_SETMASK, &before, nullptr);
    execvp(argv[0], argv.data());
  }
  throw InputError(fmt::format("--ranks {} needs mpirun, which cannot be started: {}. Install Open MPI.", wanted,
                               std::strerror(errno)));
}

}  // namespace tacit::cli

#include "launch/child.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <system_error>

#include "core/error.h"

namespace pipeplan {
namespace {

void check(bool is_done, const char* what) {
  if (!is_done) throw std::system_error(errno, std::generic_category(), what);
}

// Between fork and exec, so it allocates nothing.
[[noreturn]] void become_executor(const char* program, const char* label, pid_t parent,
                                  std::array<int, 3> descriptors, bool shows_output) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) ::_exit(1);
  // Out of the way first, since one may already have another's number.
  for (int& number : descriptors) number = ::fcntl(number, F_DUPFD_CLOEXEC, 10);
  for (int i = 0; i < 3; ++i) ::dup2(descriptors[i], line_descriptor + i);
  // Gloo and NCCL print there, and standard output is for the answer alone.
  ::dup2(shows_output ? STDERR_FILENO : ::open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
  ::execl(program, program, label, nullptr);
  ::_exit(127);
}

}  // namespace

std::optional<std::string> find_executor() {
  std::error_code ignored;
  const std::string path =
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() / "pipeplan-executor";
  return ::access(path.c_str(), X_OK) == 0 ? std::optional(path) : std::nullopt;
}

std::string require_executor() {
  if (const std::optional<std::string> path = find_executor()) return *path;
  throw InputError("pipeplan-executor", "it was not built, since LibTorch was not found",
                   "run `make executor`, which installs torch 2.11; or, to use a torch that you "
                   "have, `make executor PYTHON=/path/to/python`");
}

Child::Child(const std::string& program, const Order& order, const Descriptor& listener) {
  std::array<int, 2> ends{};
  check(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0, "socketpair");
  line_ = Line(Descriptor(ends[0]));
  const Descriptor far_end(ends[1]);
  // A file, so that handing it over cannot block.
  const Descriptor file(::memfd_create("order", MFD_CLOEXEC));
  check(file.is_open() && file.write(encode(order)), "memfd_create");

  const std::string label =
      order.task == Task::liaise ? "liaison" : fmt::format("rank-{}", order.seat.rank);
  const bool shows_output = std::getenv("NCCL_DEBUG") != nullptr;
  const pid_t parent = ::getpid();
  process_ = ::fork();
  check(process_ >= 0, "fork");
  if (process_ == 0) {
    become_executor(
        program.c_str(), label.c_str(), parent,
        {far_end.number(), file.number(), order.meeting.serves ? listener.number() : -1},
        shows_output);
  }
}

Child::~Child() {
  kill();
  // A process that is stuck in a driver may never end, and must not keep the answer back.
  for (int waits = 0; waits < 2000 && !ending(); ++waits) ::usleep(5000);
}

void Child::kill() const {
  if (!ending_) ::kill(process_, SIGKILL);
}

std::optional<std::string> Child::ending() {
  int status = 0;
  if (ending_ || ::waitpid(process_, &status, WNOHANG) == 0) return ending_;
  if (WIFSIGNALED(status)) {
    const int signal = WTERMSIG(status);
    ending_ = fmt::format("was killed by signal {} ({}){}", signal, ::strsignal(signal),
                          signal == SIGKILL ? ", as happens when the host runs out of memory" : "");
  } else if (WEXITSTATUS(status) == 127) {
    ending_ = "could not start: if its torch has moved or changed, run `make executor` again";
  } else {
    ending_ = fmt::format("ended early, with status {}", WEXITSTATUS(status));
  }
  return ending_;
}

}  // namespace pipeplan

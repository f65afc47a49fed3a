// Sees crashes before the program does: a queue's bad access becomes a GPU fault, and a crash that is ours
// or the disk's is reported as such, so that nobody takes it for ROCm's.
#include <pthread.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>

#include "memory/access.h"
#include "preload/session.h"
#include "queue/scheduler.h"

namespace vgpu::preload {

extern "C" [[gnu::visibility("default")]] int vgpu_sigaction(int, const struct sigaction*,
                                                             struct sigaction*) __asm__("sigaction");

namespace {

constexpr std::array kCrashSignals{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
constexpr std::uint64_t kNearlyFull = 4 << 20;

// A child of vfork shares our memory but has handlers of its own, and resets them.
std::atomic<pid_t> watched_process = 0;
// What the program believes to be installed, by signal.
std::array<struct sigaction, NSIG> program_actions;

bool is_watched(int number) {
  return watched_process == getpid() &&
         std::find(kCrashSignals.begin(), kCrashSignals.end(), number) != kCrashSignals.end();
}

bool disk_is_full() {
  struct statvfs disk{};
  return statvfs(config()->folder.c_str(), &disk) == 0 && disk.f_bavail * disk.f_frsize < kNearlyFull;
}

void report_if_ours(const siginfo_t& signal) {
  // A signal from kill() can land on any thread.
  if (signal.si_code <= 0 && signal.si_code != SI_TKILL) return;
  const char* folder = config()->folder.c_str();
  if (signal.si_signo == SIGBUS && disk_is_full()) {
    report_fault(folder,
                 "the disk that holds its memory is full; free some space, or set TMPDIR to a larger disk");
  } else if (Scheduler::is_own_thread() || (InDriver::now() && signal.si_code > 0)) {
    // abort() on the program's thread is left out: malloc does that when the program has corrupted the heap.
    report_fault(folder, "the process crashed in the virtual GPU's own code");
  }
}

void on_crash(int number, siginfo_t* signal, void* context) {
  if (signal->si_code > 0) Access::recover(*signal);
  report_if_ours(*signal);
  struct sigaction& slot = program_actions.at(static_cast<std::size_t>(number));
  const struct sigaction action = slot;
  if ((static_cast<unsigned>(action.sa_flags) & SA_RESETHAND) != 0) slot = {};
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    VGPU_NEXT(sigaction)(number, &action, nullptr);
    // A faulting instruction raises the signal again by itself, at the place that a debugger should see.
    if (signal->si_code <= 0) raise(number);
  } else if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(number, signal, context);
  } else {
    action.sa_handler(number);
  }
}

}  // namespace

void watch_for_crashes() {
  if (watched_process != 0) return;
  struct sigaction ours{};
  ours.sa_sigaction = on_crash;
  ours.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
  for (const int number : kCrashSignals) {
    VGPU_NEXT(sigaction)(number, &ours, &program_actions.at(static_cast<std::size_t>(number)));
  }
  watched_process = getpid();
  pthread_atfork(nullptr, nullptr, [] { watched_process = getpid(); });
}

int vgpu_sigaction(int number, const struct sigaction* action, struct sigaction* previous) {
  if (!is_watched(number)) return VGPU_NEXT(sigaction)(number, action, previous);
  struct sigaction& slot = program_actions.at(static_cast<std::size_t>(number));
  const struct sigaction before = slot;
  if (action != nullptr) slot = *action;
  if (previous != nullptr) *previous = before;
  return 0;
}

}  // namespace vgpu::preload

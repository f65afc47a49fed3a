// A worker loads this to print its native stack when it crashes. Python's faulthandler passes the signal on.
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>

namespace {

constexpr int kFatalSignals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
constexpr int kMostFrames = 64;

// Not on the stack, since a signal's may be small.
const char* frames[kMostFrames];
int count;
char line[1024];

_Unwind_Reason_Code add_frame(_Unwind_Context* context, void* /*unused*/) {
  int was_interrupted = 0;
  const auto* address = reinterpret_cast<const char*>(_Unwind_GetIPInfo(context, &was_interrupted));
  if (was_interrupted) count = 0;  // what came before is the handling of the signal
  if (address) frames[count++] = was_interrupted ? address : address - 1;
  return count < kMostFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void say(int size) {
  if (size > 0 && write(STDERR_FILENO, line, strlen(line)) < 0) _exit(1);
}

void print_stack() {
  _Unwind_Backtrace(add_frame, nullptr);
  say(snprintf(line, sizeof line, "\nNative stack:\n"));
  for (int number = 0; number < count; ++number) {
    Dl_info place{};
    dladdr(frames[number], &place);
    const char* slash = place.dli_fname ? strrchr(place.dli_fname, '/') : nullptr;
    const char* symbol = place.dli_sname ? place.dli_sname : "";
    if (strncmp(symbol, "_PyEval_", 8) == 0) break;  // Python's own backtrace says the rest
    say(snprintf(line, sizeof line, "#%-2d (C)      %.255s+%#lx%s%.600s\n", number, slash ? slash + 1 : "",
                 frames[number] - static_cast<const char*>(place.dli_fbase), *symbol ? " " : "", symbol));
  }
}

// A copy of the process does the work, so that a ruined stack or a held lock cannot change how the worker ends.
void on_fatal_signal(int number) {
  const long copy = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
  if (copy == 0) {
    const unsigned long by_default[4] = {};
    for (int each = 1; each < SIGSYS; ++each) syscall(SYS_rt_sigaction, each, by_default, nullptr, 8);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    alarm(1);
    print_stack();
    _exit(0);
  }
  if (copy > 0) waitpid(static_cast<pid_t>(copy), nullptr, 0);
  raise(number);
}

__attribute__((constructor)) void install() {
  struct sigaction action = {};
  action.sa_handler = on_fatal_signal;
  action.sa_flags = SA_RESETHAND | SA_NODEFER | SA_ONSTACK;
  for (const int number : kFatalSignals) sigaction(number, &action, nullptr);
}

}  // namespace

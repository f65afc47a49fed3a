// Tells the watcher when a process exits or crashes, or ends another.
#pragma once
#include <ucontext.h>

#include "stacks.h"
#include "threads.h"

namespace {
namespace endings {

constexpr uint16_t kExitFunction = 0;
constexpr int kFatalSignals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};

void at_exit(void* /*unused*/, int status) {
  if (!process || process->pid != kernel(SYS_getpid, 0) || process->exiting) return;
  process->exiting = true;
  announce(Notice(kExit, self.in_call, 256 + uint8_t(status)));
  if (ThreadRecord* record = self.in_call ? nullptr : own_record())
    prepare(record->call, kExitFunction), enter(*record);
}

void exit_at_once(int status) {
  at_exit(nullptr, status);
  for (;;) kernel(SYS_exit_group, status);
}

// A question that is asked all the time has had its stack left out. After an abort, the heap may be past use.
uint32_t stack_of_crash(int number, const mcontext_t& context) {
  const auto at = [&](int index) { return uint64_t(context.gregs[index]); };
  Record* call = self.in_call && self.record ? &self.record->call : nullptr;
  if (call && call->stack) return call->stack;
  if (!call && (number == SIGABRT || !process->pid)) return 0;
  const Registers crashed{at(REG_RIP) + 1, at(REG_RSP), at(REG_RBP)};
  const uint32_t stack = id_of(note_stack(call ? self.caller : crashed, self.pid == self.tid, true));
  return call ? call->stack = stack : stack;
}

void on_fatal_signal(int number, siginfo_t* details, void* context) {
  if (open_board()) {
    Notice notice(kCrash, number, details->si_code > 0 ? (uint64_t)details->si_addr : 0);
    notice.stack = stack_of_crash(number, ((const ucontext_t*)context)->uc_mcontext);
    announce(notice);
  }
  libc.set_handler(number, SIG_DFL);
  kernel(SYS_tgkill, kernel(SYS_getpid, 0), kernel(SYS_gettid, 0), number);
}

// Our handler stands in for a fatal signal's default action, and the program never sees it.
int set_action(int number, const struct sigaction* action, struct sigaction* old) {
  static struct sigaction ours;
  ours.sa_sigaction = on_fatal_signal;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int fatal : kFatalSignals)
    if (number == fatal && action && action->sa_handler == SIG_DFL) action = &ours;
  const int result = libc.set_action(number, action, old);
  if (result == 0 && old && old->sa_sigaction == on_fatal_signal)
    old->sa_handler = SIG_DFL, old->sa_flags = 0;
  return result;
}

void stand_in_for_default(int number) {
  struct sigaction action;
  if (libc.set_action(number, nullptr, &action) == 0 && action.sa_handler == SIG_DFL)
    set_action(number, &action, nullptr);
}

sighandler_t set_handler(int number, sighandler_t handler) {
  const sighandler_t old = libc.set_handler(number, handler);
  for (const int fatal : kFatalSignals)
    if (number == fatal) stand_in_for_default(number);
  return (void*)old == (void*)on_fatal_signal ? SIG_DFL : old;
}

// A process that the program ends on purpose has not been cut short. A group is a negative number.
void announce_signal(pid_t target, int number) {
  if ((number != SIGTERM && number != SIGKILL && number != SIGINT) || !open_board()) return;
  const int id = public_id(target > 0 ? target : target ? -target : kernel(SYS_getpgid, 0));
  announce(Notice(kSignalSent, target > 0 ? id : -id));
}

int send_signal(pid_t target, int number) {
  return announce_signal(target, number), libc.kill(target, number);
}

int signal_group(pid_t group, int number) {
  return announce_signal(-group, number), libc.kill_group(group, number);
}

uint64_t replacement(const char* name, uint64_t address) {
  if (same(name, "__cxa_atexit")) libc.at_exit = (decltype(libc.at_exit))address;
  if (same(name, "kill")) return wrap(libc.kill, address, send_signal);
  if (same(name, "killpg")) return wrap(libc.kill_group, address, signal_group);
  if (same(name, "_exit") || same(name, "_Exit")) return (uint64_t)exit_at_once;
  if (same(name, "sigaction")) return wrap(libc.set_action, address, set_action);
  if (same(name, "signal")) return wrap(libc.set_handler, address, set_handler);
  return address;
}

}  // namespace endings
}  // namespace

// Gives each thread that calls HIP its record on the board.
#pragma once
#include "journal.h"
#include "unwinder.h"

namespace {

constexpr uint64_t kSignalStack = 64 << 10, kLongestVariable = 1024;

PER_THREAD struct {
  ThreadRecord* record;
  uint32_t own_pid;  // in its own namespace
  uint32_t pid, tid;
  bool in_call, gives_back;
  Registers caller;
  struct {
    uint64_t changes, fingerprint;
  } last_change;
} self;

char* signal_stacks;
bool has_called;  // a forked child inherits this

// The program may have set ROCm's variables itself, which /proc does not show.
void report_variables() {
  const Notice notice(kVariable);
  for (char** entry = libc.environment ? *libc.environment : nullptr; entry && *entry; ++entry)
    if (const Bytes text = bytes_of(*entry); text.size <= kLongestVariable) write_to_journal(notice, text);
}

// Without a stack for signals, a thread that has used up its own would die unseen.
void offer_signal_stack(uint32_t index) {
  stack_t stack{};
  if (!signal_stacks || kernel(SYS_sigaltstack, 0, &stack) < 0 || !(stack.ss_flags & SS_DISABLE)) return;
  stack = {signal_stacks + index * kSignalStack, 0, kSignalStack};
  kernel(SYS_sigaltstack, &stack);
}

// Null if all are taken. The watcher frees those of threads that have ended.
ThreadRecord* own_record() {
  if (self.own_pid && self.own_pid == process->pid) return self.record;
  self.own_pid = kernel(SYS_getpid, 0);
  self.pid = public_id(self.own_pid);
  self.tid = public_id(kernel(SYS_gettid, 0));
  self.last_change = {};
  if (!__atomic_exchange_n(&process->pid, self.own_pid, __ATOMIC_SEQ_CST)) {
    announce(Notice(kFirstCall, has_called));
    has_called = true;
    report_variables();
    store(process->is_admitted, true);
  }
  while (!load(process->is_admitted)) nap();
  for (uint32_t index = 0; index < kThreads; ++index) {
    ThreadRecord& record = board->thread[index];
    if (load(record.call.tid) || !__sync_bool_compare_and_swap(&record.call.tid, 0, self.tid)) continue;
    record.call.pid = self.pid;
    record.device = 0;
    offer_signal_stack(index);
    while (load(board->threads) <= index) add(board->threads, 1);
    return self.record = &record;
  }
  return self.record = nullptr;
}

// The watcher reads the record once `sequence` is odd.
void prepare(Record& call, uint16_t function) {
  call.function = function;
  call.event = kCall;
  call.copied = call.words = call.tail_size = 0;
  call.start_ns = call.end_ns = call.stack = 0;
}

void enter(ThreadRecord& record) { store(record.sequence, (record.sequence + 1) | 1); }

}  // namespace

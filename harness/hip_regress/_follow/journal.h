// Opens the board, writes to its journal, and waits for the watcher.
#pragma once
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "basics.h"
#include "board.h"

namespace {

// The most that a program runs ahead, in bytes, while the watcher tries to catch up.
constexpr uint64_t kHeldBackAt = 32 << 10;
constexpr uint64_t kLongestTail = 0xfff8;

// A forked child finds this zeroed.
struct Process {
  uint32_t pid;  // once it has made a call
  uint32_t pid_namespace;
  bool knows_namespace, is_admitted, exiting, frees_to_pool, has_named_gpus;
  uint16_t journaled[kFunctions], failures[kFunctions];
  bool failed_last[kFunctions];
  uint64_t changes;           // counts the calls that have an effect, and that went into the journal
  uint64_t seen[kSeenSlots];  // the files and stacks that the watcher has been told of
  uint64_t small_buffers[1 << 12];
}* process;

char board_path[kPage];
Board* board;
bool watcher_gone;

bool open_board() {
  if (load(board)) return true;
  const long file = kernel(SYS_open, board_path, O_RDWR | O_CLOEXEC);
  if (file < 0) return false;
  const long size = kernel(SYS_lseek, file, 0, SEEK_END);
  const long shared = kernel(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED, file);
  kernel(SYS_close, file);
  Process* own = reserve<Process>();
  if (shared < 0 || !own || kernel(SYS_madvise, own, sizeof(Process), MADV_WIPEONFORK) < 0) return false;
  kernel(SYS_madvise, shared, size, MADV_DONTDUMP);
  __sync_bool_compare_and_swap(&process, nullptr, own);
  store(board, (Board*)shared);
  return true;
}

uint32_t own_namespace() {
  struct stat status;
  if (!load(process->knows_namespace) && kernel(SYS_stat, "/proc/self/ns/pid", &status) == 0) {
    for (uint32_t index = 0; index < kNamespaces; ++index) {
      const uint64_t inode = __sync_val_compare_and_swap(&board->pid_namespaces[index], 0, status.st_ino);
      process->pid_namespace = index;
      if (!inode || inode == status.st_ino) break;
    }
  }
  store(process->knows_namespace, true);
  return process->pid_namespace;
}

// A process's or a thread's number as the watcher takes it.
uint32_t public_id(long own) { return own_namespace() << kPidBits | own; }

void nap() {
  const timespec time{0, 1'000'000};
  kernel(SYS_nanosleep, &time);
}

void check_on_watcher() { watcher_gone = kernel(SYS_access, board_path, F_OK) < 0; }

// Wakes the watcher, and waits until it has seen all that we wrote. It may read VRAM use or our stacks.
void pause_for_watcher() {
  if (watcher_gone) return;
  const uint32_t ticket = add(board->asked, 1);
  kernel(SYS_futex, &board->asked, FUTEX_WAKE, 1);
  const timespec patience{1, 0};
  for (uint32_t answered; int32_t(ticket - (answered = load(board->answered))) > 0 && !watcher_gone;)
    if (kernel(SYS_futex, &board->answered, FUTEX_WAIT, answered, (long)&patience) < 0) check_on_watcher();
}

uint64_t backlog() {
  const uint64_t read = load(board->read);
  return load(board->written) - read;
}

// While one thread waits for the watcher, the others must not keep it from catching up.
bool has_room(uint64_t place, uint64_t size) {
  const int64_t ahead = int64_t(place - load(board->read));
  if (ahead <= int64_t{kHeldBackAt}) return true;
  return ahead + size <= board->capacity && !load(board->holds_back) &&
         load(board->asked) == load(board->answered);
}

char* in_journal(uint64_t place) { return (char*)(board + 1) + (place & (board->capacity - 1)); }

void put(uint64_t place, const void* from, uint64_t size) {
  const uint64_t room = board->capacity - (place & (board->capacity - 1)), first = size < room ? size : room;
  copy(in_journal(place), from, first);
  if (first < size) copy(in_journal(0), (const char*)from + first, size - first);
}

void write_to_journal(const Entry& entry, Bytes tail = {}) {
  const uint64_t head = sizeof entry + 8 * entry.words, size = head + (tail.size + 7) / 8 * 8;
  uint64_t place;
  for (;;) {
    if (watcher_gone) return;
    place = load(board->written);
    if (!has_room(place, size)) {
      nap();
      check_on_watcher();
    } else if (__sync_bool_compare_and_swap(&board->written, place, place + size)) {
      break;
    }
  }
  const uint16_t tail_size = tail.size;
  put(place + sizeof entry.stamp, &entry.pid, head - sizeof entry.stamp);
  *(uint16_t*)in_journal(place + __builtin_offsetof(Entry, tail_size)) = tail_size;
  if (tail.size) put(place + head, tail.start, tail.size);
  store(*(uint64_t*)in_journal(place), ((place / 8) ^ kStampMask) << 16 | size / 8);
}

// Anything but a call.
struct Notice : Entry {
  uint64_t word[2];

  explicit Notice(Event topic, int its_code = 0, uint64_t first = 0, uint64_t second = 0)
      : Entry{}, word{first, second} {
    pid = public_id(kernel(SYS_getpid, 0));
    tid = public_id(kernel(SYS_gettid, 0));
    start_ns = end_ns = now_ns();
    event = topic;
    code = its_code;
    words = 2;
  }
};

void announce(const Notice& notice) {
  if (!own_namespace())
    kernel(SYS_prctl, PR_SET_PTRACER, board->watcher);  // under Yama, for the reader of stacks
  write_to_journal(notice);
  pause_for_watcher();
}

}  // namespace

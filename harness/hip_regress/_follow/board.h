// The file that a program's processes share with their watcher. board.py has the same layout.
#pragma once
#include <stdint.h>

constexpr uint32_t kFunctions = 2048, kThreads = 4096, kRecords = 16384;
constexpr uint32_t kRegisters = 6, kStackWords = 8, kPointedBytes = 128;

enum Role : uint32_t {
  kQuiet = 1,          // it takes no device memory
  kGivesBack = 2,      // it may free some
  kAllocates = 4,      // its second argument is a size
  kAlways = 8,         // every call goes into the journal
  kFreesToPool = 16,   // from now on, calls with kSettlesPool matter
  kSettlesPool = 32,   // it completes such frees
  kShares = 64,        // it involves a file, which the watcher must see before the program closes it
  kSetsDevice = 128,   // its first argument is the thread's device from now on
  kReturnsValue = 256, // in place of an error code
  kNotFollowed = 512,
  kMeasuredAlone = 1024,
  kOverhead = 2048,  // the runtime calls it for its own needs, even from within a call that gives memory back
  kMayRepeat = 4096,  // it only queues work or waits for it, so the same call again at once tells nothing new
};

// The words of kGpu hold a PCI address, and those of kVariable hold NAME=value.
enum Event : uint16_t {
  kCall, kFirstCall, kExit, kCrash, kOverheadBegins, kOverheadEnds, kGpu, kSignalSent, kVariable
};

struct Function {
  char name[76];
  uint32_t roles;
  int32_t pauses;        // how many more of its calls may wait for a reading of VRAM use
  uint8_t pointed[11];   // for each register, the bytes to copy from where it points
  uint8_t repeated_word;  // with kMayRepeat, the argument that is its stream or event
};

struct Record {
  uint64_t sequence;  // in the journal, its place plus one; for a thread, odd while it is in the call
  uint64_t start_ns, end_ns;
  uint32_t pid, tid;
  int32_t code;
  uint16_t function;
  uint8_t event;
  uint8_t copied;  // a bit for each register
  uint32_t device;
  uint32_t answers;  // how many of the thread's calls have returned anything but "not ready"
  uint64_t words[kRegisters + kStackWords];
  uint8_t pointed[kPointedBytes];
};

struct alignas(64) ThreadRecord : Record {};

struct Board {
  uint32_t watcher;
  uint32_t asked, answered;  // pauses
  uint32_t took, gave;       // since the last reading, a call may have taken memory, or given some back
  uint32_t functions, threads;
  alignas(64) uint64_t written;
  alignas(64) uint64_t read;
  alignas(64) Function function[kFunctions];
  ThreadRecord thread[kThreads];
  Record journal[kRecords];
};

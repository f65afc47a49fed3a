// The file that a program's processes share with their watcher. board.py says the same.
#pragma once
#include <stdint.h>

constexpr uint32_t kFunctions = 2048, kThreads = 4096, kPointers = 4, kPayloadWords = 56;
constexpr uint32_t kRegisters = 6, kStackWords = 8;
constexpr uint32_t kSeenSlots = 1 << 16;
// A process or thread in another PID namespace has that one's place on the board above its own number.
constexpr uint32_t kNamespaces = 512, kPidBits = 22;
constexpr uint64_t kSpareTls = 64 << 10;
constexpr uint64_t kStampMask = 0x5bd1e995a3c6;  // so that no ordinary value looks like a stamp

enum Role : uint32_t {
  kQuiet = 1,           // it takes no device memory
  kGivesBack = 2,       // it may free some
  kAllocates = 4,       // its first argument gets the result, and its second is a size
  kAlways = 8,          // every call goes into the journal
  kFreesToPool = 16,    // from now on, calls with kSettlesPool matter
  kSettlesPool = 32,    // it completes such frees
  kShares = 64,         // it involves a file, which the watcher must see before the program closes it
  kSetsDevice = 128,    // its first argument is the thread's device from now on
  kReturnsValue = 256,  // in place of an error code
  kNotFollowed = 512,
  kMeasuredAlone = 1024,
  kOverhead = 2048,  // the runtime calls it for its own needs, even from within a call that gives memory back
  kMayRepeat = 4096,  // it only queues work or waits for it, so the same call again at once tells nothing new
  kBracketed = 8192,  // the watcher looks at the process before and after each of its first calls
  kReadsUse = 16384,  // it asks how much memory is in use, so the watcher reads that too after a free
  kSwaps = 32768,     // it writes over what its argument points at, so that is copied only before the call
};

enum Event : uint8_t {
  kCall,
  kFirstCall,  // the code is 1 if the process was forked from one that had made a call
  kExit,       // the word is 256 plus the status
  kCrash,      // the word is the address
  kOverheadBegins,
  kOverheadEnds,
  kGpu,  // the tail is a PCI address
  kSignalSent,
  kVariable,  // the tail is NAME=value
  kCallBegins,
  kCallEnded,
  kFile,  // the words are an ID and a binary's time; the tail is a path, and the code the size of a character
  kStack,       // the tail is a list of frames
  kPytest,      // the tail is the new value of PYTEST_CURRENT_TEST
  kGoogleTest,  // the tail is a line of its output
  kCtest,       // the tail is some of its output
  kCtestChild,  // the word is its parent
};

// An argument that points to something.
struct Pointed {
  uint8_t word;
  bool is_input;
  bool is_array;  // then the next word is its length, and `size` is that of an element
  uint8_t size_in_words;
  uint32_t size;
};

struct Function {
  char name[84];
  uint32_t roles;
  int32_t pauses;  // how many more of its calls may wait for a reading of VRAM use
  uint32_t words;  // how many of its arguments are of interest
  Pointed pointed[kPointers];
};

// Words follow it, and then a tail of bytes. A call's words are its arguments and what those point to. Its
// tail is an array, or the pointers in a kernel's arguments.
struct Entry {
  uint64_t stamp;  // in the journal, its place and its size, which are written last
  uint32_t pid, tid;
  uint64_t start_ns, end_ns;
  int32_t code;
  uint32_t stack;  // the ID that a kStack has defined, or 0
  uint16_t function;
  uint8_t event;
  uint8_t copied;  // a bit for each of the function's `pointed`, and those below
  uint16_t words, tail_size;
};

constexpr uint8_t kHasArray = 64, kHasKernelPointers = 128;

struct Record : Entry {
  uint64_t payload[kPayloadWords];
};

// The call that a thread is in, or its last.
struct alignas(64) ThreadRecord {
  uint64_t sequence;  // odd while it is in the call
  uint32_t device;
  uint32_t answers;  // how many of its calls have returned anything but "not ready"
  Record call;
};

struct Board {
  uint32_t watcher;
  uint32_t asked, answered;  // pauses
  uint32_t took, gave;       // since the last reading, a call may have taken memory, or given some back
  uint32_t functions, threads;
  uint16_t holds_back;  // the watcher wants to catch up
  uint16_t avoids_reuse;
  uint64_t capacity;  // of the journal, in bytes; a power of two
  uint64_t start_ns;
  uint64_t waited_behind_ns, waited_for_large_ns;
  alignas(64) uint64_t written;  // bytes
  alignas(64) uint64_t read;
  alignas(64) uint64_t pid_namespaces[kNamespaces];  // their inodes; the first is the watcher's
  Function function[kFunctions];
  ThreadRecord thread[kThreads];
  // The journal follows, as a ring.
};

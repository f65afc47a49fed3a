// Follows the HIP calls of every process of a program, and reports them to a watcher on a shared board.
//
// The dynamic loader opens this library as LD_AUDIT asks, and shows it each other library before anything is
// bound to that. We point HIP's symbols at our own stubs, so linking, dlsym and hipGetProcAddress all lead
// here. We have no C library, use no vector register, and take no lock. It is for x86-64.
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>

#include "../_runtimes/freestanding.h"
#include "board.h"

#define EXPORT extern "C" __attribute__((visibility("default")))
#define STUBS 4096
#define TEXT(number) #number
#define NUMBER(macro) TEXT(macro)

struct StackWords {
  uint64_t word[kStackWords];  // no HIP function takes more
};

extern "C" {
__attribute__((visibility("hidden"))) extern const char stubs[];
uint64_t follow(uint64_t stub, const uint64_t* registers, const StackWords* stack);
}

namespace {

constexpr uint64_t kStubSize = 16, kSignalStack = 64 << 10;
constexpr uint16_t kExitFunction = 0;
constexpr uint16_t kQuota = 256;  // calls of one function that go into the journal, if nothing else asks it
constexpr uint64_t kLargeAllocation = 64 << 20;
constexpr int kNotReady = 600;
constexpr int kFatalSignals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};

struct Target {
  uint64_t (*call)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, StackWords);
  const link_map* library;
  uint16_t function;
} targets[STUBS];

struct {
  uint64_t start, end;
} hip_code;

// A forked child finds this zeroed.
struct Process {
  uint32_t pid;
  bool exiting, frees_to_pool, has_named_gpus;
  uint16_t journaled[kFunctions], failures[kFunctions];
  bool failed_last[kFunctions];
  uint64_t changes;  // counts the calls that have an effect, and that went into the journal
}* process;

__attribute__((tls_model("initial-exec"))) __thread struct {
  ThreadRecord* record;
  uint32_t pid, tid;
  bool in_call, gives_back;
  struct {
    uint64_t changes, word;
    uint16_t function;
  } last_change;
} self;

struct {
  int (*at_exit)(void (*)(void*), void*, void*);
  int (*set_action)(int, const struct sigaction*, struct sigaction*);
  sighandler_t (*set_handler)(int, sighandler_t);
  int (*kill)(pid_t, int);
  int (*kill_group)(pid_t, int);
  char*** environment;
} libc;

char board_path[kPage];
Board* board;
char* signal_stacks;
bool watcher_gone, exit_hooked;

template <class T>
T load(const T& value) {
  return __atomic_load_n(&value, __ATOMIC_ACQUIRE);
}

template <class T, class V>
void store(T& place, V value) {
  __atomic_store_n(&place, value, __ATOMIC_RELEASE);
}

template <class T>
T add(T& place, int amount) {
  return __atomic_add_fetch(&place, amount, __ATOMIC_SEQ_CST);
}

void copy(void* to, const void* from, uint64_t size) {
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

bool same(const char* text, const char* other) { return starts_with(text, other) && starts_with(other, text); }

uint64_t now_ns() {
  timespec now{};
  kernel(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000ULL + now.tv_nsec;
}

bool open_board() {
  if (board) return true;
  const long file = kernel(SYS_open, board_path, O_RDWR | O_CLOEXEC);
  if (file < 0) return false;
  const long shared = kernel(SYS_mmap, 0, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file);
  const long own = kernel(SYS_mmap, 0, sizeof(Process), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  kernel(SYS_close, file);
  if (shared < 0 || own < 0 || kernel(SYS_madvise, own, sizeof(Process), MADV_WIPEONFORK) < 0) return false;
  const long stacks = kernel(SYS_mmap, 0, kThreads * kSignalStack, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
  signal_stacks = stacks < 0 ? nullptr : (char*)stacks;
  process = (Process*)own;
  board = (Board*)shared;
  return true;
}

// Wakes the watcher, and waits until it has seen all that we wrote. It may read VRAM use or our stacks.
void pause_for_watcher() {
  if (watcher_gone) return;
  const uint32_t ticket = add(board->asked, 1);
  kernel(SYS_futex, &board->asked, FUTEX_WAKE, 1);
  const timespec patience{1, 0};
  for (uint32_t answered; int32_t(ticket - (answered = load(board->answered))) > 0 && !watcher_gone;) {
    if (kernel(SYS_futex, &board->answered, FUTEX_WAIT, answered, (long)&patience) < 0)
      watcher_gone = kernel(SYS_access, board_path, F_OK) < 0;
  }
}

void write_to_journal(const Record& record) {
  const uint64_t place = add(board->written, 1) - 1;
  if (place % (kRecords / 4) == 0) kernel(SYS_futex, &board->asked, FUTEX_WAKE, 1);
  while (int64_t(place - load(board->read)) >= int64_t{kRecords}) {
    if (watcher_gone) return;
    pause_for_watcher();
  }
  Record& entry = board->journal[place % kRecords];
  copy(&entry.start_ns, &record.start_ns, sizeof record - sizeof record.sequence);
  store(entry.sequence, place + 1);
}

void describe_event(Record& record, Event event, int code, uint64_t detail) {
  record.function = kExitFunction;
  record.start_ns = record.end_ns = now_ns();
  record.pid = kernel(SYS_getpid, 0);
  record.tid = kernel(SYS_gettid, 0);
  record.event = event;
  record.code = code;
  record.words[0] = detail;
}

void announce(Event event, int code = 0, uint64_t detail = 0) {
  kernel(SYS_prctl, PR_SET_PTRACER, board->watcher);  // under Yama, for the reader of our stacks
  Record record;
  describe_event(record, event, code, detail);
  write_to_journal(record);
  pause_for_watcher();
}

// The program may have set ROCm's variables itself, which /proc does not show.
void report_variables() {
  Record record;
  for (char** entry = libc.environment ? *libc.environment : nullptr; entry && *entry; ++entry) {
    if (end_of(*entry) - *entry >= long{sizeof record.words}) continue;
    describe_event(record, kVariable, 0, 0);
    append((char*)record.words, *entry);
    write_to_journal(record);
  }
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
  if (self.pid && self.pid == process->pid) return self.record;
  self.pid = kernel(SYS_getpid, 0);
  self.tid = kernel(SYS_gettid, 0);
  if (!__atomic_exchange_n(&process->pid, self.pid, __ATOMIC_SEQ_CST)) announce(kFirstCall), report_variables();
  for (uint32_t index = 0; index < kThreads; ++index) {
    ThreadRecord& record = board->thread[index];
    if (load(record.tid) || !__sync_bool_compare_and_swap(&record.tid, 0, self.tid)) continue;
    record.pid = self.pid;
    record.device = 0;
    offer_signal_stack(index);
    while (load(board->threads) <= index) add(board->threads, 1);
    return self.record = &record;
  }
  return self.record = nullptr;
}

// A pointer is known to be good only once HIP has accepted it, and only as far as the end of its page.
void copy_pointed(Record& record, const Function& function, bool accepted) {
  uint8_t* to = record.pointed;
  for (uint32_t index = 0; index < kRegisters; to += function.pointed[index++]) {
    const uint64_t from = record.words[index], size = function.pointed[index];
    if (!size || from < kPage) continue;
    const iovec here{to, size}, there{(void*)from, size};
    if (accepted && from % kPage + size <= kPage) {
      copy(to, (void*)from, size);
    } else if (kernel(SYS_process_vm_readv, record.pid, &here, 1, (long)&there, 1) != (long)size) {
      continue;
    }
    record.copied |= 1 << index;
  }
}

void ask_for_reading(Function& function) {
  if (load(function.pauses) <= 0) return;
  add(function.pauses, -1);
  pause_for_watcher();
}

// A leak is told from the runtime's own needs by readings between which memory is only given back.
void part_giving_from_taking(Function& function, uint32_t roles, uint64_t size) {
  if (roles & kGivesBack) {
    if (load(board->took) || !load(board->gave)) ask_for_reading(function);
    if (!load(board->took)) store(board->gave, 1);
  } else if (!(roles & kQuiet) && load(board->gave)) {
    pause_for_watcher();
  } else if (roles & kMeasuredAlone) {
    ask_for_reading(function);
  } else if (roles & kAllocates && size >= kLargeAllocation && load(board->took)) {
    ask_for_reading(function);  // if it fails, it must give back what it took
  }
}

template <class Signature>
Signature* function_of(const link_map* library, const char* name) {
  for (const Target& target : targets)
    if (target.library == library && same(board->function[target.function].name, name))
      return (Signature*)(void*)target.call;
  return nullptr;
}

// Each process may see other GPUs, so we ask HIP which they are. That follows a call which has set HIP up and
// has succeeded, so these calls change neither when it starts nor the thread's last error.
void name_gpus(const link_map* library) {
  const auto count_gpus = function_of<int(int*)>(library, "hipGetDeviceCount");
  const auto get_address = function_of<int(char*, int, int)>(library, "hipDeviceGetPCIBusId");
  int count = 0;
  if (!count_gpus || !get_address || count_gpus(&count) != 0) return;
  for (int device = 0; device < count; ++device) {
    Record record;
    describe_event(record, kGpu, device, 0);
    if (get_address((char*)record.words, sizeof record.words, device) == 0) write_to_journal(record);
  }
  store(process->has_named_gpus, true);
}

void enter(Record& record, uint16_t function) {
  record.function = function;
  record.event = kCall;
  record.copied = 0;
  record.start_ns = record.end_ns = 0;
  store(record.sequence, (record.sequence + 1) | 1);
}

void at_exit(void* /*unused*/) {
  if (!process || process->pid != kernel(SYS_getpid, 0) || process->exiting) return;
  process->exiting = true;
  announce(kExit, self.in_call);
  if (Record* record = self.in_call ? nullptr : own_record()) enter(*record, kExitFunction);
}

[[noreturn]] void exit_at_once(int status) {
  at_exit(nullptr);
  for (;;) kernel(SYS_exit_group, status);
}

void on_fatal_signal(int number, siginfo_t* details, void* /*context*/) {
  if (open_board()) announce(kCrash, number, details->si_code > 0 ? (uint64_t)details->si_addr : 0);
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
  if (result == 0 && old && old->sa_sigaction == on_fatal_signal) old->sa_handler = SIG_DFL, old->sa_flags = 0;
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
  if ((number == SIGTERM || number == SIGKILL || number == SIGINT) && open_board())
    announce(kSignalSent, target ? target : -kernel(SYS_getpgid, 0));
}

int send_signal(pid_t target, int number) { return announce_signal(target, number), libc.kill(target, number); }

int signal_group(pid_t group, int number) { return announce_signal(-group, number), libc.kill_group(group, number); }

// kFunctions if it is not to be followed. Of ROCr's, only those are that the watcher has listed.
uint32_t function_named(const char* name) {
  const bool is_hip = starts_with(name, "hip") && name[3] >= 'A' && name[3] <= 'Z';
  if ((!is_hip && !starts_with(name, "hsa_")) || end_of(name) - name >= long{sizeof Function::name})
    return kFunctions;
  for (uint32_t index = 0; index < load(board->functions) && index < kFunctions; ++index) {
    if (same(board->function[index].name, name))
      return board->function[index].roles & kNotFollowed ? kFunctions : index;
  }
  const uint32_t index = is_hip ? add(board->functions, 1) - 1 : kFunctions;
  if (index < kFunctions) append(board->function[index].name, name);
  return index;
}

uint64_t stub_for(const link_map* library, const char* name, uint64_t address) {
  // Two calls that launch kernels have C++ names too, and rocBLAS uses those.
  char plain[32];
  if (starts_with(name, "_Z24hip")) append(plain, name + 4, name + 28), name = plain;
  const uint32_t function = function_named(name);
  for (uint64_t index = 0; function < kFunctions && index < STUBS; ++index) {
    if (targets[index].library) continue;
    targets[index] = {(decltype(Target::call))address, library, uint16_t(function)};
    return (uint64_t)stubs + index * kStubSize;
  }
  return address;
}

uint64_t replacement_in_libc(const link_map* /*library*/, const char* name, uint64_t address) {
  if (same(name, "__cxa_atexit")) libc.at_exit = (decltype(libc.at_exit))address;
  if (same(name, "kill")) return libc.kill = (decltype(libc.kill))address, (uint64_t)send_signal;
  if (same(name, "killpg")) return libc.kill_group = (decltype(libc.kill_group))address, (uint64_t)signal_group;
  if (same(name, "_exit") || same(name, "_Exit")) return (uint64_t)exit_at_once;
  if (same(name, "sigaction")) return libc.set_action = (decltype(libc.set_action))address, (uint64_t)set_action;
  if (same(name, "signal")) return libc.set_handler = (decltype(libc.set_handler))address, (uint64_t)set_handler;
  return address;
}

uint64_t table_of(const link_map* library, int64_t tag) {
  for (const Elf64_Dyn* entry = library->l_ld; entry->d_tag != DT_NULL; ++entry) {
    // Whether the loader has added the base depends on its version.
    if (entry->d_tag == tag) return entry->d_un.d_ptr + (entry->d_un.d_ptr < library->l_addr ? library->l_addr : 0);
  }
  return 0;
}

uint32_t count_symbols(const link_map* library) {
  if (const auto* hash = (const uint32_t*)table_of(library, DT_HASH)) return hash[1];
  const auto* hash = (const uint32_t*)table_of(library, DT_GNU_HASH);
  if (!hash) return 0;
  const uint32_t *buckets = hash + 4 + 2 * uint64_t{hash[2]}, *chains = buckets + hash[0] - hash[1];
  uint32_t last = 0;
  for (uint32_t index = 0; index < hash[0]; ++index) last = buckets[index] > last ? buckets[index] : last;
  while (last && !(chains[last] & 1)) ++last;
  return last + 1;
}

// A program that uses a variable of the C library's has its own copy, which comes first.
void find_environment(const link_map* library) {
  const auto* symbols = (const Elf64_Sym*)table_of(library, DT_SYMTAB);
  const auto* names = (const char*)table_of(library, DT_STRTAB);
  for (uint32_t index = count_symbols(library); index-- && !libc.environment;) {
    if (symbols[index].st_shndx != SHN_UNDEF && same(names + symbols[index].st_name, "__environ"))
      libc.environment = (char***)(library->l_addr + symbols[index].st_value);
  }
}

// The first loaded segment that `fits`. Tools that patch libraries move their headers, so we read the file's.
template <class Fits>
Elf64_Phdr segment_of(const link_map* library, Fits fits) {
  const long file = kernel(SYS_open, library->l_name, O_RDONLY | O_CLOEXEC);
  Elf64_Ehdr header;
  Elf64_Phdr segment, found{};
  const bool readable = kernel(SYS_pread64, file, &header, sizeof header) > 0;
  for (uint64_t index = 0; readable && index < header.e_phnum && !found.p_type; ++index) {
    const long offset = long(header.e_phoff + index * sizeof segment);
    if (kernel(SYS_pread64, file, &segment, sizeof segment, offset) <= 0) break;
    segment.p_vaddr += library->l_addr;
    if (segment.p_type == PT_LOAD && fits(segment)) found = segment;
  }
  kernel(SYS_close, file);
  return found;
}

void redirect(const link_map* library, uint64_t (*replacement)(const link_map*, const char*, uint64_t)) {
  const uint64_t table = table_of(library, DT_SYMTAB), count = count_symbols(library);
  const auto* names = (const char*)table_of(library, DT_STRTAB);
  const Elf64_Phdr home =
      segment_of(library, [&](const Elf64_Phdr& each) { return table - each.p_vaddr < each.p_memsz; });
  const uint64_t start = table - table % kPage, size = table % kPage + count * sizeof(Elf64_Sym);
  if (!home.p_type || kernel(SYS_mprotect, start, size, PROT_READ | PROT_WRITE) < 0) return;
  for (auto* symbol = (Elf64_Sym*)table; symbol < (Elf64_Sym*)table + count; ++symbol) {
    if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF) continue;
    const uint64_t address = library->l_addr + symbol->st_value;
    const uint64_t chosen = replacement(library, names + symbol->st_name, address);
    if (chosen != address) symbol->st_value = chosen - library->l_addr;
  }
  kernel(SYS_mprotect, start, size, protection_of(home));
}

__attribute__((constructor)) void find_board(int /*count*/, char** /*arguments*/, char** environment) {
  char** slot = variable(environment, "HIP_REGRESS_BOARD=");
  if (slot && end_of(*slot) - *slot < long{kPage}) append(board_path, end_of(*slot, '=') + 1);
}

}  // namespace

uint64_t follow(uint64_t stub, const uint64_t* registers, const StackWords* stack) {
  const Target& target = targets[stub];
  const auto call = [&] {
    return target.call(registers[0], registers[1], registers[2], registers[3], registers[4], registers[5], *stack);
  };
  const uint64_t caller = ((const uint64_t*)stack)[-1];
  if (board->function[target.function].roles & kOverhead) {
    if (self.gives_back) announce(kOverheadBegins);
    const uint64_t result = call();
    self.gives_back ? announce(kOverheadEnds) : store(board->took, 1);
    return result;
  }
  if (self.in_call || (caller >= hip_code.start && caller < hip_code.end)) return call();

  ThreadRecord spare;
  Record* record = own_record();
  if (!record) record = &spare, spare.sequence = spare.device = spare.answers = 0, spare.pid = self.pid, spare.tid = self.tid;
  Function& function = board->function[target.function];
  uint32_t roles = function.roles;
  if (roles & kFreesToPool) process->frees_to_pool = true;
  if (roles & kSettlesPool && roles & kQuiet && process->frees_to_pool) roles |= kGivesBack;
  part_giving_from_taking(function, roles, registers[1]);
  for (uint32_t index = 0; index < kRegisters; ++index) record->words[index] = registers[index];
  for (uint32_t index = 0; index < kStackWords; ++index) record->words[kRegisters + index] = stack->word[index];
  const bool is_early = process->journaled[target.function] < kQuota;
  const uint64_t word = record->words[function.repeated_word];
  const bool is_repeat = (roles & kSetsDevice && record->device == uint32_t(word)) ||
                         (roles & kMayRepeat && self.last_change.function == target.function &&
                          self.last_change.word == word && self.last_change.changes == load(process->changes));
  bool is_wanted = is_early || (roles & kAlways && !is_repeat);
  enter(*record, target.function);
  if (is_wanted) record->start_ns = now_ns();
  if (is_early) {
    ++process->journaled[target.function];
    copy_pointed(*record, function, false);
  }

  self.in_call = true;
  self.gives_back = roles & (kGivesBack | kFreesToPool);
  const uint64_t result = call();
  self.gives_back = false;
  if (roles & kAlways && int32_t(result) == 0 && !load(process->has_named_gpus)) name_gpus(target.library);
  self.in_call = false;

  record->code = roles & kReturnsValue ? 0 : int32_t(result);
  record->answers += record->code != kNotReady;
  const bool failed = record->code != 0 && record->code != kNotReady;
  if (roles & kSetsDevice && !failed) record->device = registers[0];
  if (roles & kAllocates && failed) {
    if (!load(board->took)) store(board->gave, 1);
  } else if (!(roles & (kQuiet | kGivesBack)) && !load(board->took)) {
    store(board->took, 1);
  }
  // The first success after a failure shows that the program has recovered.
  const bool is_news = failed ? process->failures[target.function] < kQuota : process->failed_last[target.function];
  if (!is_early && record->code == kNotReady) is_wanted = false;
  if (is_wanted && roles & kAlways && record->code == 0)
    self.last_change = {add(process->changes, 1), word, target.function};
  if (is_wanted || is_news) {
    process->failed_last[target.function] = failed;
    if (failed && is_news) ++process->failures[target.function];
    record->end_ns = now_ns();
    if (!record->start_ns) record->start_ns = record->end_ns;
    if (record->code == 0) copy_pointed(*record, function, true);
    write_to_journal(*record);
  }
  store(record->sequence, record->sequence + 1);
  if (roles & kShares && !failed) pause_for_watcher();
  if (roles & kMeasuredAlone && !failed) ask_for_reading(function);
  // Handlers run last to first, so ours runs before those with which the first call has set HIP up.
  if (!exit_hooked && libc.at_exit) exit_hooked = true, libc.at_exit(at_exit, nullptr, nullptr);
  return result;
}

// Each stub names itself, and passes on the arguments in registers and on the stack.
asm(R"(
  .text
  .balign 16
  .hidden stubs
stubs:
  .cfi_startproc
  .set index, 0
  .rept )" NUMBER(STUBS) R"(
  mov $index, %r11d
  jmp 1f
  .balign 16
  .set index, index + 1
  .endr
1:
  .irp register, %r9, %r9, %r8, %rcx, %rdx, %rsi, %rdi
  push \register
  .cfi_adjust_cfa_offset 8
  .endr
  mov %r11, %rdi
  mov %rsp, %rsi
  lea 64(%rsp), %rdx
  call follow
  add $56, %rsp
  .cfi_adjust_cfa_offset -56
  ret
  .cfi_endproc
)");

EXPORT unsigned la_version(unsigned /*offered*/) { return board_path[0] ? 1 : 0; }

EXPORT unsigned la_objopen(link_map* library, Lmid_t space, uintptr_t* /*cookie*/) {
  const char* name = end_of(library->l_name);
  while (name > library->l_name && name[-1] != '/') --name;
  const bool is_hip = starts_with(name, "libamdhip64");
  const bool is_libc = space == LM_ID_BASE && same(name, "libc.so.6");
  if (is_libc || (!name[0] && library->l_ld)) find_environment(library);
  if (is_libc) redirect(library, replacement_in_libc);
  if ((is_hip || starts_with(name, "libhsa-runtime64")) && open_board()) redirect(library, stub_for);
  if (is_hip) {
    const Elf64_Phdr code = segment_of(library, [](const Elf64_Phdr& each) { return each.p_flags & PF_X; });
    hip_code = {code.p_vaddr, code.p_vaddr + code.p_memsz};
  }
  return 0;
}

// Its stubs go on working until another library needs them, since this is also called at exit.
EXPORT unsigned la_objclose(uintptr_t* cookie) {
  for (Target& target : targets)
    if ((uintptr_t)target.library == *cookie) target.library = nullptr;
  return 0;
}

EXPORT void la_preinit(uintptr_t* /*cookie*/) {
  for (const int number : kFatalSignals)
    if (libc.set_action && libc.set_handler) stand_in_for_default(number);
}

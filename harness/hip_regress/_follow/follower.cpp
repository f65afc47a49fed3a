// Follows the HIP calls of every process of a program, and reports them to a watcher on a shared board.
//
// The dynamic loader opens this library as LD_AUDIT asks, and shows it each other library before anything is
// bound to that. We point HIP's symbols at our own stubs, so linking, dlsym and hipGetProcAddress all lead
// here. We have no C library, use no vector register, and take no lock. It is for x86-64.
#include "endings.h"
#include "kernels.h"
#include "readings.h"
#include "reuse.h"
#include "runners.h"
#include "stacks.h"
#include "threads.h"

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

constexpr uint64_t kStubSize = 16;
constexpr uint16_t kQuota = 256;  // calls of one function that go into the journal, if nothing else asks it
constexpr int kNotReady = 600;

struct Target {
  uint64_t (*call)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, StackWords);
  const link_map* library;
  uint16_t function;  // kFunctions if it only tells of kernels
  kernels::Part part;
  reuse::Step reuse;
} targets[STUBS];

struct {
  uint64_t start, end;
} hip_code;

bool exit_hooked;

// A few of HIP's functions take floats, whose registers the functions that we borrow may overwrite.
struct FloatArguments {
  uint64_t saved[2];

  FloatArguments() {
    asm volatile("movq %%xmm0, %0; movq %%xmm1, %1" : "=m"(saved[0]), "=m"(saved[1]) : : "memory");
  }
  void restore() const {
    asm volatile("movq %0, %%xmm0; movq %1, %%xmm1" : : "m"(saved[0]), "m"(saved[1]) : "memory");
  }
};

bool may_read(uint64_t address, uint64_t size) {
  const uint64_t own_page = (uint64_t)__builtin_frame_address(0) / kPage;
  return (address / kPage == own_page && (address + size - 1) / kPage == own_page) ||
         is_readable(address, size);
}

// Copies the inputs before a call, and all else after it. Gives the array among the arguments, if there is
// one.
Bytes copy_pointed(Record& call, const Function& function, bool has_returned) {
  uint64_t* to = call.payload + function.words;
  Bytes array;
  for (uint32_t index = 0; index < kPointers && function.pointed[index].size; ++index) {
    const Pointed& pointed = function.pointed[index];
    const uint64_t from = call.payload[pointed.word],
                   count = pointed.is_array ? call.payload[pointed.word + 1] : 1;
    if ((has_returned || pointed.is_input) && count && may_read(from, pointed.size)) {
      copy(to, (const void*)from, pointed.size);
      call.copied |= 1 << index;
      if (pointed.is_array && count <= kLongestTail / pointed.size && may_read(from, count * pointed.size))
        array = {(const void*)from, count * pointed.size};
    }
    to += pointed.size_in_words;
  }
  return array;
}

// Fills in all that is known before the call, since it may never return.
void describe(Record& call, const Function& function, const uint64_t* words, bool is_wanted) {
  for (uint32_t index = 0; index < function.words; ++index) call.payload[index] = words[index];
  uint32_t count = function.words;
  for (const Pointed& pointed : function.pointed) count += pointed.size_in_words;
  call.words = count;
  if (!is_wanted) return;
  const Bytes array = copy_pointed(call, function, false);
  if (array.start && array.size <= 8 * (kPayloadWords - count)) {
    copy(call.payload + count, array.start, array.size);
    call.tail_size = array.size;
    call.copied |= kHasArray;
  }
}

template <class Signature>
Signature* function_of(const link_map* library, const char* name) {
  for (const Target& target : targets)
    if (target.library == library && target.function < kFunctions &&
        same(board->function[target.function].name, name))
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
    char address[64];
    if (get_address(address, sizeof address, device) == 0)
      write_to_journal(Notice(kGpu, device), bytes_of(address));
  }
  store(process->has_named_gpus, true);
}

// The first success after a failure shows that the program has recovered.
bool is_news(uint16_t function, bool failed) {
  if (!failed) return process->failed_last[function];
  if (process->failures[function] >= kQuota) return false;
  ++process->failures[function];
  return true;
}

// Whether a call that has succeeded is the one with which this thread has made the process's last change.
bool note_change(const Record& call, uint32_t roles, Bytes tail) {
  const uint64_t fingerprint =
      roles & kMayRepeat ? hash_of(tail, hash_of({call.payload, 8ULL * call.words}, call.function)) : 0;
  if (fingerprint && self.last_change.fingerprint == fingerprint &&
      self.last_change.changes == load(process->changes))
    return true;
  self.last_change = {add(process->changes, 1), fingerprint};
  return false;
}

struct Ending {
  bool is_wanted;  // whatever it has changed
  bool may_change;
  uint64_t stack;
};

// It is not inlined, so that the room for the pointers is not on the stack while HIP runs.
__attribute__((noinline)) void report(Record& call, const Target& target, const uint64_t* words,
                                      Ending ending) {
  const Function& function = board->function[target.function];
  uint64_t pointers[kernels::kMostPointers];
  call.end_ns = now_ns();
  if (!call.start_ns) call.start_ns = call.end_ns;
  Bytes tail = function.roles & kSwaps ? Bytes{} : copy_pointed(call, function, call.code == 0);
  if (tail.start) call.copied |= kHasArray;
  const bool has_array_in_record = call.tail_size;
  if (target.part.step == kernels::kLaunches && call.code == 0) {
    tail = kernels::pointers_of(target.part, words, pointers);
    if (tail.start) call.copied |= kHasKernelPointers;
  }
  const bool is_repeat = ending.may_change && call.code == 0 && note_change(call, function.roles, tail);
  if (ending.is_wanted || !is_repeat) {
    // Another thread's stack may have taken the place of ours at the watcher's.
    if (!call.stack || load(slot_of(ending.stack)) != ending.stack)
      call.stack = id_of(note_stack(self.caller, self.pid == self.tid));
    write_to_journal(call, tail);
    process->failed_last[target.function] = call.code != 0 && call.code != kNotReady;
  }
  call.copied &= has_array_in_record ? ~kHasKernelPointers : ~(kHasKernelPointers | kHasArray);
}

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
  const kernels::Part part = kernels::part_of(name);
  const reuse::Step reuse = board->avoids_reuse ? reuse::step_of(name) : reuse::kNone;
  reuse::note_function(name, address);
  for (uint64_t index = 0; (function < kFunctions || part.step) && index < STUBS; ++index) {
    if (targets[index].library) continue;
    targets[index] = {(decltype(Target::call))address, library, uint16_t(function), part, reuse};
    return (uint64_t)stubs + index * kStubSize;
  }
  return address;
}

// The thread-local storage that we have asked glibc to spare comes out of each thread's stack.
int set_stack_size(pthread_attr_t* attributes, size_t size) {
  const int error = libc.set_stack_size(attributes, size);
  return error ? error : libc.set_stack_size(attributes, size + kSpareTls);
}

uint64_t replacement_in_libc(const link_map* /*library*/, const char* name, uint64_t address) {
  if (same(name, "clock_gettime")) libc.read_clock = (decltype(libc.read_clock))address;
  if (same(name, "pthread_attr_setstacksize")) return wrap(libc.set_stack_size, address, set_stack_size);
  return runners::replacement(name, endings::replacement(name, address));
}

__attribute__((constructor)) void find_board(int /*count*/, char** /*arguments*/, char** environment) {
  char** slot = variable(environment, "HIP_REGRESS_BOARD=");
  if (slot && end_of(*slot) - *slot < long{kPage}) append(board_path, end_of(*slot, '=') + 1);
  runners::inherited_test = runners::hash_of_test_in(environment);
}

}  // namespace

// `registers` are those of the arguments, and then the frame pointer.
uint64_t follow(uint64_t stub, const uint64_t* registers, const StackWords* stack) {
  const FloatArguments floats;
  const Target& target = targets[stub];
  uint64_t second = registers[1];
  const auto call_hip = [&] {
    floats.restore();
    return target.call(registers[0], second, registers[2], registers[3], registers[4], registers[5], *stack);
  };
  if (target.function >= kFunctions) return kernels::before(target.part.step, registers), call_hip();
  Function& function = board->function[target.function];
  uint32_t roles = function.roles;
  if (roles & kOverhead) {
    if (self.gives_back) announce(Notice(kOverheadBegins));
    const uint64_t result = call_hip();
    self.gives_back ? announce(Notice(kOverheadEnds)) : store(board->took, 1);
    return result;
  }
  const uint64_t caller = ((const uint64_t*)stack)[-1];
  if (self.in_call || (caller >= hip_code.start && caller < hip_code.end)) return call_hip();

  ThreadRecord spare;
  ThreadRecord* record = own_record();
  if (!record) {
    record = &spare;
    spare.sequence = spare.device = spare.answers = 0;
    spare.call.pid = self.pid, spare.call.tid = self.tid;
  }
  Record& call = record->call;
  uint64_t words[kRegisters + kStackWords];
  for (uint32_t index = 0; index < kRegisters; ++index) words[index] = registers[index];
  for (uint32_t index = 0; index < kStackWords; ++index) words[kRegisters + index] = stack->word[index];
  if (roles & kFreesToPool) process->frees_to_pool = true;
  if (roles & kSettlesPool && roles & kQuiet && process->frees_to_pool) roles |= kGivesBack;
  const bool is_measured = roles & kReadsUse && load(board->gave);
  if (is_measured) pause_for_watcher();
  readings::before(function, roles, words);

  const bool is_early = process->journaled[target.function] < kQuota;
  const bool may_change = roles & kAlways && !(roles & kSetsDevice && record->device == uint32_t(words[0]));
  // Only a question is so quick that its stack would matter to its cost, and it does not hang.
  const bool needs_stack = is_early || may_change || !(roles & kQuiet) || roles & kReturnsValue;
  const bool is_bracketed = is_early && roles & kBracketed;
  if (is_early) ++process->journaled[target.function];
  if (is_bracketed) announce(Notice(kCallBegins));
  self.caller = {caller, (uint64_t)stack, registers[kRegisters]};
  const uint64_t stack_key = needs_stack ? note_stack(self.caller, self.pid == self.tid) : 0;
  prepare(call, target.function);
  describe(call, function, words, is_early || may_change);
  if (needs_stack) call.stack = id_of(stack_key), call.start_ns = now_ns();
  if (target.part.step) kernels::before(target.part.step, words);
  enter(*record);

  self.in_call = true;
  self.gives_back = roles & (kGivesBack | kFreesToPool);
  if (target.reuse) second = reuse::with_gap(target.reuse, second);
  const uint64_t result = target.reuse ? reuse::around(target.reuse, words, call_hip) : call_hip();
  self.gives_back = false;
  if (roles & kAlways && int32_t(result) == 0 && !load(process->has_named_gpus)) name_gpus(target.library);
  self.in_call = false;

  call.code = roles & kReturnsValue ? 0 : int32_t(result);
  record->answers += call.code != kNotReady;
  const bool failed = call.code != 0 && call.code != kNotReady;
  if (roles & kSetsDevice && !failed) record->device = words[0];
  if (target.part.step) kernels::after(target.part.step, words, call.code == 0);
  readings::after(roles, words, failed,
                  roles & kAllocates && !failed && words[0] ? value_at<uint64_t>(words[0]) : 0);
  const bool is_wanted = is_news(target.function, failed) || is_early || is_measured;
  if (is_wanted || (may_change && call.code != kNotReady))
    report(call, target, words, {is_wanted, may_change, stack_key});
  store(record->sequence, record->sequence + 1);
  if (is_bracketed) {
    announce(Notice(kCallEnded));
  } else if (roles & kShares) {
    pause_for_watcher();
  }
  if (roles & kMeasuredAlone && !failed) readings::ask(function);
  // Handlers run last to first, so ours runs before those with which the first call has set HIP up.
  if (!exit_hooked && libc.at_exit) exit_hooked = true, libc.at_exit(endings::at_exit, nullptr, nullptr);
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
  .irp register, %rbp, %r9, %r8, %rcx, %rdx, %rsi, %rdi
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

EXPORT unsigned la_objopen(link_map* map, Lmid_t space, uintptr_t* /*cookie*/) {
  const char* name = last_part_of(map->l_name);
  const bool is_program = !name[0], is_hip = starts_with(name, "libamdhip64");
  const bool is_libc = space == LM_ID_BASE && same(name, "libc.so.6");
  // A program that uses a variable of the C library's has its own copy, which comes first.
  if ((is_libc || is_program) && !libc.environment) libc.environment = (char***)address_of(map, "__environ");
  const Library* library = note_library(map);
  if (!library) return 0;
  if (is_program || starts_with(name, "libpython3")) python::look_in(*library);
  if (is_libc) redirect(*library, replacement_in_libc);
  if ((is_hip || starts_with(name, "libhsa-runtime64")) && open_board()) {
    if (!signal_stacks) signal_stacks = reserve<char>(kThreads * kSignalStack);
    redirect(*library, stub_for);
  }
  if (is_hip) hip_code = {library->code_start, library->code_end};
  return 0;
}

// Its stubs go on working until another library needs them, since this is also called at exit.
EXPORT unsigned la_objclose(uintptr_t* cookie) {
  for (Target& target : targets)
    if (board && (uintptr_t)target.library == *cookie) target.library = nullptr;
  for (uint32_t index = 0; index < library_count; ++index) {
    Library& library = libraries[index];
    if ((uintptr_t)library.map != *cookie) continue;
    if (&library == python::interpreter.library) python::interpreter.layout = nullptr;
    store(library.map, nullptr);
    add(libraries_closed, 1);
    if (board && !process->exiting) unwinder::forget(library);
  }
  return 0;
}

EXPORT void la_preinit(uintptr_t* /*cookie*/) {
  for (const int number : endings::kFatalSignals)
    if (libc.set_action && libc.set_handler) endings::stand_in_for_default(number);
}

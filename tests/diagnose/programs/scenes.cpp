// Small programs that behave, or misbehave, as users' do. They need no HIP headers.
#include <dlfcn.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

#define HIP(name, ...) call(#name, ##__VA_ARGS__)

constexpr size_t MiB = 1 << 20, kSize = 256 * MiB;
void* const kNull = nullptr;

template <class... Arguments>
int call(const char* name, Arguments... arguments) {
  static void* library = dlopen("libamdhip64.so", RTLD_NOW);
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...);
}

void* allocate(size_t size) {
  void* pointer = nullptr;
  HIP(hipMalloc, &pointer, size);
  return pointer;
}

void* new_stream() {
  void* stream = nullptr;
  HIP(hipStreamCreate, &stream);
  return stream;
}

// ROCm 7.2.4 frees the memory only with its addresses.
void shrink_and_clean_up(void (*between)()) {
  const int properties[8] = {1, 0, 1};
  void *handle, *address;
  HIP(hipMemCreate, &handle, kSize, properties, 0ULL);
  HIP(hipMemAddressReserve, &address, kSize, 0ULL, kNull, 0ULL);
  HIP(hipMemMap, address, kSize, 0ULL, handle, 0ULL);
  HIP(hipMemUnmap, address, kSize);
  HIP(hipMemRelease, handle);
  between();
  HIP(hipMemAddressFree, address, kSize);
}

void map_and_release() {
  for (int round = 0; round < 2; ++round) shrink_and_clean_up([] {});
}

// Much memory stays in use, and none of it is ROCm's fault.
void hold_memory() {
  HIP(hipFree, allocate(kSize));
  allocate(kSize);
  std::vector<void*> small;
  for (int count = 0; count < 400; ++count) small.push_back(allocate(MiB / 2));
  for (size_t index = 0; index < small.size(); ++index)
    if (index % 4) HIP(hipFree, small[index]);
  void *pool, *pooled, *stream = new_stream();
  const unsigned long long everything = ~0ULL;
  HIP(hipDeviceGetDefaultMemPool, &pool, 0);
  HIP(hipMemPoolSetAttribute, pool, 4, &everything);
  HIP(hipMallocAsync, &pooled, kSize, stream);
  HIP(hipFreeAsync, pooled, stream);
  HIP(hipDeviceSynchronize);
}

struct Handle {
  char bytes[64];
};

// The exporter frees a buffer that the importer has open, and then goes on to close or to keep.
void share(bool closes) {
  int there[2], back[2];
  Handle handle;
  if (pipe(there) || pipe(back)) abort();
  if (fork() == 0) {
    void* buffer = allocate(kSize);
    HIP(hipIpcGetMemHandle, &handle, buffer);
    if (write(there[1], &handle, sizeof handle) < 0 || read(back[0], &handle, 1) < 0) abort();
    exit(0);
  }
  void* mapping;
  if (read(there[0], &handle, sizeof handle) < 0) abort();
  HIP(hipIpcOpenMemHandle, &mapping, handle, 1);
  if (write(back[1], "", 1) < 0) abort();
  wait(nullptr);
  if (closes) HIP(hipIpcCloseMemHandle, mapping);
}

void wait_for_callback(void (*callback)(void*)) {
  void* stream = new_stream();
  HIP(hipLaunchHostFunc, stream, callback, kNull);
  puts("waiting"), fflush(stdout);
  HIP(hipStreamSynchronize, stream);
}

void ask_and_retry() {
  char attributes[64], *host = attributes;
  void* pointer;
  HIP(hipPointerGetAttribute, attributes, 2, host);
  HIP(hipGetLastError);
  HIP(hipGetErrorString, 1);
  void* hoard = allocate(40960 * MiB);
  if (HIP(hipMalloc, &pointer, 40960 * MiB) == 0) abort();
  HIP(hipFree, hoard);
  HIP(hipMalloc, &pointer, 40960 * MiB);
}

void abort_when_stuck() {
  wait_for_callback([](void*) { std::thread([] { sleep(6), abort(); }).join(); });
}

// Its threads go at once, but the process stays until its memory has been taken down.
void make_death_slow() {
  mmap(nullptr, 2048 * MiB, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
}

void die_slowly_at_work() {
  make_death_slow();
  wait_for_callback([](void*) { alarm(3), sleep(60); });
}

void die_slowly_when_stuck() {
  make_death_slow();
  std::thread(wait_for_callback, [](void*) { alarm(5), pause(); }).detach();
  for (;;) sleep(1);
}

void my_own_bug() { *static_cast<volatile int*>(kNull) = 1; }

void crash_beside_a_call() {
  std::thread([] { wait_for_callback([](void*) { sleep(60); }); }).detach();
  allocate(MiB), usleep(500000);
  my_own_bug();
}

int recurse(int depth) { return depth < 0 ? 0 : recurse(depth + 1) + 1; }

void crash_in_a_child() {
  if (fork() == 0) allocate(MiB), HIP(hipStreamCreate, reinterpret_cast<void*>(8));
  wait(nullptr);
}

void poll_for_input() {
  allocate(MiB);
  epoll_event event{EPOLLIN, {}};
  const int poller = epoll_create1(0);
  epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event);
  puts("waiting"), fflush(stdout);
  printf("epoll_wait gave %d\n", epoll_wait(poller, &event, 1, -1));
}

// ROCm 7.2.4 never frees a buffer that was exported.
void export_and_free(int device) {
  Handle handle;
  HIP(hipSetDevice, device);
  void* buffer = allocate(kSize);
  HIP(hipIpcGetMemHandle, &handle, buffer);
  HIP(hipFree, buffer);
}

// Two ranks, of which each sees one GPU. They take turns, and the first keeps its memory.
void one_gpu_each(bool exports) {
  const char* variable = getenv("VARIABLE");
  int ready[2];
  char byte;
  if (pipe(ready)) abort();
  if (fork() == 0) {
    setenv(variable, "1", 1);
    if (read(ready[0], &byte, 1) < 0) abort();
    if (exports) export_and_free(0);
    else HIP(hipFree, allocate(kSize));
    exit(0);
  }
  setenv(variable, "0", 1);
  allocate(kSize);
  if (write(ready[1], "", 1) < 0) abort();
  wait(nullptr);
}

// The parent succeeds, whatever becomes of its child.
void lose_a_child(bool on_purpose) {
  int ready[2];
  char byte;
  if (pipe(ready)) abort();
  const pid_t child = fork();
  allocate(MiB);
  if (child == 0 && write(ready[1], "", 1) > 0) on_purpose ? pause() : raise(SIGKILL);
  if (on_purpose && read(ready[0], &byte, 1) > 0) kill(child, SIGKILL);
  wait(nullptr);
}

// Go ends so after a crash.
void catch_crash() {
  allocate(MiB);
  signal(SIGSEGV, [](int) { syscall(SYS_exit_group, 2); });
  HIP(hipStreamCreate, reinterpret_cast<void*>(8));
}

void export_pitched() {
  void* buffer;
  size_t pitch;
  char handle[64];
  HIP(hipMallocPitch, &buffer, &pitch, MiB, size_t{256});
  HIP(hipIpcGetMemHandle, handle, buffer);
  HIP(hipFree, buffer);
}

// The child fails of a call, after it has got over another. Its parent takes no notice.
void fail_in_a_child() {
  if (fork() == 0) HIP(hipSetDevice, 9), allocate(MiB), exit(HIP(hipFree, reinterpret_cast<void*>(8)));
  wait(nullptr);
}

void ask_for_free_memory() {
  size_t free, total;
  HIP(hipMemGetInfo, &free, &total);
}

// Of three events, `destroyed` are.
void export_events(int destroyed) {
  for (int number = 0; number < 3; ++number) {
    void* event;
    Handle handle;
    HIP(hipEventCreateWithFlags, &event, 6);
    HIP(hipIpcGetEventHandle, &handle, event);
    if (number < destroyed) HIP(hipEventDestroy, event);
  }
}

// It maps pages of its own where the pinned ones were.
void pin_and_free() {
  void* pinned;
  HIP(hipHostMalloc, &pinned, 64 * MiB, 0);
  memset(pinned, 1, 64 * MiB);
  HIP(hipHostFree, pinned);
  mmap(pinned, 64 * MiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
}

void export_small_buffers() {
  for (int round = 0; round < 3; ++round) {
    Handle handle;
    void* buffer = allocate(4 * MiB);
    HIP(hipIpcGetMemHandle, &handle, buffer);
    HIP(hipFree, buffer);
  }
}

volatile unsigned* flag;

// Meanwhile a child waits for a word from its parent.
void wait_for_flag(void (*beside)()) {
  int word[2];
  char byte;
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, word)) abort();
  if (fork() == 0) close(word[0]), allocate(MiB), exit(read(word[1], &byte, 1));
  void* stream = new_stream();
  HIP(hipHostMalloc, &flag, size_t{4096}, 0);
  *flag = 0;
  HIP(hipStreamWaitValue32, stream, flag, 1, 1, ~0U);
  std::thread(beside).detach();
  HIP(hipStreamSynchronize, stream);
}

// The stream answers a moment after this thread has ended, as on a busy machine.
void set_flag_late() {
  sleep(4);
  signal(SIGALRM, [](int) { *flag = 1; });
  ualarm(250000, 0);
}

// No thread is left to set the flag, but another stream does so after much work.
void set_flag_after_work() {
  void *stream = new_stream(), *buffer = allocate(64 * MiB);
  for (int round = 0; round < 40; ++round) HIP(hipMemsetD16Async, buffer, round, 32 * MiB, stream);
  HIP(hipStreamWriteValue32, stream, flag, 1, 0);
}

volatile int count;

void poll_for_ever(void*) {
  while (!count) usleep(1000);
}

// All that changes is in memory.
void count_naps(void*) {
  while (++count < 400) usleep(10000);
}

void wait_for_each_other() {
  int there[2], back[2];
  char byte;
  if (pipe(there) || pipe(back)) abort();
  const int input = fork() ? back[0] : there[0];
  allocate(MiB);
  exit(read(input, &byte, 1));
}

// On ROCm 6.4.3 the exit calls through a pointer in freed memory.
void exit_with_a_mapping() {
  const int properties[8] = {1, 0, 1}, access[3] = {1, 0, 3};
  void *handle, *address;
  HIP(hipMemCreate, &handle, kSize, properties, 0ULL);
  HIP(hipMemAddressReserve, &address, kSize, 0ULL, kNull, 0ULL);
  HIP(hipMemMap, address, kSize, 0ULL, handle, 0ULL);
  HIP(hipMemSetAccess, address, kSize, access, 1UL);
}

void jump_wildly() { reinterpret_cast<void (*)()>(kNull)(); }

int main(int, char** arguments) {
  const std::map<std::string, void (*)()> scenes = {
      {"map-and-release", map_and_release},
      {"hold-memory", hold_memory},
      {"close-import", [] { share(true); }},
      {"keep-import", [] { share(false); }},
      {"slow-callback", [] { wait_for_callback([](void*) { sleep(3); }); }},
      {"slower-callback", die_slowly_at_work},
      {"stuck-callback", [] { wait_for_callback([](void*) { pause(); }); }},
      {"idle", [] { allocate(MiB), sleep(3); }},
      {"slow-exit", [] { atexit([] { sleep(3); }), allocate(MiB); }},
      {"ask-and-retry", ask_and_retry},
      {"watchdog", abort_when_stuck},
      {"slow-death", die_slowly_when_stuck},
      {"crash-beside-a-call", crash_beside_a_call},
      {"crash-in-a-child", crash_in_a_child},
      {"overflow", [] { allocate(MiB), recurse(0); }},
      {"poll-for-input", poll_for_input},
      {"export-and-free", [] { export_and_free(0); }},
      {"export-on-second-gpu", [] { export_and_free(1); }},
      {"one-gpu-each", [] { one_gpu_each(false); }},
      {"one-gpu-each-exporting", [] { one_gpu_each(true); }},
      {"killed", [] { allocate(MiB), raise(SIGKILL); }},
      {"child-is-killed", [] { lose_a_child(false); }},
      {"child-is-dismissed", [] { lose_a_child(true); }},
      {"catch-crash", catch_crash},
      {"export-pitched", export_pitched},
      {"fail-in-a-child", fail_in_a_child},
      {"shrink-and-clean-up", [] { shrink_and_clean_up([] { HIP(hipDeviceSynchronize); }); }},
      {"shrink-and-work", [] { shrink_and_clean_up([] { allocate(MiB); }); }},
      {"shrink-and-look", [] { shrink_and_clean_up(ask_for_free_memory); }},
      {"pin-and-free", pin_and_free},
      {"export-small-buffers", export_small_buffers},
      {"keep-events", [] { export_events(0); }},
      {"destroy-some-events", [] { export_events(2); }},
      {"flag-never-set", [] { wait_for_flag([] {}); }},
      {"flag-set-late", [] { wait_for_flag(set_flag_late); }},
      {"flag-set-by-the-gpu", [] { wait_for_flag(set_flag_after_work); }},
      {"polling-callback", [] { wait_for_callback(poll_for_ever); }},
      {"counting-callback", [] { wait_for_callback(count_naps); }},
      {"wait-for-each-other", wait_for_each_other},
      {"exit-with-a-mapping", exit_with_a_mapping},
      {"own-crash-at-exit", [] { atexit(jump_wildly), allocate(MiB); }},
  };
  scenes.at(arguments[1])();
}

// What stands in for a C library, and the few functions that we borrow from the program's.
#pragma once
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>

#include "../_runtimes/freestanding.h"

#define PER_THREAD __attribute__((tls_model("initial-exec"))) __thread

namespace {

struct {
  int (*at_exit)(void (*)(void*, int), void*, void*);
  int (*read_clock)(clockid_t, timespec*);
  int (*set_action)(int, const struct sigaction*, struct sigaction*);
  sighandler_t (*set_handler)(int, sighandler_t);
  int (*kill)(pid_t, int);
  int (*kill_group)(pid_t, int);
  int (*set_variable)(const char*, const char*, int);
  int (*unset_variable)(const char*);
  int (*flush)(FILE*);
  size_t (*write)(const void*, size_t, size_t, FILE*);
  pid_t (*fork)();
  int (*set_stack_size)(pthread_attr_t*, size_t);
  char*** environment;
} libc;

struct Bytes {
  const void* start = nullptr;
  uint64_t size = 0;
};

template <class T>
T load(const T& value) {
  return __atomic_load_n(&value, __ATOMIC_ACQUIRE);
}

template <class T, class V>
void store(T& place, V value) {
  __atomic_store_n(&place, value, __ATOMIC_RELEASE);
}

template <class T>
T add(T& place, int64_t amount) {
  return __atomic_add_fetch(&place, amount, __ATOMIC_SEQ_CST);
}

template <class T>
T value_at(uint64_t address) {
  T value;
  __builtin_memcpy(&value, (const void*)address, sizeof value);
  return value;
}

void copy(void* to, const void* from, uint64_t size) {
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

bool same(const char* text, const char* other) {
  return starts_with(text, other) && starts_with(other, text);
}

Bytes bytes_of(const char* text) { return {text, uint64_t(end_of(text) - text)}; }

const char* last_part_of(const char* path) {
  const char* name = end_of(path);
  while (name > path && name[-1] != '/') --name;
  return name;
}

uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15 + 1;
  return hash ^ hash >> 32;
}

uint64_t hash_of(Bytes bytes, uint64_t hash = 0) {
  uint64_t address = (uint64_t)bytes.start;
  const uint64_t end = address + bytes.size;
  for (hash = mix(hash, bytes.size); address + 8 <= end; address += 8)
    hash = mix(hash, value_at<uint64_t>(address));
  for (; address < end; ++address) hash = mix(hash, value_at<uint8_t>(address));
  return hash;
}

// Linux reads the mask before it refuses the request. Unlike process_vm_readv, no sandbox forbids this call.
bool is_readable(uint64_t address, uint64_t size) {
  if (address < kPage || address + size < address) return false;
  for (uint64_t page = address - address % kPage; page < address + size; page += kPage)
    if (kernel(SYS_rt_sigprocmask, -1, page, 0, sizeof(uint64_t)) != -EINVAL) return false;
  return true;
}

// Null if there is no room. Its pages cost nothing until they are used.
template <class T>
T* reserve(uint64_t count = 1) {
  const long start = kernel(SYS_mmap, 0, count * sizeof(T), PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
  return start < 0 ? nullptr : (T*)start;
}

uint64_t now_ns() {
  timespec now{};
  libc.read_clock ? libc.read_clock(CLOCK_MONOTONIC, &now) : kernel(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000ULL + now.tv_nsec;
}

}  // namespace

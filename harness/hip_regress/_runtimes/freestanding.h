// What a library needs that the dynamic loader opens before any C library. It is for x86-64.
#pragma once
#include <elf.h>
#include <sys/mman.h>

constexpr uint64_t kPage = 4096;

// Not a template, in which g++ 10 ignores the registers' names.
inline long system_call(long call, long a, long b, long c, long d, long e, long f) {
  register long r10 asm("r10") = d;
  register long r8 asm("r8") = e;
  register long r9 asm("r9") = f;
  asm volatile("syscall"
               : "+a"(call)
               : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return call;
}

template <class A, class B = long, class C = long>
long kernel(long call, A a, B b = 0, C c = 0, long d = 0, long e = 0, long f = 0) {
  return system_call(call, (long)a, (long)b, (long)c, d, e, f);
}

inline const char* end_of(const char* text, char separator = '\0') {
  while (*text && *text != separator) ++text;
  return text;
}

inline bool starts_with(const char* text, const char* prefix) {
  while (*prefix && *text == *prefix) ++text, ++prefix;
  return !*prefix;
}

// Returns the new end, which is terminated.
inline char* append(char* to, const char* from, const char* end = nullptr) {
  while (*from && from != end) *to++ = *from++;
  *to = '\0';
  return to;
}

inline char** variable(char** environment, const char* prefix) {
  for (; *environment; ++environment)
    if (starts_with(*environment, prefix)) return environment;
  return nullptr;
}

inline long protection_of(const Elf64_Phdr& segment) {
  return PROT_READ | (segment.p_flags & PF_W ? PROT_WRITE : 0) | (segment.p_flags & PF_X ? PROT_EXEC : 0);
}

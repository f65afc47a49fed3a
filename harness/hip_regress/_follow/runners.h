// Overhears test runners as they say which test begins or has ended. tests.py makes sense of it.
//
// pytest sets a variable. GoogleTest and ctest only print it, and are often linked statically and stripped.
#pragma once
#include "journal.h"
#include "libraries.h"

namespace {
namespace runners {

constexpr char kPytestVariable[] = "PYTEST_CURRENT_TEST";
constexpr int kLineBuffered = 0x200;  // among the flags of glibc's FILE
constexpr uint64_t kLongestLine = 4096;

uint64_t inherited_test, last_mark;

void report(Event event, Bytes text) {
  if (text.size <= kLongestTail && open_board()) write_to_journal(Notice(event), text);
}

uint64_t hash_of_test_in(char** environment) {
  char** entry = environment ? variable(environment, "PYTEST_CURRENT_TEST=") : nullptr;
  return entry ? hash_of(bytes_of(*entry + sizeof kPytestVariable)) : 0;
}

// A test's child that sets what it has inherited is no runner.
int set_variable(const char* name, const char* value, int overwrites) {
  if (name && value && same(name, kPytestVariable)) {
    const uint64_t test = hash_of(bytes_of(value));
    if (test != inherited_test && test != hash_of_test_in(libc.environment ? *libc.environment : nullptr))
      report(kPytest, bytes_of(value));
  }
  return libc.set_variable(name, value, overwrites);
}

int unset_variable(const char* name) {
  if (name && same(name, kPytestVariable)) report(kPytest, {});
  return libc.unset_variable(name);
}

// On a terminal the line has been written already, but still lies at the start of the buffer.
Bytes last_line_of(const FILE& stream) {
  const char *first = stream._IO_buf_base, *limit = stream._IO_buf_end, *end = stream._IO_write_ptr;
  if (!first || end < first || end > limit) return {};
  if (end == first && stream._flags & kLineBuffered)
    while (end < limit && *end++ != '\n') {
    }
  if (end == first || *--end != '\n') return {};
  const char* start = end;
  while (start > first && start[-1] != '\n') --start;
  return {start, uint64_t(end - start)};
}

// GoogleTest flushes after each of these lines. A test's own output may have left a line unfinished.
int flush(FILE* stream) {
  const Bytes line = stream && stream->_fileno == STDOUT_FILENO ? last_line_of(*stream) : Bytes{};
  for (uint64_t index = 0; index + 12 < line.size; ++index) {
    const char* mark = (const char*)line.start + index;
    if (*mark != '[' || !(starts_with(mark, "[ RUN      ]") || starts_with(mark, "[       OK ]") ||
                          starts_with(mark, "[  FAILED  ]") || starts_with(mark, "[  SKIPPED ]")))
      continue;
    // The same line may be found again, even by a test's child.
    const Bytes said{mark, line.size - index};
    if (last_mark != hash_of(said)) last_mark = hash_of(said), report(kGoogleTest, said);
  }
  return libc.flush(stream);
}

size_t write_as_ctest(const void* start, size_t size, size_t count, FILE* stream) {
  const uint64_t all = size * count, kept = all < kLongestLine ? all : kLongestLine;
  if (all && stream->_fileno == STDOUT_FILENO) report(kCtest, {(const char*)start + all - kept, kept});
  return libc.write(start, size, count, stream);
}

pid_t fork_as_ctest() {
  const uint32_t parent = open_board() ? public_id(kernel(SYS_getpid, 0)) : 0;
  const pid_t child = libc.fork();
  if (child == 0 && parent) write_to_journal(Notice(kCtestChild, 0, parent));
  return child;
}

bool is_ctest() { return same(last_part_of(libraries[0].path), "ctest"); }

uint64_t replacement(const char* name, uint64_t address) {
  if (same(name, "setenv")) return wrap(libc.set_variable, address, set_variable);
  if (same(name, "unsetenv")) return wrap(libc.unset_variable, address, unset_variable);
  if (same(name, "fflush")) return wrap(libc.flush, address, flush);
  if (same(name, "fwrite") && is_ctest()) return wrap(libc.write, address, write_as_ctest);
  if (same(name, "fork") && is_ctest()) return wrap(libc.fork, address, fork_as_ctest);
  return address;
}

}  // namespace runners
}  // namespace

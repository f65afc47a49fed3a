// Preloaded with dropped_files.cpp. It writes down which HIP a process has, in the ledger that loaded_hip.py reads.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

namespace {

char ledger[PATH_MAX];

int note_if_hip(dl_phdr_info* library, size_t /*size*/, void* /*unused*/) {
  char path[PATH_MAX];
  const char* slash = strrchr(library->dlpi_name, '/');
  if (!slash || !strstr(slash, "libamdhip64") || !realpath(library->dlpi_name, path)) return 0;
  // The ledger exists only if somebody will read it.
  const int file = open(ledger, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file >= 0) {
    dprintf(file, "%s%c", path, '\0');
    close(file);
  }
  return 0;
}

// The end sees what was loaded with dlopen. The start is for a program that never reaches its end.
__attribute__((destructor)) void note_libraries() {
  const int earlier_error = errno;
  dl_iterate_phdr(note_if_hip, nullptr);
  errno = earlier_error;
}

__attribute__((constructor)) void start() {
  if (const char* folder = getenv("HIP_REGRESS_OWNER")) snprintf(ledger, sizeof ledger, "%s/loaded-hip", folder);
  note_libraries();
}

}  // namespace

// Preloaded into every process that we start. It writes down each file that the runtime's own code creates,
// in the ledger that _wire/leftovers.py reads. No other file is ever removed.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace {

constexpr const char* kRuntimes[] = {"libamdhip64", "libcuda.so"};

char ledger[PATH_MAX];

bool is_in_runtime(const void* address) {
  Dl_info place{};
  if (!dladdr(address, &place) || !place.dli_fname) return false;
  const char* slash = strrchr(place.dli_fname, '/');
  for (const char* runtime : kRuntimes)
    if (strncmp(slash ? slash + 1 : place.dli_fname, runtime, strlen(runtime)) == 0) return true;
  return false;
}

void note(int created, const char* folder, const char* name) {
  const int earlier_error = errno;
  struct stat status;
  const int file = fstat(created, &status) == 0 ? open(ledger, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
  if (file >= 0) {
    dprintf(file, "%lu %s%s\n", static_cast<unsigned long>(status.st_ino), folder, name);
    close(file);
  }
  errno = earlier_error;
}

}  // namespace

// The program may change its environment later. A worker calls this again, once it has its own case's.
extern "C" __attribute__((constructor)) void hip_regress_find_ledger() {
  if (const char* folder = getenv("HIP_REGRESS_OWNER")) snprintf(ledger, sizeof ledger, "%s/created-files", folder);
}

extern "C" int shm_open(const char* name, int flags, mode_t mode) {
  const auto next = reinterpret_cast<decltype(&shm_open)>(dlsym(RTLD_NEXT, "shm_open"));
  if (flags & O_CREAT && is_in_runtime(__builtin_return_address(0))) {
    // HIP opens an existing file with the same flags, and only O_EXCL tells that this one is new.
    const int created = next(name, flags | O_EXCL, mode);
    if (created >= 0) {
      note(created, "/dev/shm/", name + strspn(name, "/"));
      return created;
    }
  }
  return next(name, flags, mode);
}

extern "C" int mkstemp(char* name) {
  const int created = reinterpret_cast<decltype(&mkstemp)>(dlsym(RTLD_NEXT, "mkstemp"))(name);
  if (created >= 0 && name[0] == '/' && is_in_runtime(__builtin_return_address(0))) note(created, "", name);
  return created;
}

// A program that is built with AddressSanitizer would otherwise refuse to start after a preloaded library.
extern "C" const char* __asan_default_options() { return "verify_asan_link_order=0"; }

// Replaces libc's functions that take a path, in every spelling that programs built since 2014 link to.
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <climits>
#include <cstdarg>
#include <cstdio>

#include "abi/drm.h"
#include "preload/proc_files.h"
#include "preload/redirect.h"
#include "preload/session.h"

namespace vgpu::preload {
namespace {

constexpr unsigned kKfdMajor = 511;

// libdrm insists on character devices.
int as_device(int result, struct stat* status) {
  const std::optional<Node> node = result == 0 ? node_of(status->st_dev, status->st_ino) : std::nullopt;
  if (node) {
    status->st_mode = S_IFCHR | (status->st_mode & ALLPERMS);
    status->st_rdev =
        node->is_kfd ? makedev(kKfdMajor, 0) : makedev(drm::kMajor, config()->cards[node->gpu].render_minor);
  }
  return result;
}

// Since glibc 2.33 stat and its kin are plain functions. Before, they were wrappers around the forms with a
// version, which newer libraries keep but dlsym does not find. The system call serves both.
int stat_at(int folder, const char* path, struct stat* status, int flags) {
  return as_device(static_cast<int>(syscall(SYS_newfstatat, folder, Redirected(path).path(), status, flags)),
                   status);
}

int stat_open(int fd, struct stat* status) {
  return as_device(static_cast<int>(syscall(SYS_fstat, fd, status)), status);
}

bool takes_mode(int flags) { return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE; }

}  // namespace

#define VGPU_INSPECTED Redirected(path).path()
#define VGPU_OPENED Redirected(path, Redirected::kOpen).path()
#define VGPU_OPENED_AT Redirected(path, Redirected::kOpen, folder).path()

#define VGPU_READ_MODE                                                   \
  va_list arguments;                                                     \
  va_start(arguments, flags);                                            \
  const mode_t mode = takes_mode(flags) ? va_arg(arguments, mode_t) : 0; \
  va_end(arguments)

// On 64-bit Linux the functions whose names end in 64 have the same signatures and layouts.
#define VGPU_REPLACE_OPENS(suffix)                                                     \
  VGPU_REPLACE(int, open##suffix, (const char* path, int flags, ...)) {                \
    VGPU_READ_MODE;                                                                    \
    return VGPU_NEXT(open##suffix)(VGPU_OPENED, flags, mode);                          \
  }                                                                                    \
  VGPU_REPLACE(int, openat##suffix, (int folder, const char* path, int flags, ...)) {  \
    VGPU_READ_MODE;                                                                    \
    return VGPU_NEXT(openat##suffix)(folder, VGPU_OPENED_AT, flags, mode);             \
  }                                                                                    \
  VGPU_REPLACE(int, __open##suffix##_2, (const char* path, int flags)) {               \
    return VGPU_NEXT(__open##suffix##_2)(VGPU_OPENED, flags);                          \
  }                                                                                    \
  VGPU_REPLACE(int, __openat##suffix##_2, (int folder, const char* path, int flags)) { \
    return VGPU_NEXT(__openat##suffix##_2)(folder, VGPU_OPENED_AT, flags);             \
  }                                                                                    \
  VGPU_REPLACE(std::FILE*, fopen##suffix, (const char* path, const char* mode)) {      \
    return VGPU_NEXT(fopen##suffix)(VGPU_OPENED, mode);                                \
  }

#define VGPU_REPLACE_STATS(suffix)                                                                     \
  VGPU_REPLACE(int, stat##suffix, (const char* path, struct stat* status)) {                           \
    return stat_at(AT_FDCWD, path, status, 0);                                                         \
  }                                                                                                    \
  VGPU_REPLACE(int, __xstat##suffix, (int, const char* path, struct stat* status)) {                   \
    return stat_at(AT_FDCWD, path, status, 0);                                                         \
  }                                                                                                    \
  VGPU_REPLACE(int, lstat##suffix, (const char* path, struct stat* status)) {                          \
    return stat_at(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);                                       \
  }                                                                                                    \
  VGPU_REPLACE(int, __lxstat##suffix, (int, const char* path, struct stat* status)) {                  \
    return stat_at(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);                                       \
  }                                                                                                    \
  VGPU_REPLACE(int, fstatat##suffix, (int folder, const char* path, struct stat* status, int flags)) { \
    return stat_at(folder, path, status, flags);                                                       \
  }                                                                                                    \
  VGPU_REPLACE(int, __fxstatat##suffix,                                                                \
               (int, int folder, const char* path, struct stat* status, int flags)) {                  \
    return stat_at(folder, path, status, flags);                                                       \
  }                                                                                                    \
  VGPU_REPLACE(int, fstat##suffix, (int fd, struct stat* status)) { return stat_open(fd, status); }    \
  VGPU_REPLACE(int, __fxstat##suffix, (int, int fd, struct stat* status)) { return stat_open(fd, status); }

// NOLINTBEGIN(clang-analyzer-valist.Uninitialized): the check misses va_start in all but its first file
VGPU_REPLACE_OPENS()
VGPU_REPLACE_OPENS(64)
// NOLINTEND(clang-analyzer-valist.Uninitialized)
VGPU_REPLACE_STATS()
VGPU_REPLACE_STATS(64)

VGPU_REPLACE(int, statx, (int folder, const char* path, int flags, unsigned mask, void* status)) {
  return VGPU_NEXT(statx)(folder, VGPU_INSPECTED, flags, mask, status);
}

VGPU_REPLACE(DIR*, opendir, (const char* path)) { return VGPU_NEXT(opendir)(VGPU_INSPECTED); }

VGPU_REPLACE(int, scandir, (const char* path, void* entries, void* filter, void* order)) {
  return VGPU_NEXT(scandir)(VGPU_INSPECTED, entries, filter, order);
}

VGPU_REPLACE(int, scandir64, (const char* path, void* entries, void* filter, void* order)) {
  return vgpu_scandir(path, entries, filter, order);
}

VGPU_REPLACE(int, access, (const char* path, int mode)) { return VGPU_NEXT(access)(VGPU_INSPECTED, mode); }

VGPU_REPLACE(int, faccessat, (int folder, const char* path, int mode, int flags)) {
  return VGPU_NEXT(faccessat)(folder, VGPU_INSPECTED, mode, flags);
}

VGPU_REPLACE(ssize_t, readlinkat, (int folder, const char* path, char* target, std::size_t size)) {
  const ssize_t length = VGPU_NEXT(readlinkat)(folder, VGPU_INSPECTED, target, size);
  if (length <= 0 || *target != '/' || !may_be_proc_file(path)) return length;
  // An open device file shows in /proc/PID/fd under its usual name. In a container, amd-smi goes by that.
  struct stat status{};
  if (stat_at(folder, path, &status, 0) != 0) return length;
  const std::optional<Node> node = node_of(status.st_dev, status.st_ino);
  return node ? static_cast<ssize_t>(path_of(*node).copy(target, size)) : length;
}

VGPU_REPLACE(ssize_t, readlink, (const char* path, char* target, std::size_t size)) {
  return vgpu_readlinkat(AT_FDCWD, path, target, size);
}

VGPU_REPLACE(char*, __realpath_chk, (const char* path, char* resolved, std::size_t size)) {
  const Redirected redirected(path);
  return redirected.restore(VGPU_NEXT(__realpath_chk)(redirected.path(), resolved, size));
}

// dlsym may find the oldest realpath, which cannot allocate the result.
VGPU_REPLACE(char*, realpath, (const char* path, char* resolved)) {
  return vgpu___realpath_chk(path, resolved, PATH_MAX);
}

}  // namespace vgpu::preload

#include "base/errors.h"

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace vgpu {

std::string format(const char* pattern, ...) {
  std::array<char, 512> text{};
  va_list arguments;
  va_start(arguments, pattern);
  // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): the check misses va_start in all but its first file
  std::vsnprintf(text.data(), text.size(), pattern, arguments);
  va_end(arguments);
  return text.data();
}

void unimplemented(const std::string& what) { throw Fault(what + " is not implemented"); }

void host_failed(const std::string& action) {
  const int error = errno;
  const bool full = error == ENOSPC || error == EDQUOT;
  throw Fault("cannot " + action + ": " + std::strerror(error) +
              (full ? "; free some space, or set TMPDIR to a larger disk" : ""));
}

}  // namespace vgpu

// The two ways in which a request fails: as the real driver's would, or through a failure of ours.
#pragma once

#include <stdexcept>
#include <string>

namespace vgpu {

// What the real driver answers too. The caller gets it in errno.
struct Refusal {
  int error;
};

// The virtual GPU lacks something, or the host failed it. It is reported, and voids the verdict.
class Fault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[gnu::format(printf, 1, 2)]] std::string format(const char* pattern, ...);

[[noreturn]] void unimplemented(const std::string& what);

// Throws a Fault that names errno.
[[noreturn]] void host_failed(const std::string& action);

inline void require(bool condition, int error) {
  if (!condition) throw Refusal{error};
}

}  // namespace vgpu

// The one file through which processes agree on what is alive.
//
// Every buffer and IPC handle has a serial number, and a process holds it by a read lock on that byte of the
// ledger. The kernel drops the locks when the process ends, however it ends, and they cost one descriptor in
// all. (A lock kept alive by a mapping would cost none, but overlayfs drops it with the descriptor.)
#pragma once

#include <fcntl.h>

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/posix.h"

namespace vgpu {

// Locks that belong to the open file, not to the process. `command` is F_OFD_SETLK or F_OFD_SETLKW.
bool lock_byte(int fd, int command, short type, std::uint64_t byte);
// The type of another open file's lock on `byte`, or F_UNLCK.
short lock_on_byte(int fd, std::uint64_t byte);

// Not thread-safe: BufferStore serialises its use.
class Ledger {
 public:
  static constexpr std::size_t kMaxGpus = 8;

  struct Totals {
    std::uint64_t last_serial;
    // Per GPU and domain, at least the bytes in use. Exact after a sweep, and only ever raised in between.
    std::array<std::array<std::uint64_t, 3>, kMaxGpus> ceiling;
  };

  explicit Ledger(const std::string& folder);

  // Changes the totals while no other process can.
  void update(const std::function<void(Totals&)>& change);
  std::uint64_t take_serial();

  void hold(std::uint64_t serial);
  // Whether that was this process's last hold.
  bool release(std::uint64_t serial);
  bool is_held(std::uint64_t serial) const;

  void register_process();
  std::vector<int> other_processes() const;

  // Runs `action` with room for one more descriptor: the real driver works at the process's limit too.
  void with_spare_descriptor(const std::function<void()>& action);

  // For a forked child, whose copies would keep the parent's holds alive.
  void close_descriptors();

 private:
  void find_processes(std::uint64_t first, std::uint64_t end, std::vector<int>& found) const;

  Descriptor file_;
  Descriptor spare_;
  std::unordered_map<std::uint64_t, unsigned> holds_;
};

}  // namespace vgpu

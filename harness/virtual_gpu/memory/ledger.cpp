#include "memory/ledger.h"

#include <cerrno>

#include "base/errors.h"

namespace vgpu {
namespace {

constexpr std::uint64_t kTotalsByte = 0;
constexpr std::uint64_t kFirstProcessByte = 1ULL << 60;
constexpr std::uint64_t kProcessLimit = 1ULL << 31;

struct flock range(short type, std::uint64_t first, std::uint64_t count) {
  struct flock lock{};
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  lock.l_start = static_cast<off_t>(first);
  lock.l_len = static_cast<off_t>(count);
  return lock;
}

struct flock any_lock_in(int fd, std::uint64_t first, std::uint64_t count) {
  struct flock lock = range(F_WRLCK, first, count);
  if (fcntl(fd, F_OFD_GETLK, &lock) != 0) host_failed("test a lock in the GPU's folder");
  return lock;
}

template <typename Action>
struct OnExit {
  explicit OnExit(Action on_exit) : action(on_exit) {}
  OnExit(const OnExit&) = delete;
  ~OnExit() { action(); }
  Action action;
};

}  // namespace

bool lock_byte(int fd, int command, short type, std::uint64_t byte) {
  struct flock lock = range(type, byte, 1);
  while (fcntl(fd, command, &lock) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

short lock_on_byte(int fd, std::uint64_t byte) { return any_lock_in(fd, byte, 1).l_type; }

Ledger::Ledger(const std::string& folder) : file_(open((folder + "/ledger").c_str(), O_RDWR | O_CLOEXEC)) {
  if (!file_) host_failed("open " + folder + "/ledger");
  spare_ = Descriptor(fcntl(file_.get(), F_DUPFD_CLOEXEC, 0));
}

void Ledger::update(const std::function<void(Totals&)>& change) {
  if (!lock_byte(file_.get(), F_OFD_SETLKW, F_WRLCK, kTotalsByte)) host_failed("lock the ledger");
  const OnExit unlock([&] { lock_byte(file_.get(), F_OFD_SETLK, F_UNLCK, kTotalsByte); });
  Totals totals{};
  if (pread(file_.get(), &totals, sizeof totals, 0) < 0) host_failed("read the ledger");
  change(totals);
  if (pwrite(file_.get(), &totals, sizeof totals, 0) != sizeof totals) host_failed("write the ledger");
}

std::uint64_t Ledger::take_serial() {
  std::uint64_t serial = 0;
  update([&](Totals& totals) { serial = ++totals.last_serial; });
  return serial;
}

void Ledger::hold(std::uint64_t serial) {
  if (!holds_.contains(serial) && !lock_byte(file_.get(), F_OFD_SETLK, F_RDLCK, serial)) {
    host_failed("hold a buffer");
  }
  ++holds_[serial];
}

bool Ledger::release(std::uint64_t serial) {
  if (--holds_[serial] > 0) return false;
  holds_.erase(serial);
  if (!lock_byte(file_.get(), F_OFD_SETLK, F_UNLCK, serial)) host_failed("release a buffer");
  return true;
}

bool Ledger::is_held(std::uint64_t serial) const {
  return holds_.contains(serial) || lock_on_byte(file_.get(), serial) != F_UNLCK;
}

void Ledger::register_process() { hold(kFirstProcessByte + static_cast<std::uint64_t>(host_pid())); }

std::vector<int> Ledger::other_processes() const {
  std::vector<int> found;
  find_processes(kFirstProcessByte, kFirstProcessByte + kProcessLimit, found);
  return found;
}

void Ledger::find_processes(std::uint64_t first, std::uint64_t end, std::vector<int>& found) const {
  if (first >= end) return;
  const struct flock lock = any_lock_in(file_.get(), first, end - first);
  if (lock.l_type == F_UNLCK) return;
  const auto byte = static_cast<std::uint64_t>(lock.l_start);
  find_processes(first, byte, found);
  found.push_back(static_cast<int>(byte - kFirstProcessByte));
  find_processes(byte + 1, end, found);
}

void Ledger::with_spare_descriptor(const std::function<void()>& action) {
  // Giving the spare up only at the limit keeps the process's own descriptor numbers undisturbed.
  const bool at_limit = !Descriptor(fcntl(file_.get(), F_DUPFD_CLOEXEC, 0));
  if (at_limit) spare_.reset();
  const OnExit restore([&] {
    if (!spare_) spare_ = Descriptor(fcntl(file_.get(), F_DUPFD_CLOEXEC, 0));
  });
  action();
}

void Ledger::close_descriptors() {
  file_.reset();
  spare_.reset();
}

}  // namespace vgpu

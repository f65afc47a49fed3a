#include "memory/store.h"

#include <dirent.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>

#include "base/errors.h"

namespace vgpu {
namespace {

// The least that amdgpu_amdkfd_reserve_mem_limit keeps back for page tables.
constexpr std::uint64_t kPageTableReserve = 8 << 20;
constexpr std::uint64_t kAvailabilityUnit = 2 << 20;
constexpr std::uint64_t kShortestSweepInterval = kNanosecondsPerSecond / 10;
constexpr std::uint64_t kDmabufByte = 0;

std::uint64_t live_bytes(const std::vector<Buffer>& buffers, unsigned gpu, Domain domain,
                         std::uint64_t unit) {
  std::uint64_t total = 0;
  for (const Buffer& buffer : buffers) {
    if (buffer.gpu == gpu && buffer.domain == domain && buffer.died_ns == 0)
      total += align_up(buffer.size, unit);
  }
  return total;
}

}  // namespace

std::vector<std::string> list_folder(const std::string& folder) {
  DIR* entries = opendir(folder.c_str());
  if (entries == nullptr) host_failed("list " + folder);
  std::vector<std::string> names;
  while (const dirent* entry = readdir(entries)) names.emplace_back(entry->d_name);
  closedir(entries);
  return names;
}

std::uint64_t BufferStore::capacity(Domain domain) const {
  return domain == Domain::kVram ? config_.vram - std::min(config_.vram, kPageTableReserve) : config_.gtt;
}

BufferRef BufferStore::create(Buffer wanted) {
  const std::lock_guard lock(mutex_);
  require(wanted.size <= capacity(wanted.domain), ENOMEM);
  wanted.serial = ledger_.take_serial();
  BufferRef buffer;
  // The file appears under the ledger's lock, or a sweep in between would lower the ceiling by its size.
  ledger_.update([&](Ledger::Totals& totals) {
    std::uint64_t& ceiling = totals.ceiling.at(wanted.gpu).at(static_cast<std::size_t>(wanted.domain));
    if (ceiling + wanted.size > capacity(wanted.domain) || now_ns() >= next_sweep_ns_) {
      ceiling = live_bytes(sweep(), wanted.gpu, wanted.domain, 1);
    }
    require(ceiling + wanted.size <= capacity(wanted.domain), ENOMEM);
    ceiling += wanted.size;
    buffer = hold(wanted);
    ledger_.with_spare_descriptor([&] {
      const Descriptor file(open(path(wanted).c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
      if (!file || ftruncate(file.get(), static_cast<off_t>(wanted.size)) != 0) {
        host_failed("create a buffer in " + config_.folder);
      }
    });
  });
  return buffer;
}

BufferRef BufferStore::hold(const Buffer& buffer) {
  ledger_.hold(buffer.serial);
  held_.emplace(buffer.serial, buffer);
  const auto release = [this](Buffer* dropped) noexcept {
    const std::unique_ptr<Buffer> owner(dropped);
    try {
      const std::lock_guard lock(mutex_);
      if (!ledger_.release(dropped->serial)) return;
      held_.erase(dropped->serial);
      reap(*dropped);
    } catch (const Fault& fault) {
      report_fault(config_.folder.c_str(), fault.what());
    }
  };
  return {new Buffer(buffer), release};
}

BufferRef BufferStore::find(std::uint64_t mmap_offset) {
  const std::lock_guard lock(mutex_);
  const auto found = held_.find(mmap_offset >> Buffer::kMmapOffsetShift);
  return found != held_.end() && found->second.mmap_offset() == mmap_offset ? hold(found->second) : nullptr;
}

void* BufferStore::map(const Buffer& buffer, void* address, std::uint64_t size, int protection, int flags,
                       std::uint64_t offset) {
  const std::lock_guard lock(mutex_);
  void* mapped = nullptr;
  ledger_.with_spare_descriptor([&] {
    const Descriptor file(open(path(buffer).c_str(), O_RDWR | O_CLOEXEC));
    if (!file) host_failed("open a buffer in " + config_.folder);
    mapped = mmap(address, size, protection, flags, file.get(), static_cast<off_t>(offset));
    if (mapped != MAP_FAILED) return;
    require(errno != EINVAL && errno != EEXIST, errno);
    host_failed("map a buffer");
  });
  return mapped;
}

int BufferStore::export_dmabuf(const Buffer& buffer, bool close_on_exec) {
  const std::lock_guard lock(mutex_);
  Descriptor file(open(path(buffer).c_str(), O_RDWR | (close_on_exec ? O_CLOEXEC : 0)));
  require(file || errno != EMFILE, EMFILE);
  if (!file || !lock_byte(file.get(), F_OFD_SETLKW, F_RDLCK, kDmabufByte)) host_failed("export a buffer");
  return file.release();
}

BufferRef BufferStore::import_dmabuf(int fd) {
  struct stat given{};
  require(fstat(fd, &given) == 0, EBADF);
  std::string target(PATH_MAX, '\0');
  const ssize_t length = readlink(format("/proc/self/fd/%d", fd).c_str(), target.data(), target.size());
  if (length < 0) host_failed("identify a descriptor through /proc");
  target.resize(static_cast<std::size_t>(length));
  const std::optional<Buffer> buffer = Buffer::parse(target.substr(target.rfind('/') + 1));
  struct stat ours{};
  require(buffer && stat(path(*buffer).c_str(), &ours) == 0, EINVAL);
  require(ours.st_dev == given.st_dev && ours.st_ino == given.st_ino, EINVAL);
  const std::lock_guard lock(mutex_);
  return hold(*buffer);
}

std::string BufferStore::metadata_path(const Buffer& buffer) const {
  return config_.folder + "/metadata/" + std::to_string(buffer.serial);
}

drm::Metadata BufferStore::metadata(const Buffer& buffer) {
  drm::Metadata found{};
  change_metadata(buffer, [&](const drm::Metadata& kept) { found = kept; });
  return found;
}

void BufferStore::change_metadata(const Buffer& buffer, const std::function<void(drm::Metadata&)>& change) {
  const std::lock_guard lock(mutex_);
  // The ledger's lock stands for the buffer's reservation.
  ledger_.update([&](Ledger::Totals&) {
    ledger_.with_spare_descriptor([&] {
      const Descriptor file(open(metadata_path(buffer).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
      drm::Metadata kept{};
      if (!file || pread(file.get(), &kept, sizeof kept, 0) < 0) host_failed("read a buffer's metadata");
      change(kept);
      if (pwrite(file.get(), &kept, sizeof kept, 0) != sizeof kept) host_failed("write a buffer's metadata");
    });
  });
}

std::uint64_t BufferStore::used(unsigned gpu, Domain domain) {
  const std::lock_guard lock(mutex_);
  std::uint64_t total = 0;
  for (const Buffer& buffer : sweep()) {
    if (buffer.gpu == gpu && buffer.domain == domain) total += buffer.size;
  }
  return total;
}

std::uint64_t BufferStore::available_vram(unsigned gpu) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t taken = live_bytes(sweep(), gpu, Domain::kVram, kAvailabilityUnit);
  const std::uint64_t limit = capacity(Domain::kVram);
  return (limit - std::min(limit, taken)) / kAvailabilityUnit * kAvailabilityUnit;
}

void BufferStore::with_spare_descriptor(const std::function<void()>& action) {
  const std::lock_guard lock(mutex_);
  ledger_.with_spare_descriptor(action);
}

void BufferStore::register_process() {
  const std::lock_guard lock(mutex_);
  ledger_.register_process();
}

std::vector<int> BufferStore::other_processes() {
  const std::lock_guard lock(mutex_);
  return ledger_.other_processes();
}

std::vector<Buffer> BufferStore::sweep() {
  const std::uint64_t start = now_ns();
  std::vector<std::string> names;
  ledger_.with_spare_descriptor([&] { names = list_folder(config_.folder + "/buffers"); });
  std::vector<Buffer> counted;
  for (const std::string& name : names) {
    if (std::optional<Buffer> buffer = Buffer::parse(name); buffer && !reap(*buffer))
      counted.push_back(*buffer);
  }
  // A buffer renamed during the listing can appear under both names.
  std::sort(counted.begin(), counted.end(), [](auto& a, auto& b) { return a.serial < b.serial; });
  const auto same = [](auto& a, auto& b) { return a.serial == b.serial; };
  counted.erase(std::unique(counted.begin(), counted.end(), same), counted.end());
  // However many buffers there are, routine sweeps take a small share of the time.
  const std::uint64_t end = now_ns();
  next_sweep_ns_ = end + std::max(kShortestSweepInterval, (end - start) * 20);
  return counted;
}

// Gives the pages back if nobody holds the buffer. Returns whether it has stopped counting.
bool BufferStore::reap(Buffer& buffer) {
  const std::string file_path = path(buffer);
  if (buffer.died_ns != 0) {
    if (now_ns() < buffer.died_ns + config_.free_delay_ns) return false;
    unlink(file_path.c_str());
    return true;
  }
  if (ledger_.is_held(buffer.serial)) return false;
  bool dead = true;
  ledger_.with_spare_descriptor([&] {
    const Descriptor file(open(file_path.c_str(), O_RDWR | O_CLOEXEC));
    if (!file && errno == ENOENT) return;
    if (!file) host_failed("open a buffer in " + config_.folder);
    // While we have the write lock no dma-buf exists, and none can be made: the ledger has the last word.
    if (!lock_byte(file.get(), F_OFD_SETLK, F_WRLCK, kDmabufByte)) {
      const bool being_reaped = lock_on_byte(file.get(), kDmabufByte) == F_WRLCK;
      dead = being_reaped && !ledger_.is_held(buffer.serial);
      return;
    }
    dead = !ledger_.is_held(buffer.serial);
    if (dead) bury(buffer, file.get());
    // A child forked just now shares the open file, so closing it would not unlock.
    lock_byte(file.get(), F_OFD_SETLK, F_UNLCK, kDmabufByte);
  });
  if (dead && config_.free_delay_ns != 0) buffer.died_ns = std::max<std::uint64_t>(buffer.died_ns, 1);
  return dead && config_.free_delay_ns == 0;
}

void BufferStore::bury(Buffer& buffer, int fd) {
  unlink(metadata_path(buffer).c_str());
  const std::string living = path(buffer);
  if (config_.free_delay_ns == 0) {
    unlink(living.c_str());
    return;
  }
  buffer.died_ns = now_ns();
  [[maybe_unused]] const int emptied = ftruncate(fd, 0);
  std::rename(living.c_str(), path(buffer).c_str());
}

}  // namespace vgpu

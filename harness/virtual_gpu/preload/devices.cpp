// Replaces ioctl, mmap, munmap and syscall, to hand the device files' calls to the driver.
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <atomic>
#include <cstdarg>

#include "driver/process.h"
#include "preload/session.h"

namespace vgpu::preload {
namespace {

// Never destroyed. Buffers are let go when the kernel closes the ledger's descriptor.
std::atomic<Process*> current_process = nullptr;

std::optional<Node> node_behind(int fd) {
  if (InDriver::now() || config() == nullptr) return std::nullopt;
  struct stat status{};
  return fstat(fd, &status) == 0 ? node_of(status.st_dev, status.st_ino) : std::nullopt;
}

// The device files are empty, so the file position is free to name the open file and its process. It
// survives dup, and spares us from replacing close and its kin.
std::uint64_t open_file_id(int fd) {
  constexpr int kPidShift = 20;
  static std::atomic<off_t> opened = 0;
  off_t position = lseek(fd, 0, SEEK_CUR);
  if (position == 0)
    position = lseek(fd, off_t{getpid()} << kPidShift | (opened += 2) % (1 << kPidShift), SEEK_SET);
  if (position < 0) host_failed("mark a device file");
  // As kfd_ioctl answers a forked child.
  require(position >> kPidShift == getpid(), EBADF);
  return static_cast<std::uint64_t>(position) & ~kAcquiredByKfd;
}

RenderFile acquire_render_file(int fd) {
  struct stat status{};
  require(fstat(fd, &status) == 0, EINVAL);
  const std::optional<Node> node = node_of(status.st_dev, status.st_ino);
  require(node && !node->is_kfd, EINVAL);
  const std::uint64_t id = open_file_id(fd);
  lseek(fd, static_cast<off_t>(id | kAcquiredByKfd), SEEK_SET);
  return {node->gpu, id};
}

void forget_parent() {
  if (Process* inherited = current_process.exchange(nullptr)) inherited->abandon_after_fork();
}

Process& process() {
  Process* existing = current_process;
  if (existing != nullptr) return *existing;
  auto created = std::make_unique<Process>(*config(), acquire_render_file);
  if (!current_process.compare_exchange_strong(existing, created.get())) return *existing;
  pthread_atfork(nullptr, nullptr, forget_parent);
  watch_for_crashes();
  return *created.release();
}

void note_unmapped(const void* address, std::size_t size) {
  Process* existing = current_process;
  if (existing == nullptr || InDriver::now() || Scheduler::is_own_thread()) return;
  if (address_of(address) % kPageSize != 0 || size == 0) return;
  as_system_call(0, [&] {
    existing->unmapped(address, size);
    return 0;
  });
}

template <typename Next>
void* map(Next next_mmap, void* address, std::size_t size, int protection, int flags, int fd, off_t offset) {
  const std::optional<Node> node = (flags & MAP_ANONYMOUS) == 0 ? node_behind(fd) : std::nullopt;
  if (!node) {
    void* mapped = next_mmap(address, size, protection, flags, fd, offset);
    if (mapped != MAP_FAILED && (flags & MAP_FIXED) != 0) note_unmapped(mapped, size);
    return mapped;
  }
  return as_system_call(MAP_FAILED, [&] {
    open_file_id(fd);
    const MmapCall call{address, size, protection, flags, static_cast<std::uint64_t>(offset)};
    return node->is_kfd ? process().kfd_mmap(call) : process().render_mmap(call);
  });
}

thread_local std::uint64_t requests_made = 0;

// KFD's requests on events are left out, since timing decides which of them are made.
void note_request(const Request& request, bool is_kfd) {
  constexpr unsigned kFirstOnEvents = 0x08, kLastOnEvents = 0x0C, kOfKfd = 41, kOfDrm = 23;
  const unsigned number = request.number();
  if (is_kfd && number >= kFirstOnEvents && number <= kLastOnEvents) return;
  requests_made |= std::uint64_t{1} << (is_kfd ? number % kOfKfd : kOfKfd + number % kOfDrm);
}

}  // namespace

// A bit for each kind of request that this thread has made since it last asked. Rare kinds share bits.
extern "C" [[gnu::visibility("default")]] std::uint64_t vgpu_take_requests() {
  return std::exchange(requests_made, 0);
}

VGPU_REPLACE(int, ioctl, (int fd, unsigned long code, ...)) {
  va_list arguments;
  va_start(arguments, code);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  const Request request(static_cast<unsigned>(code), argument);
  const bool may_be_ours = request.type() == kfd::kIoctlType || request.type() == drm::kIoctlType;
  const std::optional<Node> node = may_be_ours ? node_behind(fd) : std::nullopt;
  if (!node) return VGPU_NEXT(ioctl)(fd, code, argument);
  return as_system_call(-1, [&] {
    require(node->is_kfd == (request.type() == kfd::kIoctlType), ENOTTY);
    const std::uint64_t file = open_file_id(fd);
    note_request(request, node->is_kfd);
    if (node->is_kfd) {
      process().kfd_ioctl(request);
    } else {
      process().render_ioctl({node->gpu, file}, request);
    }
    return 0;
  });
}

VGPU_REPLACE(void*, mmap,
             (void* address, std::size_t size, int protection, int flags, int fd, off_t offset)) {
  return map(VGPU_NEXT(mmap), address, size, protection, flags, fd, offset);
}

// One function under two names, as in libc, so that whoever patches one has patched both.
extern "C"
    [[gnu::visibility("default"), gnu::alias("mmap")]] decltype(vgpu_mmap) vgpu_mmap64 __asm__("mmap64");

VGPU_REPLACE(int, munmap, (void* address, std::size_t size)) {
  // First, because afterwards another thread may map a buffer at the same address.
  note_unmapped(address, size);
  return VGPU_NEXT(munmap)(address, size);
}

// A library that watches memory, as Open MPI does, overwrites the two functions above with its own, and
// those make the system call by its number.
long vgpu_syscall(long number, long first, long second, long third, long fourth, long fifth, long sixth) {
  const auto pass_on = [=] { return VGPU_NEXT(syscall)(number, first, second, third, fourth, fifth, sixth); };
  void* address = user_pointer<void>(static_cast<std::uint64_t>(first));
  const auto size = static_cast<std::size_t>(second);
  if (number == SYS_munmap) note_unmapped(address, size);
  if (number != SYS_mmap) return pass_on();
  const auto map_on_host = [=](auto...) { return user_pointer<void>(static_cast<std::uint64_t>(pass_on())); };
  return static_cast<long>(address_of(map(map_on_host, address, size, static_cast<int>(third),
                                          static_cast<int>(fourth), static_cast<int>(fifth), sixth)));
}

}  // namespace vgpu::preload

// Legacy IPC handles. Each is a symbolic link, named by its 128 random bits, whose text is the record.
#include <sys/random.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>

#include "base/errors.h"
#include "memory/store.h"

namespace vgpu {

std::string BufferStore::path(const kfd::ShareHandle& words) const {
  return config_.folder + format("/handles/%08x%08x%08x%08x", words[0], words[1], words[2], words[3]);
}

IpcHandleRef BufferStore::export_handle(const BufferRef& buffer, std::uint32_t gpu_id, std::uint32_t flags) {
  IpcHandle handle{{}, buffer, gpu_id, flags};
  if (getrandom(handle.words.data(), sizeof handle.words, 0) != sizeof handle.words) {
    host_failed("make an IPC handle");
  }
  const std::lock_guard lock(mutex_);
  const std::uint64_t serial = ledger_.take_serial();
  const std::string record = format("%" PRIu64 " %u %u %s", serial, gpu_id, flags, buffer->name().c_str());
  if (symlink(record.c_str(), path(handle.words).c_str()) != 0) host_failed("record an IPC handle");
  return hold(handle, serial);
}

IpcHandleRef BufferStore::import_handle(const kfd::ShareHandle& words) {
  std::array<char, 160> record{};
  require(readlink(path(words).c_str(), record.data(), record.size() - 1) > 0, EINVAL);
  IpcHandle handle{words, nullptr, 0, 0};
  std::uint64_t serial = 0;
  int name_start = 0;
  std::sscanf(record.data(), "%" SCNu64 " %u %u %n", &serial, &handle.gpu_id, &handle.flags, &name_start);
  const std::optional<Buffer> buffer = Buffer::parse(record.data() + name_start);
  if (!buffer) throw Fault("the record of an IPC handle is malformed");
  const std::lock_guard lock(mutex_);
  // Whoever holds the handle holds the buffer, so in this order no sweep can have found the buffer dead.
  handle.buffer = hold(*buffer);
  require(ledger_.is_held(serial), EINVAL);
  return hold(handle, serial);
}

IpcHandleRef BufferStore::hold(const IpcHandle& handle, std::uint64_t serial) {
  ledger_.hold(serial);
  const auto release = [this, serial](const IpcHandle* dropped) noexcept {
    const std::unique_ptr<const IpcHandle> owner(dropped);
    try {
      const std::lock_guard lock(mutex_);
      if (ledger_.release(serial) && !ledger_.is_held(serial)) unlink(path(dropped->words).c_str());
    } catch (const Fault& fault) {
      report_fault(config_.folder.c_str(), fault.what());
    }
  };
  return {new IpcHandle(handle), release};
}

}  // namespace vgpu

#include "memory/access.h"

#include <algorithm>
#include <cstring>

#include "base/errors.h"

namespace vgpu {
namespace {

enum Escape : std::uint8_t { kNone, kPageGone, kDiskFull };

thread_local Access* guarded = nullptr;

struct GuardScope {
  explicit GuardScope(Access* access) { guarded = access; }
  GuardScope(const GuardScope&) = delete;
  ~GuardScope() { guarded = nullptr; }
};

}  // namespace

void Access::guard(const std::function<void()>& work) {
  const GuardScope scope(this);
  switch (sigsetjmp(escape_, 0)) {
    case kNone:
      return work();
    case kPageGone:
      throw MemoryFault{fault_address_, false};
    default:
      errno = ENOSPC;
      host_failed("store a buffer's contents");
  }
}

void Access::recover(const siginfo_t& signal) {
  if (guarded == nullptr || (signal.si_signo != SIGSEGV && signal.si_signo != SIGBUS)) return;
  for (const Mapping& mapping : guarded->pinned_) {
    const std::uint64_t offset = address_of(signal.si_addr) - address_of(mapping.view->host());
    if (offset >= mapping.view->size()) continue;
    guarded->fault_address_ = mapping.address + offset;
    siglongjmp(guarded->escape_,
               signal.si_signo == SIGBUS && mapping.view->is_file() ? kDiskFull : kPageGone);
  }
}

std::optional<shader::Region> Access::find(std::uint64_t address) {
  Mapping mapping = table_.find(address);
  if (!mapping.view || !mapping.readable) return std::nullopt;
  const shader::Region region{mapping.address, mapping.view->size(), mapping.view->host(), mapping.writable,
                              mapping.executable};
  const auto same = [&](const Mapping& pinned) { return pinned.view == mapping.view; };
  if (std::none_of(pinned_.rbegin(), pinned_.rend(), same)) pinned_.push_back(std::move(mapping));
  return region;
}

std::span<std::byte> Access::span(std::uint64_t address, std::uint64_t size, bool writing) {
  const std::optional<shader::Region> region = find(address);
  if (!region || (writing && !region->writable)) throw MemoryFault{address, region.has_value()};
  const std::uint64_t offset = address - region->address;
  return {region->host + offset, std::min(size, region->size - offset)};
}

void Access::read(std::uint64_t address, void* out, std::uint64_t size) {
  for (std::uint64_t done = 0; done < size;) {
    const std::span<std::byte> source = span(address + done, size - done, false);
    std::memcpy(static_cast<std::byte*>(out) + done, source.data(), source.size());
    done += source.size();
  }
}

void Access::copy(std::uint64_t to, std::uint64_t from, std::uint64_t size) {
  for (std::uint64_t done = 0; done < size;) {
    const std::span<std::byte> source = span(from + done, size - done, false);
    const std::span<std::byte> target = span(to + done, source.size(), true);
    std::memmove(target.data(), source.data(), target.size());
    done += target.size();
  }
}

void Access::fill(std::uint64_t to, std::uint32_t pattern, std::uint64_t size) {
  std::array<std::uint32_t, 256> block{};
  block.fill(pattern);
  for (std::uint64_t done = 0; done < size;) {
    const std::span<std::byte> target = span(to + done, size - done, true);
    for (std::size_t offset = 0; offset < target.size(); offset += sizeof block) {
      std::memcpy(target.data() + offset, block.data(), std::min(sizeof block, target.size() - offset));
    }
    done += target.size();
  }
}

}  // namespace vgpu

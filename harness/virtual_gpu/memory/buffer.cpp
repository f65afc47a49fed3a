#include "memory/buffer.h"

#include <cinttypes>
#include <cstdio>

#include "base/errors.h"
#include "memory/ledger.h"

namespace vgpu {

std::string Buffer::name() const {
  return format("%" PRIu64 "-%" PRIu64 "-%u-%u-%u-%" PRIu64, serial, size, gpu, static_cast<unsigned>(domain),
                cpu_visible ? 1U : 0U, died_ns);
}

std::optional<Buffer> Buffer::parse(const std::string& name) {
  Buffer buffer;
  unsigned domain = 0;
  unsigned cpu_visible = 0;
  const int fields = std::sscanf(name.c_str(), "%" SCNu64 "-%" SCNu64 "-%u-%u-%u-%" SCNu64, &buffer.serial,
                                 &buffer.size, &buffer.gpu, &domain, &cpu_visible, &buffer.died_ns);
  if (fields != 6 || buffer.gpu >= Ledger::kMaxGpus || domain > static_cast<unsigned>(Domain::kRegisters)) {
    return std::nullopt;
  }
  buffer.domain = static_cast<Domain>(domain);
  buffer.cpu_visible = cpu_visible != 0;
  return buffer;
}

}  // namespace vgpu

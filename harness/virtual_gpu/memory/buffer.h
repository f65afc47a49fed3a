// A buffer object: a sparse file whose name says all that other processes need to know about it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace vgpu {

// kRegisters backs the doorbell and MMIO pages, which count as no memory.
enum class Domain : std::uint8_t { kVram, kGtt, kRegisters };

struct Buffer {
  std::uint64_t serial = 0;
  std::uint64_t size = 0;
  unsigned gpu = 0;
  Domain domain = Domain::kVram;
  bool cpu_visible = false;
  // When a sweep found it dead, on a GPU that frees late. Zero while it lives.
  std::uint64_t died_ns = 0;

  std::string name() const;
  static std::optional<Buffer> parse(const std::string& name);

  // What the caller passes to mmap on the render node.
  std::uint64_t mmap_offset() const { return serial << kMmapOffsetShift; }
  static constexpr int kMmapOffsetShift = 20;
};

// The buffer lives at least as long as any of these.
using BufferRef = std::shared_ptr<const Buffer>;

}  // namespace vgpu

// The process's CPU mappings of buffers. Like a VMA in the kernel, each keeps its buffer alive.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>

#include "memory/buffer.h"

namespace vgpu {

class CpuMappings {
 public:
  void add(std::uint64_t start, std::uint64_t size, BufferRef buffer);
  // The range was unmapped or mapped over. It may cover parts of mappings, or none.
  void remove(std::uint64_t start, std::uint64_t size);

 private:
  struct Range {
    std::uint64_t start;
    BufferRef buffer;
  };

  std::mutex mutex_;
  std::map<std::uint64_t, Range> by_end_;
};

}  // namespace vgpu

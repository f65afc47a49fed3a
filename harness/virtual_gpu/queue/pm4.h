// PM4, the command processor's own packets. They come from a compute queue's ring, or from a buffer that a
// packet of that ring or of an AQL ring names.
#pragma once

#include "base/fields.h"
#include "queue/engine.h"

namespace vgpu {

class Pm4 {
 public:
  // Words in the GPU's memory, which wrap after `size`. Those before `end` are written.
  struct Stream {
    std::uint64_t base, size, end;
  };
  using Packet = Fields<8>;

  // Executes the packet at `position`, and moves past it. Returns false if it has to wait.
  bool step(const Stream& stream, std::uint64_t& position, const Port& port);

  // Executes an INDIRECT_BUFFER packet. After a wait, the next call goes on where this one stopped.
  bool run_buffer(const Packet::Array& words, const Port& port);

 private:
  bool dispatch(Packet& packet, const Port& port) const;

  // The compute registers, from COMPUTE_DISPATCH_INITIATOR to the last COMPUTE_USER_DATA.
  Fields<0x50>::Array registers_{};
  std::uint64_t buffer_position_ = 0;
  bool in_buffer_ = false;
};

}  // namespace vgpu

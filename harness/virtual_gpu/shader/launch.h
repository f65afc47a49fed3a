// A kernel's descriptor, and the state in which its waves start.
#pragma once

#include "shader/dispatch.h"
#include "shader/wave.h"

namespace vgpu::shader {

using Triple = std::array<u32, 3>;

class Launch {
 public:
  // Halts if the descriptor or the packet asks for what the hardware does not have.
  Launch(const Dispatch& dispatch, AddressSpace& memory);

  [[nodiscard]] const Processor& processor() const { return dispatch_.processor; }
  [[nodiscard]] u64 entry() const { return program_.entry; }
  [[nodiscard]] u32 waves() const { return waves_in(dispatch_.workgroup); }
  [[nodiscard]] u32 vgpr_count() const { return (bits(program_.resources[0], 5, 0) + 1) * 8; }
  [[nodiscard]] u32 lds_size() const {
    const u32 granule = processor().lds_granule();
    return (dispatch_.group_segment_size + granule - 1) / granule * granule;
  }
  [[nodiscard]] u32 scratch_per_wave() const {
    return ((dispatch_.private_segment_size + 15) & ~15U) * kLanes;
  }

  // How many workgroups the GPU holds at once.
  [[nodiscard]] std::size_t most_workgroups() const;

  static u32 waves_in(const Triple& size) { return (size[0] * size[1] * size[2] + kLanes - 1) / kLanes; }

  // Starts wave `index` of the workgroup `id`. Its size is smaller than the packet's at the edge of the grid.
  void start(Wave& wave, u32 index, const Triple& id, const Triple& size) const;

 private:
  void read_descriptor(AddressSpace& memory);
  u32 lay_out_user_sgprs(u32 properties);
  void preload_arguments(u32 preload, u32 first_sgpr, AddressSpace& memory);
  void number_work_items(Lanes& ids, u32 first, const Triple& size) const;

  const Dispatch& dispatch_;
  Program program_;
};

}  // namespace vgpu::shader

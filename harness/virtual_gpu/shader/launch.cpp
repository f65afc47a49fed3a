#include "shader/launch.h"

#include <algorithm>

namespace vgpu::shader {
namespace {

constexpr u64 kMostWorkItems = 1024;
constexpr u32 kMostLds = 64 * 1024;
constexpr u32 kMostScratchPerLane = 128 * 1024;
constexpr u32 kSimdsPerUnit = 4;
constexpr u32 kWavesPerSimd = 8;
constexpr u32 kVgprsPerSimd = 512;
// The runtime, too, lets fewer waves run when their scratch would not fit.
constexpr u32 kMostScratch = 1U << 30;
// A kernel with preloaded arguments begins with code for firmware that cannot preload them.
constexpr u32 kPreloadPrologue = 256;

// The older amd_kernel_code_t, which ROCr's own kernels use, has these fields in the same places.
struct Descriptor {
  std::array<u32, 4> sizes;
  u64 entry_offset;
  std::array<u32, 5> reserved;
  u32 resources3;
  u32 resources1;
  u32 resources2;
  u16 properties;
  u16 kernarg_preload;
  u32 padding;
};
static_assert(sizeof(Descriptor) == 64);

void count_from(Lanes& ids, u32 first) {
#pragma GCC unroll 16
  for (u32 lane = 0; lane < kLanes; ++lane) ids[lane] = first + lane;
}

}  // namespace

Launch::Launch(const Dispatch& dispatch, AddressSpace& memory) : dispatch_(dispatch) {
  u64 work_items = 1;
  for (const u32 size : dispatch.workgroup) {
    work_items *= size;
    if (work_items == 0 || work_items > kMostWorkItems)
      unimplemented("a workgroup of 0 or over 1024 work-items");
  }
  if (dispatch.group_segment_size > kMostLds) unimplemented("over 64 KiB of LDS");
  if (dispatch.private_segment_size > kMostScratchPerLane)
    unimplemented("over 128 KiB of scratch a work-item");

  Descriptor descriptor{};
  memory.read(dispatch.kernel_object, &descriptor, sizeof descriptor);
  if (bit(descriptor.properties, 10)) unimplemented("a wave32 kernel");
  if (dispatch.processor.target == Target::kGfx942 &&
      (bit(descriptor.properties, 0) || bit(descriptor.properties, 5)))
    unimplemented("a kernel that sets up its own scratch, on gfx942");
  entry_ = dispatch.kernel_object + descriptor.entry_offset;
  resources1_ = descriptor.resources1;
  resources2_ = descriptor.resources2;
  resources3_ = descriptor.resources3;
  preload_arguments(descriptor.kernarg_preload, lay_out_user_sgprs(descriptor.properties), memory);
}

// Returns how many registers they take.
u32 Launch::lay_out_user_sgprs(u32 properties) {
  u32 count = 0;
  const auto push = [&](u64 value) {
    user_sgprs_[count++] = u32(value);
    user_sgprs_[count++] = u32(value >> 32);
  };
  if (bit(properties, 0)) {  // a buffer descriptor for scratch: swizzled by 64 lanes, indexed by the lane
    push(kScratchBase | u64{1} << 63);
    push(join(~0U, 3U << 21 | 1U << 23));
  }
  if (bit(properties, 1)) push(dispatch_.packet_address);
  if (bit(properties, 2)) push(dispatch_.queue_address);
  if (bit(properties, 3)) push(dispatch_.kernarg_address);
  if (bit(properties, 4)) push(dispatch_.dispatch_id);
  if (bit(properties, 5)) push(kScratchBase);
  if (bit(properties, 6)) user_sgprs_[count++] = scratch_per_wave() / kLanes;
  return count;
}

void Launch::preload_arguments(u32 preload, u32 first_sgpr, AddressSpace& memory) {
  const u32 words = bits(preload, 6, 0);
  if (words == 0) return;
  if (first_sgpr + words > user_sgprs_.size()) unimplemented("over 16 user SGPRs");
  memory.read(dispatch_.kernarg_address + u64{4} * bits(preload, 15, 7), &user_sgprs_[first_sgpr], 4 * words);
  entry_ += kPreloadPrologue;
}

std::size_t Launch::most_workgroups() const {
  const u32 by_waves = kSimdsPerUnit * std::min(kWavesPerSimd, kVgprsPerSimd / vgpr_count()) / waves();
  const u32 per_unit = std::min(by_waves, kMostLds / std::max(lds_size(), 1U));
  const u32 by_scratch = kMostScratch / std::max(waves() * scratch_per_wave(), 1U);
  return std::clamp(per_unit * dispatch_.processor.compute_units, 1U, by_scratch);
}

void Launch::start(Wave& wave, u32 index, const Triple& id, const Triple& size) const {
  std::memcpy(wave.sgprs.data(), user_sgprs_.data(), sizeof user_sgprs_);
  u32 next = bits(resources2_, 5, 1);
  for (u32 axis = 0; axis < 3; ++axis) {
    if (bit(resources2_, 7 + axis)) wave.sgprs[next++] = id[axis];
  }
  if (bit(resources2_, 10)) wave.sgprs[next++] = (index == 0 ? 1U << 31 : 0) | waves_in(size);
  if (dispatch_.processor.target ==
      Target::kGfx942) {  // "architected" flat scratch, which the hardware sets up
    wave.set_pair(kFlatScratch, kScratchBase + u64{index} * kScratchSpacing);
  } else if (bit(resources2_, 0)) {
    wave.sgprs[next] = index * kScratchSpacing;
  }

  const u32 remaining = size[0] * size[1] * size[2] - index * kLanes;
  wave.set_pair(kExec, remaining >= kLanes ? kAllLanes : (u64{1} << remaining) - 1);
  number_work_items(wave.vgprs[0], index * kLanes, size);
  wave.mode = bits(resources1_, 19, 12) | (bit(resources1_, 21) ? kClampNanToZero : 0) |
              (bit(resources1_, 23) ? kIeeeMode : 0) | (bit(resources1_, 26) ? kHalfOverflowClamps : 0);
  wave.first_agpr = (bits(resources3_, 5, 0) + 1) * 4;
  wave.state = Wave::State::kRunning;
}

// x, y and z are packed into v0, ten bits each, as far as the kernel asks for them.
void Launch::number_work_items(Lanes& ids, u32 first, const Triple& size) const {
  if (size[1] == 1 && size[2] == 1) return fastest_on_integers<count_from>()(ids, first);
  const u32 wanted = u32((u64{1} << (10 * (bits(resources2_, 12, 11) + 1))) - 1);
  Triple at{first % size[0], first / size[0] % size[1], first / size[0] / size[1]};
  for (u32& id : ids) {
    id = (at[0] | at[1] << 10 | at[2] << 20) & wanted;
    if (++at[0] < size[0]) continue;
    at[0] = 0;
    if (++at[1] < size[1]) continue;
    at[1] = 0;
    ++at[2];
  }
}

}  // namespace vgpu::shader

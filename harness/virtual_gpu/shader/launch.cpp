#include "shader/launch.h"

#include <algorithm>

#include "base/fields.h"

namespace vgpu::shader {
namespace {

constexpr u32 kMostScratchPerLane = 128 * 1024;
constexpr u32 kSimdsPerUnit = 4;
constexpr u32 kWavesPerSimd = 8;
constexpr u32 kVgprsPerSimd = 512;
// The runtime, too, lets fewer waves run when their scratch would not fit.
constexpr u32 kMostScratch = 1U << 30;
// A kernel with preloaded arguments begins with code for firmware that cannot preload them.
constexpr u32 kPreloadPrologue = 256;

template <std::size_t Words>
void refuse_unread(const Fields<Words>& fields, const char* owner) {
  if (const std::string place = fields.unread(); !place.empty())
    unimplemented((place + " of " + owner).c_str());
}

// What is taken here, start() reads.
void check_resources(const Program& program) {
  Fields<3> resources(program.resources);
  resources.take(0, 0, 6);
  resources.ignore(0, 6, 4, "the count of scalar registers: every wave has them all");
  resources.ignore(0, 10, 2, kOnlyTiming);
  resources.take(0, 12, 8);
  for (const u32 mode : {21U, 23U, 26U}) resources.flag(0, mode);
  resources.flag(1, 0);
  if (resources.take(1, 1, 5) > program.user_sgprs.size()) unimplemented("over 16 user SGPRs");
  resources.ignore(1, 6, 1, "whether there is a trap handler: s_trap always acts as if there were");
  resources.take(1, 7, 4);
  if (resources.take(1, 11, 2) == 3) unimplemented("work-items with four dimensions");
  resources.ignore(1, 13, 1, "exceptions at watched addresses: only a debugger can watch one");
  resources.ignore(1, 15, 9, "the size of LDS: the dispatch gives it");
  resources.take(2, 0, 6);
  resources.ignore(2, 16, 1, "whether a workgroup may span compute units: it need not");
  refuse_unread(resources, "COMPUTE_PGM_RSRC1 to 3");
}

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
  if (dispatch.group_segment_size > processor().lds_size()) unimplemented("more LDS than a compute unit has");
  if (dispatch.private_segment_size > kMostScratchPerLane)
    unimplemented("over 128 KiB of scratch a work-item");

  if (dispatch.processor.usable_units() == 0) unimplemented("a queue with every compute unit masked");
  if (dispatch.program) {
    program_ = *dispatch.program;
  } else {
    read_descriptor(memory);
  }
  check_resources(program_);
}

// The older amd_kernel_code_t, which ROCr's own kernels use, has these fields in the same places.
void Launch::read_descriptor(AddressSpace& memory) {
  Fields<16>::Array words{};
  memory.read(dispatch_.kernel_object, words.data(), sizeof words);
  Fields<16> descriptor(words);
  descriptor.ignore_words(0, 4, "the segments' sizes: the runtime reads them, and puts them in the packet");
  program_.entry = dispatch_.kernel_object + descriptor.pair(4);
  program_.resources = {descriptor.take(12), descriptor.take(13), descriptor.take(11)};
  const u32 properties = descriptor.take(14, 0, 7);
  if (descriptor.flag(14, 10)) unimplemented("a wave32 kernel");
  descriptor.ignore(14, 11, 1, "whether the stack is dynamic: the runtime reads it, and sizes the scratch");
  const u32 preload = descriptor.take(14, 16, 16);
  refuse_unread(descriptor, "the kernel's descriptor");
  if (program_.entry % 256 != 0) unimplemented("code that does not start at a multiple of 256 bytes");
  if (dispatch_.processor.target >= Target::kGfx942 && (bit(properties, 0) || bit(properties, 5)))
    unimplemented("a kernel that sets up its own scratch, on gfx942 or later");
  preload_arguments(preload, lay_out_user_sgprs(properties), memory);
}

// Returns how many registers they take.
u32 Launch::lay_out_user_sgprs(u32 properties) {
  u32 count = 0;
  const auto push = [&](u64 value) {
    program_.user_sgprs[count++] = u32(value);
    program_.user_sgprs[count++] = u32(value >> 32);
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
  if (bit(properties, 6)) program_.user_sgprs[count++] = scratch_per_wave() / kLanes;
  return count;
}

void Launch::preload_arguments(u32 preload, u32 first_sgpr, AddressSpace& memory) {
  const u32 words = bits(preload, 6, 0);
  if (words == 0) return;
  if (first_sgpr + words > program_.user_sgprs.size()) unimplemented("over 16 user SGPRs");
  memory.read(dispatch_.kernarg_address + u64{4} * bits(preload, 15, 7), &program_.user_sgprs[first_sgpr],
              4 * words);
  program_.entry += kPreloadPrologue;
}

std::size_t Launch::most_workgroups() const {
  const u32 by_waves = kSimdsPerUnit * std::min(kWavesPerSimd, kVgprsPerSimd / vgpr_count()) / waves();
  const u32 per_unit = std::min(by_waves, processor().lds_size() / std::max(lds_size(), 1U));
  const u32 by_scratch = kMostScratch / std::max(waves() * scratch_per_wave(), 1U);
  return std::clamp(per_unit * dispatch_.processor.usable_units(), 1U, by_scratch);
}

void Launch::start(Wave& wave, u32 index, const Triple& id, const Triple& size) const {
  const auto [resources1, resources2, resources3] = program_.resources;
  std::memcpy(wave.sgprs.data(), program_.user_sgprs.data(), sizeof program_.user_sgprs);
  u32 next = bits(resources2, 5, 1);
  for (u32 axis = 0; axis < 3; ++axis) {
    if (bit(resources2, 7 + axis)) wave.sgprs[next++] = id[axis];
  }
  if (bit(resources2, 10)) wave.sgprs[next++] = (index == 0 ? 1U << 31 : 0) | waves_in(size);
  if (processor().target >= Target::kGfx942) {  // "architected" flat scratch, which the hardware sets up
    wave.set_pair(kFlatScratch, kScratchBase + u64{index} * kScratchSpacing);
  } else if (bit(resources2, 0)) {
    wave.sgprs[next] = index * kScratchSpacing;
  }

  const u32 remaining = size[0] * size[1] * size[2] - index * kLanes;
  wave.set_pair(kExec, remaining >= kLanes ? kAllLanes : (u64{1} << remaining) - 1);
  number_work_items(wave.vgprs[0], index * kLanes, size);
  wave.mode = bits(resources1, 19, 12) | (bit(resources1, 21) ? kClampNanToZero : 0) |
              (bit(resources1, 23) ? kIeeeMode : 0) | (bit(resources1, 26) ? kHalfOverflowClamps : 0);
  wave.first_agpr = (bits(resources3, 5, 0) + 1) * 4;
  wave.state = Wave::State::kRunning;
}

// x, y and z are packed into v0, ten bits each, as far as the kernel asks for them.
void Launch::number_work_items(Lanes& ids, u32 first, const Triple& size) const {
  if (size[1] == 1 && size[2] == 1) return widest<count_from>()(ids, first);
  const u32 wanted = u32((u64{1} << (10 * (bits(program_.resources[1], 12, 11) + 1))) - 1);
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

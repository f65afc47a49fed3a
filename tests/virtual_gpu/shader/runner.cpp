// Drives the interpreter without a driver.
// The arguments are a gfx_target_version, and then one of:
// - run IMAGE THREADS STOP_MS KERNEL KERNARG PACKET GRID*3 WORKGROUP*3 PRIVATE GROUP (ADDRESS SIZE
// WRITABLE)...
// - decode IMAGE, which names the instruction in each 8 bytes, and any field of it that is not read
// - fuzz SEED ROUNDS
// IMAGE holds the regions one after another, and is written back after a run. A run prints each
// interrupt's payload, and then each thread's outcome.
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "shader/decode.h"
#include "shader/dispatch.h"
#include "shader/encoding.h"

using namespace vgpu::shader;

namespace {

constexpr std::array kKinds{"finished", "stopped", "fault", "trap", "unimplemented"};

Processor small_gpu(Target target) { return {target, 2, 2, 16, 1000}; }

// Each region is an allocation of its own, so that AddressSanitizer sees an overrun.
struct Regions : Memory {
  std::vector<Region> regions;
  std::vector<std::vector<std::byte>> storage;

  std::byte* add(u64 address, u64 size, bool writable) {
    return regions.emplace_back(Region{address, size, storage.emplace_back(size).data(), writable}).host;
  }

  std::optional<Region> find(u64 address) override {
    for (const Region& region : regions) {
      if (address - region.address < region.size) return region;
    }
    return std::nullopt;
  }
};

int run_image(Target target, char** arguments) {
  std::FILE* image = std::fopen(*arguments++, "r+b");
  const auto next = [&] { return std::strtoull(*arguments++, nullptr, 0); };
  std::vector<Outcome> outcomes(next());
  const u64 stop_after = next();
  Dispatch dispatch;
  dispatch.processor = small_gpu(target);
  dispatch.kernel_object = next();
  dispatch.kernarg_address = next();
  dispatch.packet_address = next();
  for (u32& size : dispatch.grid) size = u32(next());
  for (u32& size : dispatch.workgroup) size = u32(next());
  dispatch.private_segment_size = u32(next());
  dispatch.group_segment_size = u32(next());
  Regions memory;
  while (*arguments != nullptr) {
    const u64 address = next();
    const u64 size = next();
    if (std::fread(memory.add(address, size, next() != 0), size, 1, image) != 1) return 1;
  }

  std::atomic<bool> stop = false;
  const std::function<void(u32)> interrupt = [](u32 payload) { std::printf("%u\n", payload); };
  std::vector<std::thread> threads;
  threads.reserve(outcomes.size());
  for (Outcome& outcome : outcomes)
    threads.emplace_back([&] { outcome = run(dispatch, {memory, stop, interrupt}); });
  if (stop_after != 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(stop_after));
    stop = true;
  }
  for (std::thread& thread : threads) thread.join();

  std::rewind(image);
  for (const Region& region : memory.regions) std::fwrite(region.host, region.size, 1, image);
  for (const Outcome& outcome : outcomes) {
    std::printf("%s|%lu|%d|%s\n", kKinds[u32(outcome.kind)], outcome.fault_address,
                int(outcome.fault_on_read_only), outcome.detail.c_str());
  }
  return std::fclose(image);
}

int decode_image(Target target, const char* path) {
  std::FILE* image = std::fopen(path, "rb");
  Regions memory;
  std::byte* code = memory.add(0, 8, false);
  AddressSpace space(memory);
  while (std::fread(code, 8, 1, image) == 1) {
    const Instruction in = decode(target, space, 0);
    const bool runs = in.operation != nullptr && in.operation->is_implemented();
    std::printf("%d|%s|%s\n", in.length, name_of(in).c_str(), runs ? unread_field(in).c_str() : "");
  }
  return std::fclose(image);
}

struct Random {
  u64 state;

  u64 operator()() {  // SplitMix64
    u64 value = state += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
  }

  // Favours the edges of ranges, and small numbers, which are mapped addresses.
  u32 edgy() {
    constexpr std::array<u32, 10> kEdges{0,          0,          0,          ~0U,     0x80000000,
                                         0x7fffffff, 0x7f800000, 0x7ff00000, 0x10000, 0x20000};
    const u64 choice = (*this)() % 16;
    return choice < kEdges.size() ? kEdges[choice] : u32((*this)()) >> (choice < 13 ? 19 : 0);
  }
};

// A stray bit would keep most memory instructions from reaching their handlers.
void clear_unread_bits(Target target, AddressSpace& space, u64 address, std::byte* code) {
  for (u32 index = 0, word = 0;; code[4 * word + index / 8] &= ~std::byte(1 << index % 8)) {
    const Instruction in = decode(target, space, address);
    if (in.operation == nullptr || !in.operation->is_implemented()) return;
    if (std::sscanf(unread_field(in).c_str(), "bit %u of word %u", &index, &word) != 2) return;
  }
}

// Runs single random instructions on a wave with random registers. Prints how each one ended.
int fuzz(Target target, u64 seed, u64 rounds) {
  constexpr u64 kCode = 0x100000;
  constexpr std::array<u32, 14> kEncodings{0x00, 0x1f, 0x20, 0x28, 0x2c, 0x2f, 0x2f,
                                           0x30, 0x34, 0x34, 0x34, 0x36, 0x37, 0x38};
  const Processor processor = small_gpu(target);
  Random random{seed};
  Regions memory;
  std::byte* code = memory.add(kCode, 8, false);
  memory.add(0, 4093, true);
  memory.add(4093, 2051, true);
  memory.add(6144, 1024, false);
  std::vector<std::byte> lds(512);
  std::vector<std::byte> scratch(1024);
  AddressSpace space(memory);
  space.attach({lds.data(), u32(lds.size()), scratch.data(), u32(scratch.size()), 1});
  std::vector<Lanes> vgprs(136);
  std::array<u64, kKinds.size()> counts{};
  for (u64 round = 0; round < rounds; ++round) {
    u64 word = random();
    for (u64 thinning = random() % 3; thinning > 0; --thinning)
      word &= random() | 0x03ff0000;  // fewer modifiers
    if (const u32 encoding = kEncodings[random() % kEncodings.size()]; encoding != 0) {
      word = (word & ~u64{0xfc000000}) | encoding << 26;
    }
    if (random() % 16 == 0) word = (word & ~u64{0x800001ff}) | (249 + random() % 2);  // SDWA and DPP
    std::memcpy(code, &word, sizeof word);
    if (random() % 4 != 0) clear_unread_bits(target, space, kCode, code);

    Wave wave;
    for (u32& value : wave.sgprs) value = random.edgy();
    Lanes& changed = vgprs[random() % vgprs.size()];
    const u32 start = random.edgy();
    const u32 stride = u32(random() % 6 * 4);
    for (u32 lane = 0; lane < kLanes; ++lane)
      changed[lane] = stride == 20 ? random.edgy() : start + stride * lane;
    wave.set_pair(kExec, random() % 2 == 0 ? kAllLanes : random());
    wave.mode = random() % 4 == 0 ? u32(random()) & ~15U : kNearestWithDenormals;
    wave.vgprs = vgprs.data();
    wave.vgpr_count = u32(vgprs.size());
    wave.first_agpr = 128;
    wave.processor = &processor;
    wave.memory = &space;
    try {
      const Instruction instruction = decode(target, space, kCode);
      instruction.execute(wave, instruction);
      ++counts[u32(Outcome::Kind::kFinished)];
    } catch (const Outcome& outcome) {
      ++counts[u32(outcome.kind)];
    }
  }
  for (std::size_t kind = 0; kind < counts.size(); ++kind)
    std::printf("%s %lu\n", kKinds[kind], counts[kind]);
  return 0;
}

}  // namespace

int main(int /*count*/, char** arguments) {
  const auto target = Target(std::strtoul(*++arguments, nullptr, 0));
  const std::string command = arguments[1];
  if (command == "decode") return decode_image(target, arguments[2]);
  if (command == "fuzz")
    return fuzz(target, std::strtoull(arguments[2], nullptr, 0), std::strtoull(arguments[3], nullptr, 0));
  return run_image(target, arguments + 2);
}

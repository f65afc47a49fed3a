// Feeds seeded, nearly valid packets to both engines. Whatever they hold, an engine stays within mapped
// memory.
#include <random>

#include "rig.h"

namespace vgpu::test {
namespace {

constexpr u64 kRing = 0x10000;
constexpr u64 kData = 0x20000;
constexpr u64 kPointers = 0x30000;
constexpr int kRounds = 20'000;

class Fuzzer {
 public:
  Fuzzer() {
    // On the heap, so that ASan sees an overrun.
    table_.map({kRing, std::make_shared<View>(address_of(ring_.data()), kPageSize), true});
    table_.map({kData, std::make_shared<View>(address_of(data_.data()), kPageSize), true});
    table_.map({kPointers, std::make_shared<View>(address_of(pointers_.data()), 16), true});
  }

  void run(bool aql) {
    std::map<std::string, int> seen;
    for (int round = 0; round < kRounds; ++round) {
      for (std::size_t index = 0; index < 16; ++index) ring_[index] = word(index % 2 == (aql ? 1 : 0));
      for (int count = 0; count < 8; ++count) data_[random_() % data_.size()] = word(false);
      ring_[0] =
          aql ? pick({0, 0, 1, 2, 3, 5, low(random_() % 256)}) | pick({0, 1, 2, 3}) << 16 : sdma_header();
      if (aql && random_() % 4 == 0) ring_[1] = 0x3F00;
      pointers_ = {0, pick({0, 8, 64, 64, 64, 64})};
      ++seen[step(aql)];
    }
    for (const char* ending : {"empty", "blocked", "advanced", "memory fault", "unimplemented"}) {
      CHECK(seen[ending] > kRounds / 1000);
    }
  }

 private:
  u32 pick(std::initializer_list<u32> choices) { return choices.begin()[random_() % choices.size()]; }

  // Often the high half of an address, which must be zero to hit memory.
  u32 word(bool likely_zero) {
    if (likely_zero && random_() % 4 != 0) return 0;
    return pick({0, low(random_() % 8), low(kData + random_() % (kPageSize + 16)),
                 low(kData + random_() % 64), low(random_()), 0xFFF << 16});
  }

  u32 sdma_header() {
    return pick({0, 1, 0x401, 5, 6, 8, 10, 11, 0x20D, low(random_() % 0x10000)}) |
           pick({0, 47U << 25, 2U << 30, low(random_()) << 16});
  }

  const char* step(bool aql) {
    const Ring ring{kRing, kPageSize, kPointers, kPointers + 8};
    Access memory(table_);
    try {
      const Step step =
          (aql ? make_aql_engine(ring, {}) : make_sdma_engine(ring))->step({memory, stop_, interrupt_, nothing_});
      CHECK((step == Step::kAdvanced) == (pointers_[0] != 0));
      return step == Step::kEmpty ? "empty" : step == Step::kBlocked ? "blocked" : "advanced";
    } catch (const MemoryFault&) {
      return "memory fault";
    } catch (const Fault&) {
      return "unimplemented";
    }
  }

  std::mt19937_64 random_{1};
  std::vector<u32> ring_ = std::vector<u32>(kPageSize / 4);
  std::vector<u32> data_ = std::vector<u32>(kPageSize / 4);
  std::vector<u64> pointers_ = std::vector<u64>(2);
  PageTable table_;
  std::atomic<bool> stop_ = false;
  std::function<void(u32)> interrupt_ = [](u32) {};
  std::function<void()> nothing_ = [] {};
};

}  // namespace

void fuzz_packets(const Config&) {
  kernel = [](shader::Memory&, const std::atomic<bool>&) { return shader::Outcome{}; };
  Fuzzer().run(true);
  Fuzzer().run(false);
}

}  // namespace vgpu::test

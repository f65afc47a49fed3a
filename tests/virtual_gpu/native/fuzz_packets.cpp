// Feeds seeded, nearly valid packets to each engine. Whatever they hold, an engine stays within mapped
// memory.
#include <random>

#include "rig.h"

namespace vgpu::test {
namespace {

constexpr u64 kRing = 0x10000;
constexpr u64 kData = 0x20000;
constexpr u64 kPointers = 0x30000;
constexpr int kRounds = 20'000;

enum Format : std::uint8_t { kAql, kSdma, kPm4 };

class Fuzzer {
 public:
  Fuzzer() {
    // On the heap, so that ASan sees an overrun.
    table_.map({kRing, std::make_shared<View>(address_of(ring_.data()), kPageSize), true});
    table_.map({kData, std::make_shared<View>(address_of(data_.data()), kPageSize), true});
    table_.map({kPointers, std::make_shared<View>(address_of(pointers_.data()), 16), true});
  }

  void run(Format format) {
    std::map<std::string, int> seen;
    for (int round = 0; round < kRounds; ++round) {
      // A stray bit is refused, so only a sparse packet gets as far as memory.
      const bool is_sparse = random_() % 2 == 0;
      for (std::size_t index = 0; index < 16; ++index)
        ring_[index] = is_sparse && random_() % 4 != 0 ? 0 : word(index % 2 == (format == kSdma ? 0 : 1));
      for (int count = 0; count < 8; ++count) data_[random_() % data_.size()] = word(false);
      if (format == kAql) {
        ring_[0] = pick({0, 0, 1, 2, 3, 5, low(random_() % 256)}) | pick({0, 1, 2, 3}) << 16;
        if (random_() % 4 == 0)
          std::copy_n(std::array{0xC0023F00, low(kData), 0U, 1U << 23 | 8, 10U}.data(), 5, &ring_[1]);
      } else if (format == kPm4) {
        ring_[0] = pm4_header();
        ring_[1] = pick({ring_[1], 0x500, 0x13, 0x514, 0x207, low(kData)});
        if (random_() % 4 == 0) ring_[3] = 1U << 23 | 8;
      } else {
        ring_[0] = sdma_header();
      }
      data_[0] = pm4_header();
      pointers_ = {0, pick({0, format == kPm4 ? 2U : 8U, 64, 64, 64, 64})};
      ++seen[step(format)];
    }
    for (const char* ending : {"empty", "blocked", "advanced", "memory fault", "unimplemented"}) {
      std::fprintf(stderr, "format %d, %s: %d\n", format, ending, seen[ending]);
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
    return pick({0, 1, 2, 0x401, 5, 6, 8, 10, 11, 0x20D, low(random_() % 0x10000)}) |
           pick({0, 0, 1U << 27, 47U << 25, 2U << 30, low(random_()) << 16});
  }

  u32 pm4_header() {
    return 3U << 30 | pick({0x3FFF1000, 0x31500, 0x33700, 0x53C00, 0x23F00, 0x4600, 0x64900, 0x55800, 0x37600,
                            low(random_() % 16) << 16 | low(random_() % 256) << 8});
  }

  const char* step(Format format) {
    const Ring ring{kRing, kPageSize, kPointers, kPointers + 8};
    Access memory(table_);
    try {
      const auto make = std::array{make_aql_engine, make_sdma_engine, make_pm4_engine}.at(format);
      const Step step = make(ring)->step({memory, shader::Processor{}, stop_, interrupt_, nothing_});
      CHECK((step == Step::kAdvanced) == (pointers_[0] != 0));
      return step == Step::kEmpty ? "empty" : step == Step::kBlocked ? "blocked" : "advanced";
    } catch (const MemoryFault&) {
      return "memory fault";
    } catch (const QueueError&) {
      return "queue error";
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
  for (const Format format : {kAql, kSdma, kPm4}) Fuzzer().run(format);
}

}  // namespace vgpu::test

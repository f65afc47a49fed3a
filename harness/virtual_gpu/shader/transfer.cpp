#include "shader/transfer.h"

namespace vgpu::shader {
namespace {

using Words = std::array<u32, 4>;

template <class T>
u64 update_word(std::byte* host, Access::Update update, u64 data, u64 second) {
  T* word = reinterpret_cast<T*>(host);
  T old = __atomic_load_n(word, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(word, &old, T(update(old, data, second)), true, __ATOMIC_SEQ_CST,
                                      __ATOMIC_RELAXED)) {
  }
  return old;
}

// Whether lane n's address is lane 0's plus n times the stride.
bool has_stride(const Transfer& transfer, u32 stride) {
  const u32 low = transfer.low[0];
  const u32 high = transfer.high[0];
  u32 differences = 0;
  u32 expected = low;
  for (u32 lane = 0; lane < kLanes; ++lane, expected += stride) {
    differences |= (transfer.low[lane] ^ expected) | (transfer.high[lane] ^ high);
  }
  return differences == 0 && expected >= low;
}

template <class Word, u32 kWords>
void copy_block(std::byte* __restrict host, Lanes* __restrict registers, bool store) {
  if (store) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      for (std::size_t index = 0; index < kWords; ++index) {
        const auto word = Word(registers[index][lane]);
        std::memcpy(host + (lane * kWords + index) * sizeof word, &word, sizeof word);
      }
    }
    return;
  }
  for (std::size_t lane = 0; lane < kLanes; ++lane) {
    for (std::size_t index = 0; index < kWords; ++index) {
      Word word = 0;
      std::memcpy(&word, host + (lane * kWords + index) * sizeof word, sizeof word);
      registers[index][lane] = word;
    }
  }
}

// The next wave most often moves the next block. A prefetch cannot fault.
void prefetch_after(const std::byte* block, u32 size) {
  constexpr u32 kCacheLine = 64;
  for (u32 offset = size; offset < 2 * size; offset += kCacheLine) __builtin_prefetch(block + offset);
}

// The common cases: a whole wave that moves one block, or reads one address.
bool perform_at_once(Wave& wave, const Access& access, const Transfer& transfer) {
  if (transfer.lanes != kAllLanes || (transfer.swizzled != 0 && access.bytes != 4) || access.is_signed ||
      access.part != Access::Part::kWhole || access.kind == Access::Kind::kAtomic) {
    return false;
  }
  const bool store = access.kind == Access::Kind::kStore;
  const u64 address = join(transfer.low[0], transfer.high[0]);
  if (transfer.swizzled != 0 && address % 4 != 0) return false;
  Lanes* registers = wave.vectors(store ? transfer.data : transfer.result, access.registers());
  if (!store && has_stride(transfer, 0)) {
    Words words{};
    wave.memory->read(address, words.data(), access.bytes);
    for (u32 index = 0; index < access.registers(); ++index) broadcast(registers[index], words[index]);
    return true;
  }
  if (!has_stride(transfer, access.bytes)) return false;
  std::byte* host = wave.memory->contiguous(address, u64{access.bytes} * kLanes, store);
  if (host == nullptr) return false;
  prefetch_after(host, access.bytes * kLanes);
  switch (access.bytes) {
    case 1:
      copy_block<u8, 1>(host, registers, store);
      return true;
    case 2:
      copy_block<u16, 1>(host, registers, store);
      return true;
    case 4:
      copy_block<u32, 1>(host, registers, store);
      return true;
    case 8:
      copy_block<u32, 2>(host, registers, store);
      return true;
    case 16:
      copy_block<u32, 4>(host, registers, store);
      return true;
    default:
      return false;
  }
}

// Calls move(address, offset, size) for each contiguous piece of one lane's access.
template <class Move>
void for_each_piece(const Transfer& transfer, u32 lane, u32 bytes, Move move) {
  u64 address = join(transfer.low[lane], transfer.high[lane]);
  const bool swizzled = bit(transfer.swizzled, lane);
  for (u32 done = 0; done < bytes;) {
    const u32 room = swizzled ? 4 - u32(address % 4) : bytes;
    const u32 size = room < bytes - done ? room : bytes - done;
    move(address, done, size);
    done += size;
    address += size + 4 * (kLanes - 1);
  }
}

void load(Wave& wave, const Access& access, const Transfer& transfer) {
  Lanes* registers = wave.vectors(transfer.result, access.registers());
  for_each_lane(wave.exec(), [&](u32 lane) {
    Words words{};
    for_each_piece(transfer, lane, bit(transfer.lanes, lane) ? access.bytes : 0,
                   [&](u64 address, u32 offset, u32 size) {
                     wave.memory->read(address, reinterpret_cast<std::byte*>(words.data()) + offset, size);
                   });
    if (access.is_signed) words[0] = u32(sign_extend(words[0], 8 * access.bytes));
    // With ECC on the registers, which every model has, a load cannot keep the other half.
    if (access.part == Access::Part::kLowHalf) words[0] &= 0xffff;
    if (access.part == Access::Part::kHighHalf) words[0] <<= 16;
    for (u32 index = 0; index < access.registers(); ++index) registers[index][lane] = words[index];
  });
}

void store(Wave& wave, const Access& access, const Transfer& transfer) {
  const Lanes* registers = wave.vectors(transfer.data, access.registers());
  for_each_lane(transfer.lanes, [&](u32 lane) {
    Words words{};
    for (u32 index = 0; index < access.registers(); ++index) words[index] = registers[index][lane];
    if (access.part == Access::Part::kHighHalf) words[0] >>= 16;
    for_each_piece(transfer, lane, access.bytes, [&](u64 address, u32 offset, u32 size) {
      wave.memory->write(address, reinterpret_cast<const std::byte*>(words.data()) + offset, size);
    });
  });
}

void atomic(Wave& wave, const Access& access, const Transfer& transfer) {
  if (transfer.swizzled != 0 && access.bytes > 4) unimplemented("a 64-bit atomic in scratch");
  const auto operand = [&](u32 first, u32 lane) {
    return join(wave.vgpr(first)[lane], access.bytes == 8 ? wave.vgpr(first + 1)[lane] : 0);
  };
  for_each_lane(wave.exec(), [&](u32 lane) {
    u64 old = 0;
    if (bit(transfer.lanes, lane)) {
      old = update_atomically(*wave.memory, access, join(transfer.low[lane], transfer.high[lane]),
                              operand(transfer.data, lane),
                              access.has_second ? operand(transfer.second, lane) : 0);
    }
    if (transfer.returns) wave.vgpr(transfer.result)[lane] = u32(old);
    if (transfer.returns && access.bytes == 8) wave.vgpr(transfer.result + 1)[lane] = u32(old >> 32);
  });
}

}  // namespace

void perform(Wave& wave, const Access& access, const Transfer& transfer) {
  if (widest<perform_at_once>()(wave, access, transfer)) return;
  switch (access.kind) {
    case Access::Kind::kLoad:
      return load(wave, access, transfer);
    case Access::Kind::kStore:
      return store(wave, access, transfer);
    case Access::Kind::kAtomic:
      return atomic(wave, access, transfer);
  }
}

u64 update_atomically(AddressSpace& memory, const Access& access, u64 address, u64 data, u64 second) {
  std::byte* host = memory.contiguous(address, access.bytes, true);
  // The hardware reports a misaligned atomic as a memory violation.
  if (host == nullptr || reinterpret_cast<std::uintptr_t>(host) % access.bytes != 0) memory_fault(address);
  return (access.bytes == 8 ? update_word<u64> : update_word<u32>)(host, access.update, data, second);
}

}  // namespace vgpu::shader

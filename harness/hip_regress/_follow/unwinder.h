// Steps from a native frame to its caller's, by the tables that compilers leave for exceptions.
//
// libgcc's unwinder reads those tables afresh for each frame, and where it finds them by dl_iterate_phdr it
// takes the loader's lock and cannot get past our own frames. This one keeps each address's rule. It knows
// only the rules of ordinary functions, and stops at any other.
#pragma once
#include "libraries.h"

namespace {

struct Registers {
  uint64_t pc, sp, bp;  // `pc` is a return address
};

namespace unwinder {

constexpr uint64_t kBp = 6, kSp = 7, kReturnAddress = 16;  // DWARF's numbers
constexpr uint32_t kNameARegister = 0x7733e0;  // a bit for each operation whose first operand is one
constexpr uint64_t kIndexBits = 14, kFarthestJump = 8 << 20;

struct Rule {
  uint64_t base = kSp;  // the register from which the caller's stack pointer follows, or 0 if none does
  int64_t offset = 0;
  int64_t saved_bp = 0;  // relative to that; 0 if the register is unchanged, and above 0 if it is lost
  bool has_caller = true;
};

// The rest of its address, and a rule.
struct Packed {
  uint64_t tag : 33, is_from_bp : 1, offset_in_words : 22, saved_bp_in_words : 8;
};

constexpr uint64_t kBpIsLost = 255;

uint64_t kept_rules[1 << kIndexBits];

PER_THREAD struct {
  uint64_t start, end;
} readable_stack;

struct Reader {
  uint64_t at;

  template <class T>
  T take() {
    return at += sizeof(T), value_at<T>(at - sizeof(T));
  }

  int64_t number(bool is_signed = false) {
    uint64_t value = 0, shift = 0;
    for (uint8_t byte = 0x80; byte & 0x80 && shift < 63; shift += 7)
      value |= uint64_t((byte = take<uint8_t>()) & 0x7f) << shift;
    return int64_t(is_signed && value >> (shift - 1) ? value | ~0ULL << shift : value);
  }

  void skip_block() {
    const int64_t size = number();
    at += size;
  }

  uint64_t size_or_pointer(uint8_t encoding) { return encoding & 3 ? take<uint32_t>() : take<uint64_t>(); }
};

// Runs the instructions of a function's table, up to an address in it. DWARF 5 lists their codes in
// section 7.24.
struct Interpreter {
  uint64_t location, wanted;
  Rule rule{}, initial{};

  void save(uint64_t saved, int64_t offset) {
    if (saved == kBp) rule.saved_bp = offset;
    if (saved == kReturnAddress) rule.has_caller = offset == -8;
  }

  void restore(uint64_t saved) { save(saved, saved == kBp ? initial.saved_bp : -8); }

  bool run(Reader code, uint64_t end) {
    Rule remembered[4];
    uint32_t depth = 0;
    while (code.at < end && location <= wanted) {
      const uint8_t operation = code.take<uint8_t>(), low = operation & 63;
      const uint64_t named = operation < 32 && kNameARegister >> operation & 1 ? code.number() : low;
      // clang-format off
      switch (operation < 64 ? operation : operation - low) {
        case 0x00: break;
        case 0x40: location += low; break;
        case 0x02: location += code.take<uint8_t>(); break;
        case 0x03: location += code.take<uint16_t>(); break;
        case 0x04: location += code.take<uint32_t>(); break;
        case 0x80: case 0x05: save(named, -8 * code.number()); break;
        case 0x11: save(named, -8 * code.number(true)); break;
        case 0xc0: case 0x06: restore(named); break;
        case 0x07: save(named, 1); break;
        case 0x08: save(named, 0); break;
        case 0x09: case 0x14: case 0x15: save(named, 1), code.number(); break;
        case 0x10: case 0x16: save(named, 1), code.skip_block(); break;
        case 0x0a: if (depth == 4) return false; remembered[depth++] = rule; break;
        case 0x0b: if (depth == 0) return false; rule = remembered[--depth]; break;
        case 0x0c: rule.base = named, rule.offset = code.number(); break;
        case 0x12: rule.base = named, rule.offset = -8 * code.number(true); break;
        case 0x0d: rule.base = named; break;
        case 0x0e: rule.offset = code.number(); break;
        case 0x13: rule.offset = -8 * code.number(true); break;
        case 0x0f: rule.base = 0, code.skip_block(); break;
        case 0x2e: code.number(); break;
        default: return false;
      }
      // clang-format on
    }
    return true;
  }
};

bool find_rule(uint64_t address, Rule& rule) {
  const Library* library = library_at(address);
  // Every linker writes the index in this one form: version 1, with offsets of four bytes.
  if (!library || !library->unwind_index || value_at<uint32_t>(library->unwind_index) != 0x3b031b01)
    return false;
  const uint64_t index = library->unwind_index;
  const auto listed = [&](uint64_t place) { return index + value_at<int32_t>(index + 12 + 4 * place); };
  uint64_t low = 0, high = value_at<uint32_t>(index + 8);
  while (low < high) {
    const uint64_t middle = (low + high) / 2;
    if (listed(2 * middle) <= address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  if (!low) return false;

  const uint64_t start = listed(2 * low - 2);
  Reader function{listed(2 * low - 1)};
  const uint64_t function_end = function.at + 4 + value_at<uint32_t>(function.at);
  Reader common{function.at + 4 - value_at<uint32_t>(function.at + 4)};
  const uint64_t common_end = common.at + 4 + value_at<uint32_t>(common.at);
  const char* features = (const char*)common.at + 9;
  common.at = (uint64_t)end_of(features) + 1;
  if (features[0] != 'z' || common.number() != 1 || common.number(true) != -8 ||
      common.number() != kReturnAddress)
    return false;
  Reader details = common;
  common.skip_block();
  details.number();
  uint8_t encoding = 0;
  while (*++features) {
    if (*features == 'S') return false;
    const uint8_t detail = details.take<uint8_t>();
    if (*features == 'P') details.size_or_pointer(detail);
    if (*features == 'R') encoding = detail;
  }
  function.at += 8;
  function.size_or_pointer(encoding);
  if (address - start >= function.size_or_pointer(encoding)) return false;
  function.skip_block();

  Interpreter interpreter{start, address};
  if (!interpreter.run(common, common_end)) return false;
  interpreter.initial = interpreter.rule;
  if (!interpreter.run(function, function_end)) return false;
  rule = interpreter.rule;
  return rule.has_caller && (rule.base == kSp || rule.base == kBp) && rule.offset > 0 &&
         rule.offset % 8 == 0 && rule.offset < int64_t{kFarthestJump};
}

// An offset of 0 ends the stack.
Packed rule_at(uint64_t address) {
  uint64_t& kept = kept_rules[address % (1 << kIndexBits)];
  uint64_t bits = load(kept);
  Packed packed = value_at<Packed>((uint64_t)&bits);
  if (packed.tag == address >> kIndexBits) return packed;
  packed = {};
  packed.tag = address >> kIndexBits;
  if (Rule rule; find_rule(address, rule)) {
    const uint64_t words = -rule.saved_bp / 8;
    packed.is_from_bp = rule.base == kBp;
    packed.offset_in_words = rule.offset / 8;
    packed.saved_bp_in_words = rule.saved_bp > 0 || words > kBpIsLost ? kBpIsLost : words;
  }
  store(kept, value_at<uint64_t>((uint64_t)&packed));
  return packed;
}

// A coroutine's first frame may have a rule that leads off its stack.
bool may_read(uint64_t from, uint64_t to) {
  auto& [start, end] = readable_stack;
  if (from >= start && to <= end) return true;
  from -= from % kPage, to += -to % kPage;
  if (from + kFarthestJump < start || to > end + kFarthestJump || !end) start = end = from;
  if ((from < start && !is_readable(from, start - from)) || (to > end && !is_readable(end, to - end)))
    return start = end = 0, false;
  start = from < start ? from : start, end = to > end ? to : end;
  return true;
}

bool step(Registers& frame) {
  const Packed rule = rule_at(frame.pc - 1);
  const uint64_t sp = (rule.is_from_bp ? frame.bp : frame.sp) + 8 * uint64_t{rule.offset_in_words};
  const uint64_t slot = rule.saved_bp_in_words, deepest = sp - 8 * (slot && slot != kBpIsLost ? slot : 1);
  if (!rule.offset_in_words || sp - frame.sp - 1 > kFarthestJump || !may_read(deepest, sp)) return false;
  frame = {value_at<uint64_t>(sp - 8), sp,
           slot == kBpIsLost ? 0
           : slot            ? value_at<uint64_t>(deepest)
                             : frame.bp};
  return frame.pc >= kPage;
}

void forget(const Library& library) {
  for (uint64_t index = 0; index < 1 << kIndexBits; ++index) {
    const uint64_t tag = value_at<Packed>((uint64_t)&kept_rules[index]).tag;
    if (tag && has_code_at(library, tag << kIndexBits | index)) store(kept_rules[index], 0);
  }
}

}  // namespace unwinder
}  // namespace

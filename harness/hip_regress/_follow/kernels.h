// Finds the pointers among a kernel's arguments, by the metadata in its code object.
//
// HIP hands each code object to ROCr, where we read it. A pointer inside a struct is not in the metadata, and
// is not guessed at.
#pragma once
#include "basics.h"

namespace {
namespace kernels {

constexpr uint32_t kMostPointers = 512;
constexpr uint64_t kReadOnly = 1ULL << 63;  // marks a pointer for the watcher

enum Step : uint8_t {
  kNone,
  kLoadsCode,
  kRegisters,
  kLoadsModule,
  kUnloadsModule,
  kFinds,
  kFindsBySymbol,
  kLaunches
};

// What a function has to do with kernels. The numbers are places among its arguments.
struct Part {
  Step step;
  uint8_t kernel, parameters, extra;
};

Part part_of(const char* name) {
  if (same(name, "hsa_code_object_reader_create_from_memory")) return {kLoadsCode, 0, 0, 0};
  if (same(name, "__hipRegisterFunction")) return {kRegisters, 0, 0, 0};
  if (!starts_with(name, "hip")) return {};
  if (starts_with(name, "hipModuleLoad")) return {kLoadsModule, 0, 0, 0};
  if (same(name, "hipModuleUnload")) return {kUnloadsModule, 0, 0, 0};
  if (same(name, "hipModuleGetFunction")) return {kFinds, 0, 0, 0};
  if (same(name, "hipGetFuncBySymbol")) return {kFindsBySymbol, 0, 0, 0};
  const auto is = [&](const char* function) {
    const char* rest = name + bytes_of(function).size;
    return starts_with(name, function) && (!*rest || same(rest, "_spt"));
  };
  if (is("hipLaunchKernel") || is("hipLaunchCooperativeKernel") || is("hipExtLaunchKernel"))
    return {kLaunches, 0, 5, 0};
  if (is("hipModuleLaunchKernel") || is("hipExtModuleLaunchKernel") || is("hipHccModuleLaunchKernel"))
    return {kLaunches, 0, 9, 10};
  if (is("hipModuleLaunchCooperativeKernel")) return {kLaunches, 0, 9, 0};
  if (is("hipLaunchKernelExC")) return {kLaunches, 1, 2, 0};
  if (is("hipDrvLaunchKernelEx")) return {kLaunches, 1, 2, 3};
  return {};
}

struct Parameter {
  uint32_t offset;
  uint16_t index, is_read_only;
};

constexpr uint64_t kSlots = 1 << 20, kParameters = 1 << 22, kAmbiguous = ~0ULL;

// A module has a number that no other has had. The kernels that were compiled into the program are in module
// 0.
enum Question : uint64_t {
  kSignatureOfName = 1,
  kNameOfKernel,
  kModuleOfKernel,
  kModuleOfHandle,
  kIsUnloaded
};

struct Knowledge {
  struct {
    uint64_t key, value;
  } slots[kSlots];
  Parameter parameters[kParameters];  // a signature is a count and a place in here, plus one
  uint64_t parameter_count, module_count;
}* known;

PER_THREAD uint64_t loading_module;

// Null if there is no answer, or no room for one.
uint64_t* answer(Question question, uint64_t subject, bool makes_room = false) {
  if (makes_room && !load(known)) __sync_bool_compare_and_swap(&known, nullptr, reserve<Knowledge>());
  const uint64_t key = mix(mix(0, question), subject) | 1;
  for (uint64_t attempt = 0; known && attempt < 64; ++attempt) {
    auto& slot = known->slots[(key / 2 + attempt) % kSlots];
    const uint64_t found = makes_room ? __sync_val_compare_and_swap(&slot.key, 0, key) : load(slot.key);
    if (found == key || !found) return found || makes_room ? &slot.value : nullptr;
  }
  return nullptr;
}

uint64_t recall(Question question, uint64_t subject) {
  const uint64_t* value = answer(question, subject);
  return value ? load(*value) : 0;
}

void remember(Question question, uint64_t subject, uint64_t value) {
  if (uint64_t* place = answer(question, subject, true)) store(*place, value);
}

Bytes parameters_of(uint64_t signature) {
  return {&known->parameters[uint32_t(signature) - 1], (signature >> 32) * sizeof(Parameter)};
}

// Two kernels of one name that differ cannot be told apart.
void add_signature(Bytes name, const Parameter* parameters, uint64_t count) {
  uint64_t* place = answer(kSignatureOfName, hash_of(name, loading_module), true);
  if (!place) return;
  const Bytes given{parameters, count * sizeof(Parameter)};
  if (const uint64_t earlier = load(*place)) {
    if (earlier != kAmbiguous && hash_of(parameters_of(earlier)) != hash_of(given)) store(*place, kAmbiguous);
    return;
  }
  const uint64_t first = add(known->parameter_count, count) - count;
  if (first + count < kParameters) copy(&known->parameters[first], parameters, given.size);
  store(*place, first + count < kParameters ? count << 32 | (first + 1) : kAmbiguous);
}

// MessagePack. Past its end everything is empty.
struct Unpacker {
  const uint8_t *at, *end;

  struct Item {
    uint64_t number = 0, children = 0;
    Bytes text;

    bool is(const char* word) const {
      return text.size == bytes_of(word).size && starts_with((const char*)text.start, word);
    }
  };

  uint64_t big_endian(uint64_t size) {
    uint64_t value = 0;
    while (size-- && at < end) value = value << 8 | *at++;
    return value;
  }

  Item text(uint64_t size) {
    if (size > uint64_t(end - at)) return at = end, Item{};
    return at += size, Item{0, 0, {at - size, size}};
  }

  Item next() {
    const uint64_t mark = big_endian(1);
    if (mark < 0x80 || mark >= 0xe0) return {mark, 0, {}};
    if (mark < 0xa0) return {0, (mark & 15) * (mark < 0x90 ? 2 : 1), {}};
    if (mark < 0xc0) return text(mark & 31);
    if (mark < 0xc4) return {};
    if (mark < 0xc7) return text(big_endian(1 << (mark - 0xc4)));
    if (mark >= 0xca && mark < 0xd4) return {big_endian(1 << (mark & 3)), 0, {}};
    if (mark >= 0xd9 && mark < 0xdc) return text(big_endian(1 << (mark - 0xd9)));
    if (mark >= 0xdc) return {0, big_endian(2 << (mark & 1)) * (mark < 0xde ? 1 : 2), {}};
    return at = end, Item{};
  }

  // The children of a map or an array are skipped.
  Item whole() {
    const Item item = next();
    for (uint64_t left = item.children; left && at < end; --left) left += next().children;
    return item;
  }

  template <class Visit>
  void each(uint64_t stride, Visit visit) {
    for (uint64_t count = next().children / stride, index = 0; index < count && at < end; ++index)
      visit(index);
  }

  template <class Visit>
  void each_key(Visit visit) {
    each(2, [&](uint64_t) { visit(whole()); });
  }
};

void read_kernel(Unpacker& metadata) {
  Parameter parameters[kMostPointers];
  uint64_t count = 0;
  Bytes name;
  metadata.each_key([&](const Unpacker::Item& key) {
    if (!key.is(".args")) {
      const Bytes value = metadata.whole().text;
      if (key.is(".name")) name = value;
      return;
    }
    metadata.each(1, [&](uint64_t index) {
      Parameter parameter{0, uint16_t(index), false};
      bool is_pointer = false;
      metadata.each_key([&](const Unpacker::Item& property) {
        const Unpacker::Item value = metadata.whole();
        if (property.is(".offset")) parameter.offset = value.number;
        if (property.is(".value_kind")) is_pointer = value.is("global_buffer");
        if (property.is(".actual_access")) parameter.is_read_only = value.is("read_only");
      });
      if (is_pointer && count < kMostPointers) parameters[count++] = parameter;
    });
  });
  add_signature(name, parameters, count);
}

__attribute__((noinline)) void read_code_object(uint64_t start, uint64_t size) {
  constexpr uint32_t kMetadataNote = 32;
  if (size < sizeof(Elf64_Ehdr) || !is_readable(start, sizeof(Elf64_Ehdr))) return;
  const auto header = value_at<Elf64_Ehdr>(start);
  const auto is_inside = [&](uint64_t offset, uint64_t length) {
    return offset <= size && length <= size - offset && is_readable(start + offset, length);
  };
  if (header.e_machine != EM_AMDGPU || !is_inside(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr)))
    return;
  for (uint64_t index = 0; index < header.e_phnum; ++index) {
    const auto segment = value_at<Elf64_Phdr>(start + header.e_phoff + index * sizeof(Elf64_Phdr));
    if (segment.p_type != PT_NOTE || !is_inside(segment.p_offset, segment.p_filesz)) continue;
    for (uint64_t at = start + segment.p_offset, end = at + segment.p_filesz;
         at + sizeof(Elf64_Nhdr) <= end;) {
      const auto note = value_at<Elf64_Nhdr>(at);
      const uint64_t content = at + sizeof note + (note.n_namesz + 3ULL) / 4 * 4;
      at = content + (note.n_descsz + 3ULL) / 4 * 4;
      if (note.n_type != kMetadataNote || content + note.n_descsz > end) continue;
      Unpacker metadata{(const uint8_t*)content, (const uint8_t*)content + note.n_descsz};
      metadata.each_key([&](const Unpacker::Item& key) {
        key.is("amdhsa.kernels") ? metadata.each(1, [&](uint64_t) { read_kernel(metadata); })
                                 : void(metadata.whole());
      });
    }
  }
}

void name_kernel(uint64_t kernel, uint64_t name, uint64_t module) {
  remember(kModuleOfKernel, kernel, module);
  remember(kNameOfKernel, kernel, name);
}

void before(Step step, const uint64_t* words) {
  if (step == kLoadsCode) read_code_object(words[0], words[1]);
  if (step == kRegisters) name_kernel(words[1], hash_of(bytes_of((const char*)words[3])), 0);
  if (step == kLoadsModule && answer(kIsUnloaded, 0, true)) loading_module = add(known->module_count, 1);
  if (step == kUnloadsModule)
    if (const uint64_t module = recall(kModuleOfHandle, words[0])) remember(kIsUnloaded, module, true);
}

void after(Step step, const uint64_t* words, bool succeeded) {
  const auto result = [&] { return value_at<uint64_t>(words[0]); };
  if (step == kLoadsModule) {
    if (succeeded) remember(kModuleOfHandle, result(), loading_module);
    loading_module = 0;
  } else if (step == kFinds && succeeded) {
    const uint64_t module = recall(kModuleOfHandle, words[1]);
    name_kernel(result(), module ? hash_of(bytes_of((const char*)words[2]), module) : 0, module);
  } else if (step == kFindsBySymbol && succeeded) {
    name_kernel(result(), recall(kNameOfKernel, words[1]), 0);
  }
}

// The pointers of a launch that has succeeded, so that HIP has read the same memory. Null if they are not
// known.
Bytes pointers_of(Part launch, const uint64_t* words, uint64_t* pointers) {
  const uint64_t kernel = words[launch.kernel],
                 signature = recall(kSignatureOfName, recall(kNameOfKernel, kernel));
  if (!signature || signature == kAmbiguous || recall(kIsUnloaded, recall(kModuleOfKernel, kernel)))
    return {};
  const auto* listed = (const uint64_t*)words[launch.parameters];
  // `extra` is a mark, a buffer, a mark, the address of the buffer's size, and a mark.
  const auto* extra = launch.extra && !listed ? (const uint64_t*)words[launch.extra] : nullptr;
  const auto* parameter = (const Parameter*)parameters_of(signature).start;
  uint64_t count = 0;
  for (uint64_t left = signature >> 32; left; --left, ++parameter) {
    if (!listed &&
        (!extra || extra[0] != 1 || extra[2] != 2 || parameter->offset + 8 > value_at<uint32_t>(extra[3])))
      return {};
    const uint64_t pointer =
        value_at<uint64_t>(listed ? listed[parameter->index] : extra[1] + parameter->offset);
    if (pointer && pointer < kReadOnly)
      pointers[count++] = pointer | (parameter->is_read_only ? kReadOnly : 0);
  }
  return {pointers, count * sizeof *pointers};
}

}  // namespace kernels
}  // namespace

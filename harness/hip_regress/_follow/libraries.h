// The program's binaries: where they lie, what they define, and how a symbol is pointed at our code.
#pragma once
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>

#include "basics.h"

namespace {

struct Library {
  const link_map* map;  // null once it is closed
  uint64_t base, code_start, code_end;
  uint64_t unwind_index;  // its .eh_frame_hdr
  uint64_t modified_ns;
  uint32_t symbols_protection;
  char path[972];
} libraries[4096];

uint32_t library_count;

uint64_t table_of(const link_map* library, int64_t tag) {
  for (const Elf64_Dyn* entry = library->l_ld; entry->d_tag != DT_NULL; ++entry) {
    // Whether the loader has added the base depends on its version.
    if (entry->d_tag == tag)
      return entry->d_un.d_ptr + (entry->d_un.d_ptr < library->l_addr ? library->l_addr : 0);
  }
  return 0;
}

uint32_t count_symbols(const link_map* library) {
  if (const auto* hash = (const uint32_t*)table_of(library, DT_HASH)) return hash[1];
  const auto* hash = (const uint32_t*)table_of(library, DT_GNU_HASH);
  if (!hash) return 0;
  const uint32_t *buckets = hash + 4 + 2 * uint64_t{hash[2]}, *chains = buckets + hash[0] - hash[1];
  uint32_t last = 0;
  for (uint32_t index = 0; index < hash[0]; ++index) last = buckets[index] > last ? buckets[index] : last;
  while (last && !(chains[last] & 1)) ++last;
  return last + 1;
}

// 0 if the library does not define it.
uint64_t address_of(const link_map* library, const char* name) {
  if (!library || !library->l_ld) return 0;
  const auto* symbols = (const Elf64_Sym*)table_of(library, DT_SYMTAB);
  const auto* names = (const char*)table_of(library, DT_STRTAB);
  for (uint32_t index = count_symbols(library); index--;)
    if (symbols[index].st_shndx != SHN_UNDEF && same(names + symbols[index].st_name, name))
      return library->l_addr + symbols[index].st_value;
  return 0;
}

// Tools that patch libraries move their headers, so we read the file's. False if it is not the one that is
// loaded.
bool read_segments(long file, const link_map* map, Library& library) {
  Elf64_Ehdr header;
  Elf64_Phdr segment;
  bool is_loaded = false;
  const uint64_t symbols = table_of(map, DT_SYMTAB);
  library.code_start = library.code_end = library.unwind_index = 0;
  if (kernel(SYS_pread64, file, &header, sizeof header) <= 0) return false;
  for (uint64_t index = 0; index < header.e_phnum; ++index) {
    if (kernel(SYS_pread64, file, &segment, sizeof segment, long(header.e_phoff + index * sizeof segment)) <=
        0)
      break;
    const uint64_t start = map->l_addr + segment.p_vaddr;
    if (segment.p_type == PT_DYNAMIC) is_loaded = start == (uint64_t)map->l_ld;
    if (segment.p_type == PT_GNU_EH_FRAME) library.unwind_index = start;
    if (segment.p_type != PT_LOAD) continue;
    if (symbols - start < segment.p_memsz) library.symbols_protection = protection_of(segment);
    if (segment.p_flags & PF_X) {
      library.code_start = library.code_start ? library.code_start : start;
      library.code_end = start + segment.p_memsz;
    }
  }
  return is_loaded;
}

// A name may be relative to a folder that the program leaves later.
void find_path(const char* name, Library& library) {
  char* end = library.path;
  const long room = sizeof library.path - 2 - bytes_of(name).size;
  if (room <= 0) {
    *end = '\0';
  } else if (!name[0]) {
    const long length = kernel(SYS_readlink, "/proc/self/exe", end, room);
    end[length > 0 ? length : 0] = '\0';
  } else {
    if (name[0] != '/' && kernel(SYS_getcwd, end, room) > 0) end = append((char*)end_of(end), "/");
    append(end, name);
  }
}

// The loader holds its lock. Null for what has no file, such as the vDSO.
const Library* note_library(const link_map* map) {
  uint32_t index = 0;
  while (index < library_count && libraries[index].map) ++index;
  if (!map->l_ld || index == sizeof libraries / sizeof *libraries) return nullptr;
  Library& library = libraries[index];
  const long file = kernel(SYS_open, map->l_name[0] ? map->l_name : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
  if (file < 0) return nullptr;
  struct stat status;
  const bool is_known = kernel(SYS_fstat, file, &status) == 0 && read_segments(file, map, library);
  kernel(SYS_close, file);
  if (!is_known) return nullptr;
  find_path(map->l_name, library);
  library.base = map->l_addr;
  library.modified_ns = status.st_mtim.tv_sec * 1'000'000'000ULL + status.st_mtim.tv_nsec;
  store(library.map, map);
  if (index == library_count) add(library_count, 1);
  return &library;
}

bool has_code_at(const Library& library, uint64_t address) {
  return address - library.code_start < library.code_end - library.code_start;
}

const Library* library_at(uint64_t address) {
  for (uint32_t index = 0; index < load(library_count); ++index)
    if (load(libraries[index].map) && has_code_at(libraries[index], address)) return &libraries[index];
  return nullptr;
}

void redirect(const Library& library, uint64_t (*replacement)(const link_map*, const char*, uint64_t)) {
  const link_map* map = library.map;
  const uint64_t table = table_of(map, DT_SYMTAB), count = count_symbols(map);
  const auto* names = (const char*)table_of(map, DT_STRTAB);
  const uint64_t start = table - table % kPage, size = table % kPage + count * sizeof(Elf64_Sym);
  if (kernel(SYS_mprotect, start, size, PROT_READ | PROT_WRITE) < 0) return;
  for (auto* symbol = (Elf64_Sym*)table; symbol < (Elf64_Sym*)table + count; ++symbol) {
    if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF) continue;
    const uint64_t address = map->l_addr + symbol->st_value;
    const uint64_t chosen = replacement(map, names + symbol->st_name, address);
    if (chosen != address) symbol->st_value = chosen - map->l_addr;
  }
  kernel(SYS_mprotect, start, size, library.symbols_protection);
}

// Gives `ours` as a function's new address, and keeps the old one in `original`.
template <class Signature>
uint64_t wrap(Signature*& original, uint64_t address, Signature* ours) {
  original = (Signature*)address;
  return (uint64_t)ours;
}

}  // namespace

// Runs every program of a process tree on the newer glibc that lies in this library's folder.
//
// A glibc works only with its own dynamic loader, and a program names the system's. That loader opens
// this library first, as LD_AUDIT asks, when nothing else is loaded or relocated. We then do what the
// kernel would have done had the program named ours: map it, and enter it on the original stack. So the
// process keeps its arguments and its /proc/self/exe, and its children go the same way however they start.
//
// There is no C library yet, so this uses system calls alone. It is for x86-64.
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "freestanding.h"

extern "C" {
void enter_program();
uint64_t finish_handover();
}

namespace {

constexpr char kOwnName[] = "/handover.so";

// A variable that reads differently while the new loader starts.
struct Disguise {
  const char* original;
  char* shown;
};

Disguise audit, library_path;
Elf64_auxv_t* entry_slot;
uint64_t program_entry;

long checked(long result) {
  if (result >= 0) return result;
  static constexpr char kMessage[] = "hip-regress: cannot load the newer glibc; was the cache removed?\n";
  kernel(SYS_write, 2, kMessage, sizeof kMessage - 1);
  kernel(SYS_exit_group, 127);
  __builtin_unreachable();
}

char* map(uint64_t address, uint64_t size, long protection, long file = -1, uint64_t offset = 0) {
  const long flags = MAP_PRIVATE | (address ? MAP_FIXED : 0) | (file < 0 ? MAP_ANONYMOUS : 0);
  return (char*)checked(kernel(SYS_mmap, address, size, protection, flags, file, (long)offset));
}

Elf64_auxv_t* auxiliary(char** environment, uint64_t type) {
  while (*environment) ++environment;
  auto* entry = (Elf64_auxv_t*)(environment + 1);
  while (entry->a_type != type && entry->a_type != AT_NULL) ++entry;
  return entry;
}

// A copy of a search path with `folder` in front, which goes after `prefix`.
char* with_folder(const char* prefix, const char* folder, const char* path) {
  const uint64_t size = (end_of(prefix) - prefix) + (end_of(folder) - folder) + (end_of(path) - path) + 2;
  char* copy = map(0, size, PROT_READ | PROT_WRITE);
  char* rest = append(append(copy, prefix), folder);
  if (*path) append(append(rest, ":"), path);
  return copy;
}

// DT_RPATH comes before LD_LIBRARY_PATH, and may lead to an older libc, or to conda's older libstdc++.
void lead_rpath(Elf64_Dyn* dynamic, uint64_t base, const char* folder) {
  const char* strings = nullptr;
  for (const auto* entry = dynamic; entry->d_tag != DT_NULL; ++entry)
    if (entry->d_tag == DT_STRTAB) strings = (const char*)(base + entry->d_un.d_ptr);
  for (auto* entry = dynamic; strings && entry->d_tag != DT_NULL; ++entry)
    if (entry->d_tag == DT_RPATH)
      entry->d_un.d_val = with_folder("", folder, strings + entry->d_un.d_val) - strings;
}

// The old loader has rebased the program's dynamic section in place, and the new one would do so again.
bool prepare_program(const Elf64_Phdr* headers, uint64_t count, const char* folder) {
  const long file = kernel(SYS_open, "/proc/self/exe", O_RDONLY);
  if (file < 0) return false;
  uint64_t base = 0;
  for (const auto* header = headers; header < headers + count; ++header) {
    if (header->p_type == PT_PHDR) base = (uint64_t)headers - header->p_vaddr;
    auto* dynamic = (Elf64_Dyn*)(base + header->p_vaddr);
    if (header->p_type == PT_DYNAMIC &&
        kernel(SYS_pread64, file, dynamic, header->p_filesz, (long)header->p_offset) > 0)
      lead_rpath(dynamic, base, folder);
  }
  kernel(SYS_close, file);
  return true;
}

const Elf64_Ehdr* map_loader(const char* path) {
  const long file = checked(kernel(SYS_open, path, O_RDONLY));
  const char* front = map(0, kPage, PROT_READ, file);
  const auto* first = (const Elf64_Phdr*)(front + ((const Elf64_Ehdr*)front)->e_phoff);
  const auto* last = first + ((const Elf64_Ehdr*)front)->e_phnum;
  uint64_t size = 0;
  for (const auto* header = first; header < last; ++header)
    if (header->p_type == PT_LOAD) size = header->p_vaddr + header->p_memsz;
  char* base = map(0, size, PROT_READ | PROT_WRITE);
  for (const auto* header = first; header < last; ++header) {
    if (header->p_type != PT_LOAD) continue;
    const uint64_t slack = header->p_vaddr % kPage;
    char* start = base + header->p_vaddr;
    map((uint64_t)start - slack, header->p_filesz + slack, protection_of(*header), file, header->p_offset - slack);
    if (header->p_memsz > header->p_filesz)
      for (char* byte = start + header->p_filesz; (uint64_t)byte % kPage; ++byte) *byte = 0;
  }
  kernel(SYS_munmap, front, kPage);
  kernel(SYS_close, file);
  return (const Elf64_Ehdr*)base;
}

__attribute__((constructor)) void hand_over(int /*count*/, char** arguments, char** environment) {
  char** audit_slot = variable(environment, "LD_AUDIT=");
  char** path_slot = variable(environment, "LD_LIBRARY_PATH=");
  Elf64_auxv_t* loader_slot = auxiliary(environment, AT_BASE);
  // Without the path the runtime is out of reach anyway. Without a base, a loader was run by name, as by ldd.
  if (!audit_slot || !path_slot || !loader_slot->a_un.a_val) return;

  const char* own_path = end_of(*audit_slot, '=') + 1;
  const char* own_name = own_path;
  for (; !starts_with(own_name, kOwnName); ++own_name) {
    if (!*own_name) return;
    if (*own_name == ':') own_path = own_name + 1;
  }
  char folder[kPage];
  char* folder_end = append(folder, own_path, own_name);
  const auto* headers = (const Elf64_Phdr*)auxiliary(environment, AT_PHDR)->a_un.a_val;
  if (!prepare_program(headers, auxiliary(environment, AT_PHNUM)->a_un.a_val, folder)) return;

  // The new loader must find its glibc, and must not open us again.
  library_path = {*path_slot, with_folder("LD_LIBRARY_PATH=", folder, end_of(*path_slot, '=') + 1)};
  audit = {*audit_slot, map(0, end_of(*audit_slot) - *audit_slot + 1, PROT_READ | PROT_WRITE)};
  append(append(audit.shown, audit.original, own_path), end_of(own_path, ':'));
  *path_slot = library_path.shown;
  *audit_slot = audit.shown;

  append(folder_end, "/ld-linux-x86-64.so.2");
  const Elf64_Ehdr* loader = map_loader(folder);
  entry_slot = auxiliary(environment, AT_ENTRY);
  program_entry = entry_slot->a_un.a_val;
  entry_slot->a_un.a_val = (uint64_t)&enter_program;
  loader_slot->a_un.a_val = (uint64_t)loader;
  asm volatile("mov %0, %%rsp; jmp *%1"
               :
               : "r"(arguments - 1), "r"((char*)loader + loader->e_entry)
               : "memory");
}

}  // namespace

// Children must not inherit the new glibc's folder: the system's loader starts them.
uint64_t finish_handover() {
  append(audit.shown, audit.original);
  append(library_path.shown, library_path.original);
  return entry_slot->a_un.a_val = program_entry;
}

// The loader leaves the program's exit handler in rdx, and the stack aligned to 16 bytes.
asm(R"(
  .text
  .hidden enter_program
enter_program:
  push %rdx
  push %rdx
  call finish_handover
  pop %rdx
  pop %rdx
  jmp *%rax
)");

// Zero declines the auditing, in a process that we left alone.
extern "C" __attribute__((visibility("default"))) unsigned la_version(unsigned /*offered*/) { return 0; }

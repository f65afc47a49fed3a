// Reads the calling thread's frames in CPython 3.10 to 3.14.
//
// ctypes and hip-python call HIP without the GIL, and to take it could deadlock. None is needed: a thread's
// frames, and the code that they hold on to, stay as they are while it is in a call.
#pragma once
#include "libraries.h"

namespace {
namespace python {

// Offsets in PyThreadState, _PyCFrame, a frame, PyCodeObject and a string.
struct Layout {
  int16_t top, top_in_c_frame, previous, code, instruction, file, bytecode, ascii, compact;
};

constexpr uint64_t kOldest = 10;
constexpr Layout kLayouts[] = {
    {24, -1, 24, 32, 96, 104, 0, 48, 72},   // 3.10, where a frame has the number of its instruction
    {56, 8, 48, 32, 56, 112, 184, 48, 72},  // 3.11
    {56, 0, 8, 0, 56, 112, 192, 40, 56},    // 3.12
    {72, -1, 8, 0, 56, 112, 200, 40, 56},   // 3.13
    {72, -1, 8, 0, 56, 112, 208, 40, 56},   // 3.14
};
constexpr uint64_t kType = 8, kLength = 16, kState = 32, kTagBits = 3;

struct Interpreter {
  const Library* library;
  const Layout* layout;
  uint64_t code_type;
  uint64_t (*own_thread)();
  int (*is_finalizing)();
  int (*line_at)(uint64_t code, int offset);
  bool is_proven;  // its frames have been found where the layout has them
} interpreter;

// The program's own copy of a variable comes before a library's.
void look_in(const Library& library) {
  const auto symbol = [&](const char* name) { return address_of(library.map, name); };
  if (interpreter.layout || !symbol("PyCode_Addr2Line") || !symbol("Py_NewRef")) return;
  if (symbol("_Py_DecRefShared")) return;  // A build without the GIL has larger objects.
  const uint64_t version = symbol("Py_Version"),
                 minor = version ? value_at<uint64_t>(version) >> 16 & 0xff : kOldest;
  const uint64_t is_finalizing = symbol("Py_IsFinalizing"),
                 copied_type = address_of(libraries[0].map, "PyCode_Type");
  interpreter.library = &library;
  interpreter.code_type = copied_type ? copied_type : symbol("PyCode_Type");
  interpreter.own_thread = (uint64_t (*)())symbol("PyGILState_GetThisThreadState");
  interpreter.is_finalizing = (int (*)())(is_finalizing ? is_finalizing : symbol("_Py_IsFinalizing"));
  interpreter.line_at = (int (*)(uint64_t, int))symbol("PyCode_Addr2Line");
  if (minor - kOldest < sizeof kLayouts / sizeof *kLayouts && interpreter.own_thread &&
      interpreter.is_finalizing)
    interpreter.layout = &kLayouts[minor - kOldest];
}

struct Text {
  Bytes bytes;
  int character_size;
};

Text file_of(uint64_t code) {
  const Layout& layout = *interpreter.layout;
  const uint64_t string = value_at<uint64_t>(code + layout.file);
  const uint8_t state = value_at<uint8_t>(string + kState);
  const int character_size = state >> 2 & 7;
  const bool is_compact = state & 32, is_ascii = state & 64;
  const uint64_t size = is_compact ? value_at<uint64_t>(string + kLength) * character_size : 0;
  return {{(const void*)(string + (is_ascii ? layout.ascii : layout.compact)), size}, character_size};
}

// Another code object may come to lie at the same address, so this looks at its file's name too.
uint64_t identity_of(uint64_t code) {
  const Bytes name = file_of(code).bytes;
  const uint64_t end = (uint64_t)name.start + name.size;
  const uint64_t ending =
      name.size < 16 ? hash_of(name) : mix(value_at<uint64_t>(end - 16), value_at<uint64_t>(end - 8));
  // The name of the function follows that of its file.
  return mix(code ^ end << 16, ending ^ value_at<uint64_t>(code + interpreter.layout->file + 8));
}

// Calls `visit(code, offset)` from the innermost frame on, for as long as that returns true.
template <class Visit>
void walk(bool is_main_thread, bool has_crashed, Visit visit) {
  // At its end the interpreter frees the frames of the other threads.
  if (!interpreter.layout || (!is_main_thread && interpreter.is_finalizing())) return;
  const Layout& layout = *interpreter.layout;
  const bool is_careful = has_crashed || !interpreter.is_proven;
  const auto field = [&](uint64_t object, uint64_t offset) {
    return object && (!is_careful || is_readable(object + offset, 8)) ? value_at<uint64_t>(object + offset)
                                                                      : 0;
  };
  uint64_t frame = field(interpreter.own_thread(), layout.top);
  if (layout.top_in_c_frame >= 0) frame = field(frame, layout.top_in_c_frame);
  for (uint32_t depth = 0; frame && depth < 256; frame = field(frame, layout.previous), ++depth) {
    const uint64_t code = field(frame, layout.code) & ~kTagBits,
                   instruction = field(frame, layout.instruction);
    if (field(code, kType) != interpreter.code_type) continue;
    if (is_careful) interpreter.is_proven = true;
    if (!visit(code, layout.bytecode ? int(instruction - code - layout.bytecode) : 2 * int(instruction)))
      return;
  }
}

}  // namespace python
}  // namespace

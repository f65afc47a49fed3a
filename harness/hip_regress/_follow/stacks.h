// Gives the calling thread's stack an ID, and tells the watcher of its frames the first time. origins.py
// reads them.
#pragma once
#include "journal.h"
#include "python_frames.h"
#include "unwinder.h"

namespace {

constexpr uint32_t kNativeFrames = 40, kFrames = 112;

// At first an address, or a code object and an offset. For the watcher, a file's ID and an offset or a line.
struct Frame {
  uint64_t file, place;
};

uint64_t libraries_closed;

// An ID is the low half of a key, and is never 0.
uint32_t id_of(uint64_t key) { return uint32_t(key) | kSeenSlots; }

uint64_t& slot_of(uint64_t key) { return process->seen[key % kSeenSlots]; }

uint64_t tell_of_file(Bytes path, int character_size, uint64_t modified_ns) {
  if (path.size > kLongestTail) path.size = 0;
  const uint64_t key = hash_of(path, modified_ns + character_size);
  if (load(slot_of(key)) != key) {
    write_to_journal(Notice(kFile, character_size, key, modified_ns), path);
    store(slot_of(key), key);
  }
  return key;
}

void tell_of_stack(uint64_t key, Frame* frames, uint32_t python_frames, uint32_t count) {
  for (uint32_t index = 0; index < count; ++index) {
    Frame& frame = frames[index];
    if (index < python_frames) {
      const int line = python::interpreter.line_at(frame.file, int(frame.place));
      const python::Text file = python::file_of(frame.file);
      frame = {line > 0 ? tell_of_file(file.bytes, file.character_size, 0) : 0, uint64_t(line)};
    } else if (const Library* library = library_at(frame.place)) {
      frame = {tell_of_file(bytes_of(library->path), 0, library->modified_ns), frame.place - library->base};
    }
  }
  Notice notice(kStack);
  notice.stack = id_of(key);
  write_to_journal(notice, {frames, count * sizeof(Frame)});
  store(slot_of(key), key);
}

// Gives the stack's key. Under Python, the native frames end where the interpreter's begin.
uint64_t note_stack(Registers caller, bool is_main_thread, bool has_crashed = false) {
  Frame frames[kFrames];
  uint32_t count = 0;
  uint64_t key = load(libraries_closed);
  python::walk(is_main_thread, has_crashed, [&](uint64_t code, int offset) {
    frames[count++] = {code, uint64_t(offset)};
    key = mix(key + offset, python::identity_of(code));
    return count < kFrames - kNativeFrames;
  });
  const uint32_t python_frames = count;
  do {
    if (python_frames && has_code_at(*python::interpreter.library, caller.pc)) break;
    frames[count++] = {0, caller.pc - 1};  // within the call, not after it
    key = mix(key, caller.pc);
  } while (count < python_frames + kNativeFrames && unwinder::step(caller));
  if (load(slot_of(key)) != key) tell_of_stack(key, frames, python_frames, count);
  return key;
}

}  // namespace

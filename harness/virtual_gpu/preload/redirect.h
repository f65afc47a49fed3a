// Sends the paths of the GPU's device files and sysfs entries into the tree under its folder.
#pragma once

#include <fcntl.h>

#include <string>

#include "base/posix.h"

namespace vgpu::preload {

class Redirected {
 public:
  enum Purpose : std::uint8_t { kInspect, kOpen };

  // To open a memory counter, or a file of /proc in which a GPU shows, gives its text at this moment.
  explicit Redirected(const char* path, Purpose purpose = kInspect, int folder = AT_FDCWD);

  const char* path() const { return moved_.empty() ? original_ : moved_.c_str(); }

  // Makes a path that was resolved inside the tree look like one outside it again.
  char* restore(char* resolved) const;

 private:
  void open_counter();
  void open_proc_file(int folder);
  bool serve(const std::string& text);

  const char* original_;
  std::string moved_;
  Descriptor served_;
};

}  // namespace vgpu::preload

// The files of /proc/PID in which a GPU shows: the memory maps, and what fdinfo says of a render node.
#pragma once

#include <optional>
#include <string>

namespace vgpu::preload {

// A quick test, for every path that a program opens. The path may be relative.
bool may_be_proc_file(const char* path);

// The text as the kernel would give it with a real GPU, or nothing if the host's file is right as it is.
std::optional<std::string> proc_file(const std::string& path);

}  // namespace vgpu::preload

#include "driver/listing.h"

#include <ftw.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/errors.h"

namespace vgpu {
namespace {

// The kernel's own numbers for the kinds of queue, which differ from the ioctl's.
enum ListedQueue : std::uint8_t { kListedCompute = 0, kListedSdma = 1, kListedXgmiSdma = 4 };

std::string listings(const Config& config) {
  return config.folder + "/root/sys/devices/virtual/kfd/kfd/proc/";
}

void remove_tree(const std::string& folder) {
  const auto remove_one = [](const char* path, const struct stat*, int, FTW*) {
    std::remove(path);
    return 0;
  };
  nftw(folder.c_str(), remove_one, 1, FTW_DEPTH | FTW_PHYS);
}

}  // namespace

void Listing::begin() {
  if (!folder_.empty()) return;
  store_.register_process();
  folder_ = listings(config_) + std::to_string(host_pid()) + "/";
  // An earlier process may have had this PID, or this one before an exec.
  store_.with_spare_descriptor([&] { remove_tree(folder_); });
  add_folder("");
  add_folder("queues");
  put("pasid", host_pid());
  for (const Card& card : config_.cards) {
    put(format("vram_%u", card.gpu_id), 0);
    put(format("sdma_%u", card.gpu_id), 0);
    add_folder(format("stats_%u", card.gpu_id));
    put(format("stats_%u/evicted_ms", card.gpu_id), 0);
    put(format("stats_%u/cu_occupancy", card.gpu_id), 0);
  }
}

void Listing::count_vram(unsigned gpu, std::int64_t bytes) {
  put(format("vram_%u", config_.cards[gpu].gpu_id), vram_.at(gpu) += bytes);
}

void Listing::add_queue(const kfd::CreateQueue& queue) {
  const bool xgmi = queue.type == kfd::kXgmiSdmaQueue || (queue.type == kfd::kSdmaQueueOnEngine &&
                                                          queue.sdma_engine >= config_.model.sdma_engines);
  const std::string name = format("queues/%u", queue.queue_id);
  add_folder(name);
  put(name + "/gpuid", queue.gpu_id);
  put(name + "/size", queue.ring_size);
  const bool compute = queue.type == kfd::kAqlQueue || queue.type == kfd::kPm4Queue;
  put(name + "/type", compute ? kListedCompute : xgmi ? kListedXgmiSdma : kListedSdma);
}

void Listing::remove_queue(std::uint32_t queue_id) {
  store_.with_spare_descriptor([&] { remove_tree(folder_ + format("queues/%u", queue_id)); });
}

void Listing::remove_ended(const Config& config) {
  // In this order, because a process registers before it makes its folder.
  const std::vector<std::string> names = list_folder(listings(config));
  const std::vector<int> alive = BufferStore(config).other_processes();
  for (const std::string& name : names) {
    const int pid = std::atoi(name.c_str());
    if (pid != 0 && std::count(alive.begin(), alive.end(), pid) == 0) remove_tree(listings(config) + name);
  }
}

void Listing::add_folder(const std::string& name) const {
  if (mkdir((folder_ + name).c_str(), 0700) != 0 && errno != EEXIST) host_failed("create " + folder_ + name);
}

void Listing::put(const std::string& name, std::int64_t value) const {
  const std::string text = std::to_string(value) + "\n";
  store_.with_spare_descriptor([&] {
    // Cut only afterwards, so that a reader never finds it empty.
    const Descriptor file(open((folder_ + name).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    const auto size = static_cast<ssize_t>(text.size());
    if (!file || write(file.get(), text.data(), text.size()) != size || ftruncate(file.get(), size) != 0) {
      host_failed("write " + folder_ + name);
    }
  });
}

}  // namespace vgpu

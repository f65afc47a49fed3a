#include "preload/redirect.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "driver/listing.h"
#include "memory/store.h"
#include "preload/proc_files.h"
#include "preload/session.h"

namespace vgpu::preload {
namespace {

using namespace std::string_view_literals;

// These hide a real GPU too.
constexpr std::array kTrees{"/dev/kfd"sv,
                            "/dev/dri"sv,
                            "/sys/class/kfd"sv,
                            "/sys/class/drm"sv,
                            "/sys/devices/virtual/kfd"sv,
                            "/sys/module/amdgpu"sv,
                            "/sys/bus/pci/drivers/amdgpu"sv};

bool is_within(std::string_view path, std::string_view tree) {
  return path.starts_with(tree) && (path.size() == tree.size() || path[tree.size()] == '/');
}

bool is_ours(std::string_view path, const Config& described) {
  const auto holds_path = [&](std::string_view tree) { return is_within(path, tree); };
  const auto owns_path = [&](const Card& card) {
    const std::string domain_and_bus = card.pci_address.substr(0, card.pci_address.rfind(':'));
    return holds_path("/sys/bus/pci/devices/" + card.pci_address) ||
           holds_path("/sys/class/pci_bus/" + domain_and_bus) ||
           holds_path("/sys/devices/pci" + domain_and_bus);
  };
  // Our list of PCI devices has the host's too.
  if (path.substr(0, path.find_last_not_of('/') + 1) == "/sys/bus/pci/devices") return true;
  return std::any_of(kTrees.begin(), kTrees.end(), holds_path) || path.starts_with("/sys/dev/char/226:") ||
         (path.starts_with("/sys/") &&
          std::any_of(described.cards.begin(), described.cards.end(), owns_path));
}

std::string root() { return config()->folder + "/root"; }

}  // namespace

Redirected::Redirected(const char* path, Purpose purpose, int folder) : original_(path) {
  if (path == nullptr) return;
  if (purpose == kOpen && may_be_proc_file(path) && config() != nullptr && !InDriver::now())
    open_proc_file(folder);
  if (std::strncmp(path, "/dev/", 5) != 0 && std::strncmp(path, "/sys/", 5) != 0) return;
  if (config() == nullptr || !is_ours(path, *config())) return;
  moved_ = root() + path;
  if (purpose == kOpen && moved_.ends_with("_used")) open_counter();
  if (std::strstr(path, "/kfd/proc") != nullptr) {
    as_system_call(0, [] {
      Listing::remove_ended(*config());
      return 0;
    });
  }
}

bool Redirected::serve(const std::string& text) {
  served_ = Descriptor(memfd_create("virtual-gpu", MFD_CLOEXEC));
  if (!served_ || write(served_.get(), text.data(), text.size()) < 0) return false;
  moved_ = format("/proc/self/fd/%d", served_.get());
  return true;
}

void Redirected::open_proc_file(int folder) {
  as_system_call(0, [&] {
    std::string path = original_;
    if (!path.starts_with('/')) {
      std::array<char, 64> base{};  // room for any folder of /proc that matters here
      const std::string link = folder == AT_FDCWD ? "/proc/self/cwd" : format("/proc/self/fd/%d", folder);
      if (readlink(link.c_str(), base.data(), base.size() - 1) < 0) return 0;
      path = base.data() + ("/" + path);
    }
    // A process that is out of descriptors gets the host's file.
    if (const std::optional<std::string> text = proc_file(path)) serve(*text);
    return 0;
  });
}

void Redirected::open_counter() {
  std::array<char, PATH_MAX> resolved{};
  if (realpath(moved_.c_str(), resolved.data()) == nullptr) return;
  const std::string_view in_tree = restore(resolved.data());
  const std::vector<Card>& cards = config()->cards;
  const auto card = std::find_if(cards.begin(), cards.end(), [&](const Card& candidate) {
    return in_tree.find(candidate.pci_address) != std::string_view::npos;
  });
  if (card == cards.end()) return;
  const Domain domain = moved_.ends_with("gtt_used") ? Domain::kGtt : Domain::kVram;
  // If this fails, the reader gets the empty file in the tree, and the failure is reported.
  as_system_call(0, [&] {
    const std::uint64_t used =
        BufferStore(*config()).used(static_cast<unsigned>(card - cards.begin()), domain);
    if (!serve(format("%" PRIu64 "\n", used))) host_failed("serve " + moved_);
    return 0;
  });
}

char* Redirected::restore(char* resolved) const {
  if (resolved == nullptr || moved_.empty()) return resolved;
  if (const std::string prefix = root(); is_within(resolved, prefix)) {
    std::memmove(resolved, resolved + prefix.size(), std::strlen(resolved) - prefix.size() + 1);
  }
  return resolved;
}

}  // namespace vgpu::preload

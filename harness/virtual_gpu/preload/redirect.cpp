#include "preload/redirect.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "memory/store.h"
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

bool is_ours(std::string_view path, const Machine& described) {
  const auto holds_path = [&](std::string_view tree) { return is_within(path, tree); };
  const auto owns_path = [&](const Card& card) {
    const std::string domain_and_bus = card.pci_address.substr(0, card.pci_address.rfind(':'));
    return holds_path("/sys/bus/pci/devices/" + card.pci_address) ||
           holds_path("/sys/devices/pci" + domain_and_bus);
  };
  return std::any_of(kTrees.begin(), kTrees.end(), holds_path) || path.starts_with("/sys/dev/char/226:") ||
         (path.starts_with("/sys/") &&
          std::any_of(described.cards.begin(), described.cards.end(), owns_path));
}

std::string root() { return machine()->folder + "/root"; }

}  // namespace

Redirected::Redirected(const char* path, Purpose purpose) : original_(path) {
  if (path == nullptr || (std::strncmp(path, "/dev/", 5) != 0 && std::strncmp(path, "/sys/", 5) != 0)) return;
  if (machine() == nullptr || !is_ours(path, *machine())) return;
  moved_ = root() + path;
  if (purpose == kOpen && moved_.ends_with("_used")) open_counter();
}

void Redirected::open_counter() {
  std::array<char, PATH_MAX> resolved{};
  if (realpath(moved_.c_str(), resolved.data()) == nullptr) return;
  const std::string_view in_tree = restore(resolved.data());
  const std::vector<Card>& cards = machine()->cards;
  const auto card = std::find_if(cards.begin(), cards.end(), [&](const Card& candidate) {
    return in_tree.find(candidate.pci_address) != std::string_view::npos;
  });
  if (card == cards.end()) return;
  const Domain domain = moved_.ends_with("gtt_used") ? Domain::kGtt : Domain::kVram;
  // If this fails, the reader gets the empty file in the tree, and the failure is reported.
  as_system_call(0, [&] {
    const std::uint64_t used =
        BufferStore(*machine()).used(static_cast<unsigned>(card - cards.begin()), domain);
    const std::string text = format("%" PRIu64 "\n", used);
    counter_ = Descriptor(memfd_create("counter", MFD_CLOEXEC));
    if (!counter_ || write(counter_.get(), text.data(), text.size()) < 0) host_failed("serve " + moved_);
    moved_ = format("/proc/self/fd/%d", counter_.get());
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

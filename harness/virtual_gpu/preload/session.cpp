#include "preload/session.h"

#include <sys/stat.h>

#include <cstdlib>

namespace vgpu::preload {
namespace {

struct NodeFile {
  dev_t device;
  ino_t inode;
  Node node;
};

struct Session {
  Config config;
  std::vector<NodeFile> nodes;
};

// Never destroyed: the runtime calls us from its exit handlers, and our threads run to the end.
const Session* session = nullptr;

thread_local bool in_driver = false;

std::string device_path(const Config& described, Node node) {
  return node.is_kfd ? "/dev/kfd" : format("/dev/dri/renderD%u", described.cards.at(node.gpu).render_minor);
}

void add_node(Session& to, Node node) {
  const std::string path = to.config.folder + "/root" + device_path(to.config, node);
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) host_failed("find " + path);
  to.nodes.push_back({status.st_dev, status.st_ino, node});
}

void read_environment() {
  session = nullptr;
  const char* folder = std::getenv("HIP_REGRESS_VIRTUAL_GPU");
  if (folder == nullptr) return;
  try {
    Session loaded{Config::read(folder), {}};
    add_node(loaded, {true, 0});
    for (unsigned gpu = 0; gpu < loaded.config.cards.size(); ++gpu) {
      add_node(loaded, {false, gpu});
    }
    session = new Session(std::move(loaded));
  } catch (const Fault& fault) {
    // Going on would let the program reach a real GPU in place of this one.
    report_fault(folder, fault.what());
    _exit(EXIT_FAILURE);
  }
}

// The runtime's own constructors can run before ours, so whichever comes first loads the session.
void load() {
  static bool tried = false;
  if (!std::exchange(tried, true)) read_environment();
}

[[gnu::constructor]] void load_before_threads_start() { load(); }

}  // namespace

// Moves a process to the GPUs that its environment names now. It must have one thread, and have used none yet.
extern "C" [[gnu::visibility("default")]] void vgpu_reload() { read_environment(); }

const Config* config() {
  if (session == nullptr) load();
  return session != nullptr ? &session->config : nullptr;
}

std::optional<Node> node_of(dev_t device, ino_t inode) {
  if (session == nullptr) return std::nullopt;
  for (const NodeFile& file : session->nodes) {
    if (file.device == device && file.inode == inode) return file.node;
  }
  return std::nullopt;
}

std::string path_of(Node node) { return device_path(session->config, node); }

InDriver::InDriver() : was_(std::exchange(in_driver, true)) {}
InDriver::~InDriver() { in_driver = was_; }
bool InDriver::now() { return in_driver; }

}  // namespace vgpu::preload

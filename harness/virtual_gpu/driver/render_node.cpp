#include "driver/render_node.h"

#include <string_view>

#include "base/fields.h"

namespace vgpu {
namespace {

enum DrmNumber : std::uint8_t {
  kVersion = 0x00,
  kGemClose = 0x09,
  kPrimeHandleToFd = 0x2D,
  kPrimeFdToHandle = 0x2E,
  kGemMmap = 0x41,
  kInfo = 0x45,
  kGemMetadata = 0x46,
  kGemVa = 0x48,
  kGemOp = 0x50,
  kSyncCreate = 0xBF,
  kSyncDestroy = 0xC0,
  kSyncTimelineWait = 0xCA,
};

// AMDGPU_VA_RESERVED_BOTTOM
constexpr std::uint64_t kFirstAddress = 1 << 16;

std::string drm_ioctl_name(unsigned number) {
  static constexpr std::array kAmdgpuNames{"GEM_CREATE",   "GEM_MMAP",      "CTX",    "BO_LIST", "CS", "INFO",
                                           "GEM_METADATA", "GEM_WAIT_IDLE", "GEM_VA", "WAIT_CS"};
  const unsigned index = number - 0x40;
  return index < kAmdgpuNames.size() ? format("DRM_IOCTL_AMDGPU_%s", kAmdgpuNames.at(index))
                                     : format("DRM ioctl %#04x", number);
}

void put(drm::Text& text, std::string_view value) {
  if (text.address != 0) value.copy(user_pointer<char>(text.address), text.length);
  text.length = value.size();
}

drm::DeviceInfo device_info(const Model& model) {
  drm::DeviceInfo device{};
  device.device_id = model.device_id;
  device.chip_revision = model.chip_revision;
  device.external_revision = model.external_revision;
  device.pci_revision = model.pci_revision;
  device.family = 141;
  device.shader_engines = model.shader_engines;
  device.arrays_per_engine = 1;
  device.counter_khz = kGpuClockKhz;
  device.engine_khz = model.engine_mhz * 1000ULL;
  device.memory_khz = model.memory_mhz * 1000ULL;
  device.compute_units = model.compute_units;
  device.pcie_generation = model.pcie_generation;
  device.first_address = kFirstAddress;
  device.address_limit = PageTable::kAddressLimit;
  device.address_alignment = device.page_size = kPageSize;
  device.fragment_size = 2 << 20;
  device.vram_type = 6;  // HBM
  device.vram_width = model.memory_width;
  return device;
}

// As amdgpu_hw_ip_info. There is no graphics ring, and no video engine.
drm::EngineInfo engine(const Model& model, std::uint32_t type, std::uint32_t instance) {
  require(type < drm::kEngineTypes && instance == 0, EINVAL);
  if (type == drm::kGraphicsEngine) return {9, 0, 0, 32, 32, 0, model.compute_version};
  if (type == drm::kComputeEngine) return {9, 0, 0, 32, 32, 0xF, model.compute_version};
  if (type == drm::kSdmaEngine) return {4, 0, 0, 256, 4, 0x3, model.sdma_version};
  return {};
}

template <typename T>
void reply(const drm::Info& request, const T& value) {
  std::memset(user_pointer<void>(request.result), 0, request.result_size);
  std::memcpy(user_pointer<void>(request.result), &value,
              std::min<std::size_t>(sizeof value, request.result_size));
}

}  // namespace

void RenderNode::ioctl(const Request& request, std::unique_lock<std::mutex>& lock) {
  switch (request.number()) {
    case kVersion:
      return request.answer(*this, &RenderNode::version);
    case kInfo:
      return request.answer(*this, &RenderNode::info);
    case kPrimeFdToHandle:
      return request.answer(*this, &RenderNode::import_dmabuf);
    case kPrimeHandleToFd:
      return request.answer(*this, &RenderNode::export_dmabuf);
    case kGemClose:
      return request.answer(*this, &RenderNode::close);
    case kGemMmap:
      return request.answer(*this, &RenderNode::mmap_offset);
    case kGemMetadata:
      return request.answer(*this, &RenderNode::metadata);
    case kGemOp:
      return request.answer(*this, &RenderNode::operate);
    case kGemVa:
      return request.answer(*this, &RenderNode::change_mapping);
    case kSyncCreate:
      return request.answer(sync_objects_, &SyncObjects::create);
    case kSyncDestroy:
      return request.answer(sync_objects_, &SyncObjects::destroy);
    case kSyncTimelineWait:
      lock.unlock();
      return request.answer(sync_objects_, &SyncObjects::wait);
    default:
      unimplemented(drm_ioctl_name(request.number()));
  }
}

RenderNode::GemHandle& RenderNode::find(std::uint32_t handle, int error_if_missing) {
  const auto found = handles_.find(handle);
  require(found != handles_.end(), error_if_missing);
  return found->second;
}

void RenderNode::version(drm::Version& request) {
  request.major = 3;
  request.minor = static_cast<std::int32_t>(context_.config.drm_minor);
  request.patch = 0;
  put(request.name, "amdgpu");
  put(request.date, "20150101");
  put(request.description, "AMD GPU");
}

void RenderNode::info(drm::Info& request) {
  require(request.result != 0 && request.result_size != 0, EINVAL);
  const Model& model = context_.config.model;
  switch (request.query) {
    case drm::kInfoAccelerationWorking:
      return reply(request, std::uint32_t{1});
    case drm::kInfoEngineCount:  // one block each of graphics, compute and SDMA, and no video engine
      return reply(request, std::uint32_t{request.arguments[0] <= 2 ? 1U : 0U});
    case drm::kInfoEngine:
      return reply(request, engine(model, request.arguments[0], request.arguments[1]));
    case drm::kInfoDevice:
      return reply(request, device_info(model));
    case drm::kInfoRegisters:  // libdrm reads the tiling configuration, which no compute work uses
      if (request.arguments[0] != drm::kAddressConfigRegister || request.arguments[1] != 1)
        unimplemented(format("reading register %#x", request.arguments[0]));
      return reply(request, std::uint32_t{0});
    case drm::kInfoBios:  // as on a card without one: no size, no names and no image
      require(request.arguments[0] == drm::kBiosSize || request.arguments[0] == drm::kBiosNames, EINVAL);
      return reply(request, std::uint32_t{0});
    case drm::kInfoVramUsage:
      return reply(request, context_.store.used(gpu_, Domain::kVram));
    case drm::kInfoGttUsage:
      return reply(request, context_.store.used(gpu_, Domain::kGtt));
    default:
      unimplemented(format("query %#x of DRM_IOCTL_AMDGPU_INFO", request.query));
  }
}

// drm_gem_prime_fd_to_handle gives one handle to a buffer, without a count: libdrm does the counting.
void RenderNode::import_dmabuf(drm::Prime& request) {
  BufferRef buffer = context_.store.import_dmabuf(request.fd);
  const auto [entry, is_new] = handle_by_serial_.try_emplace(buffer->serial);
  if (is_new) {
    entry->second = ids_.take();
    handles_[entry->second].buffer = std::move(buffer);
  }
  request.handle = entry->second;
}

// Each of our buffers has its dma-buf already, so O_RDWR, which is for a new one, has no effect.
void RenderNode::export_dmabuf(drm::Prime& request) {
  require((request.flags & ~std::uint32_t{O_CLOEXEC | O_RDWR}) == 0, EINVAL);
  request.fd =
      context_.store.export_dmabuf(*find(request.handle, ENOENT).buffer, (request.flags & O_CLOEXEC) != 0);
}

// amdgpu_gem_object_close takes the handle's mappings with it.
void RenderNode::close(drm::GemClose& request) {
  const GemHandle& handle = find(request.handle, EINVAL);
  for (const std::uint64_t address : handle.mapped_at) space_.table.unmap(address);
  handle_by_serial_.erase(handle.buffer->serial);
  handles_.erase(request.handle);
  ids_.give_back(request.handle);
}

void RenderNode::mmap_offset(drm::GemMmap& request) {
  const auto handle = static_cast<std::uint32_t>(request.handle_then_offset);
  request.handle_then_offset = find(handle, ENOENT).buffer->mmap_offset();
}

void RenderNode::metadata(drm::GemMetadata& request) {
  GemHandle& handle = find(request.handle, ENOENT);
  const auto apply = [&](drm::Metadata& kept) {
    const drm::Metadata& given = request.metadata;
    if (request.operation == drm::kGetMetadata) {
      request.metadata = kept;
    } else if (request.operation == drm::kSetMetadata) {
      require(given.size <= given.bytes.size(), EINVAL);
      // amdgpu_bo_set_metadata keeps the old flags when it is given no bytes.
      kept = {given.size == 0 ? kept.flags : given.flags, given.tiling, given.size, {}};
      std::copy_n(given.bytes.begin(), given.size, kept.bytes.begin());
    }
  };
  if (handle.buffer->gpu != gpu_) return apply(handle.foreign_metadata);
  context_.store.change_metadata(*handle.buffer, apply);
}

void RenderNode::operate(drm::GemOp& request) {
  const Buffer& buffer = *find(request.handle, ENOENT).buffer;
  if (request.operation != drm::kGetCreateInfo) {
    unimplemented(format("operation %u of DRM_IOCTL_AMDGPU_GEM_OP", request.operation));
  }
  require(request.value != 0, EFAULT);
  // amdgpu_dma_buf_create_obj puts another GPU's buffer in the GTT domain. A GPU with ECC wipes every buffer.
  const bool vram = buffer.domain == Domain::kVram && buffer.gpu == gpu_;
  *user_pointer<drm::CreateInfo>(request.value) = {
      buffer.size, kPageSize, vram ? drm::kDomainVram : drm::kDomainGtt, drm::kWipeOnRelease};
}

void RenderNode::change_mapping(drm::GemVa& request) {
  require(request.address >= kFirstAddress, EINVAL);
  allow_only(request.flags,
             drm::kPageReadable | drm::kPageWritable | drm::kPageExecutable | drm::kPageCaching,
             "the flags of DRM_IOCTL_AMDGPU_GEM_VA");
  if (request.operation != drm::kVaMap && request.operation != drm::kVaUnmap) {
    unimplemented(format("operation %u of DRM_IOCTL_AMDGPU_GEM_VA", request.operation));
  }
  GemHandle& handle = find(request.handle, ENOENT);
  // An older driver takes the longer request all the same, and never reads its end.
  const bool has_timelines = context_.config.drm_minor >= drm::kTimelineMinor;
  if (has_timelines && request.input_count != 0) unimplemented("an input fence of DRM_IOCTL_AMDGPU_GEM_VA");
  const auto timeline =
      has_timelines && request.timeline != 0 ? sync_objects_.find(request.timeline) : nullptr;
  if (request.operation == drm::kVaMap) {
    map(handle, request);
  } else {
    unmap(handle, request.address);
  }
  if (timeline) sync_objects_.add_fence(timeline, request.timeline_point);
}

// amdgpu_vm_bo_unmap goes by the start alone, and ignores the size.
void RenderNode::unmap(GemHandle& handle, std::uint64_t address) {
  const std::uint64_t start = address / kPageSize * kPageSize;
  require(handle.mapped_at.erase(start) == 1, ENOENT);
  space_.table.unmap(start);
}

void RenderNode::map(GemHandle& handle, const drm::GemVa& request) {
  require(request.size != 0 && request.size % kPageSize == 0 && request.offset % kPageSize == 0, EINVAL);
  require(request.offset < handle.buffer->size && request.size <= handle.buffer->size - request.offset,
          EINVAL);
  const bool readable = (request.flags & drm::kPageReadable) != 0;
  const bool writable = (request.flags & drm::kPageWritable) != 0;
  const bool executable = (request.flags & drm::kPageExecutable) != 0;
  if (!readable && (writable || executable)) unimplemented("a mapping that the GPU may use, but not read");
  space_.map({request.address,
              std::make_shared<View>(context_.store, handle.buffer, request.offset, request.size), writable,
              executable, readable});
  handle.mapped_at.insert(request.address);
}

}  // namespace vgpu

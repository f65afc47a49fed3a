"""Valid uses of the calls that take structs or arrays, or that few cases make. See test_on_a_runtime.py."""

from hip_regress import (
    HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
    HIP_POINTER_ATTRIBUTE_IS_MANAGED,
    HIP_POINTER_ATTRIBUTE_MEMORY_TYPE,
    HIP_POINTER_ATTRIBUTE_RANGE_SIZE,
    HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR,
    HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED,
    HSA_EXT_POINTER_TYPE_HSA,
    HSA_STATUS_ERROR_INVALID_ARGUMENT,
    NULL,
    MiB,
    expect,
    fails_with,
    hipDeviceAttributeHostRegisterSupported,
    hipDeviceAttributeMemoryPoolsSupported,
    hipDeviceMallocUncached,
    hipErrorOutOfMemory,
    hipGraphInstantiateFlagAutoFreeOnLaunch,
    hipGraphMemAttrUsedMemCurrent,
    hipHostMallocMapped,
    hipHostMallocPortable,
    hipHostRegisterMapped,
    hipHostRegisterPortable,
    hipMemAccessFlagsProtReadWrite,
    hipMemAllocationGranularityRecommended,
    hipMemAllocationTypePinned,
    hipMemAllocationTypeUncached,
    hipMemHandleTypePosixFileDescriptor,
    hipMemLocationTypeDevice,
    hipMemLocationTypeHost,
    hipMemoryTypeDevice,
    hipMemoryTypeHost,
    hipMemPoolAttrUsedMemHigh,
    hipMemPoolReuseAllowOpportunistic,
    hipMemRangeAttributeCoherencyMode,
    hipMemRangeAttributeReadMostly,
    hipMemRangeCoherencyModeFineGrain,
    hipStreamCaptureStatusActive,
    reproducer,
    require,
    under_test,
)

SIZE = 4 * MiB


@reproducer("CALL-001")
def test_captured_graph(worker):
    stream = worker.hipStreamCreate()
    worker.hipStreamBeginCapture(stream)
    expect("status", worker.hipStreamIsCapturing(stream), equals=hipStreamCaptureStatusActive)
    buffer = worker.hipMallocAsync(SIZE, stream)
    worker.hipMemsetAsync(buffer, 0x5A, SIZE, stream)
    graph = worker.hipStreamEndCapture(stream)
    with under_test():
        expect("node", worker.hipGraphGetNodes(graph), differs_from=NULL)
        executable = worker.hipGraphInstantiateWithFlags(graph, hipGraphInstantiateFlagAutoFreeOnLaunch)
        worker.hipGraphLaunch(executable, stream)
        worker.hipStreamSynchronize(stream)
        worker.expect_bytes(buffer, SIZE, 0x5A)
        expect("used", worker.hipDeviceGetGraphMemAttribute(hipGraphMemAttrUsedMemCurrent), at_least=SIZE)
        worker.hipGraphExecDestroy(executable)
        worker.hipGraphDestroy(graph)
        worker.hipFree(buffer)
        worker.hipDeviceGraphMemTrim()


@reproducer("CALL-002")
def test_memory_nodes(worker):
    with under_test():
        graph, stream = worker.hipGraphCreate(), worker.hipStreamCreate()
        first, buffer = worker.hipGraphAddMemAllocNode(graph, [], SIZE)
        expect("first node", worker.hipGraphGetNodes(graph), equals=first)
        second, other = worker.hipGraphAddMemAllocNode(graph, [], SIZE)
        expect("address", buffer, differs_from=other)
        worker.hipGraphAddMemFreeNode(graph, [first, second], other)
        worker.hipGraphLaunch(worker.hipGraphInstantiateWithFlags(graph), stream)
        worker.hipStreamSynchronize(stream)
        worker.write(buffer, SIZE, 3)
        worker.expect_bytes(buffer, SIZE, 3)


@reproducer("CALL-003")
def test_host_memory(worker):
    require(worker.hipDeviceGetAttribute(hipDeviceAttributeHostRegisterSupported), "no registration")
    buffer = worker.host_buffer(SIZE, 7)
    with under_test():
        worker.hipHostRegister(buffer, SIZE, hipHostRegisterMapped | hipHostRegisterPortable)
        worker.expect_bytes(worker.hipHostGetDevicePointer(buffer), SIZE, 7)
        worker.hipHostUnregister(buffer)
        pinned = worker.hipHostMalloc(SIZE, hipHostMallocPortable | hipHostMallocMapped)
        expect("flags", worker.hipHostGetFlags(pinned), equals=hipHostMallocPortable | hipHostMallocMapped)
        kind = worker.hipPointerGetAttribute(HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, pinned)
        expect("type", kind, equals=hipMemoryTypeHost)


@reproducer("CALL-004")
def test_pointer_attributes(worker):
    buffer = worker.hipMalloc(SIZE)
    with under_test():
        for attribute, value in (
            (HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, hipMemoryTypeDevice),
            (HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR, buffer),
            (HIP_POINTER_ATTRIBUTE_RANGE_SIZE, SIZE),
            (HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 0),
        ):
            expect(attribute.name, worker.hipPointerGetAttribute(attribute, buffer + 64), equals=value)


@reproducer("CALL-005")
def test_managed_range(worker):
    with under_test():
        managed = worker.hipMallocManaged(SIZE)
        expect("managed", worker.hipPointerGetAttribute(HIP_POINTER_ATTRIBUTE_IS_MANAGED, managed), equals=1)
        value = worker.hipMemRangeGetAttribute(hipMemRangeAttributeReadMostly, managed, SIZE)
        expect("read mostly", value, equals=0)


@reproducer("CALL-006")
def test_vmm_arguments(worker):
    least = worker.require_vmm()
    with under_test():
        size = worker.hipMemGetAllocationGranularity(option=hipMemAllocationGranularityRecommended)
        expect("recommended granule", size, at_least=least)
        handle = worker.hipMemCreate(size, type=hipMemAllocationTypePinned)
        expect("type", worker.hipMemGetAllocationTypeFromHandle(handle), equals=hipMemAllocationTypePinned)
        address = worker.hipMemAddressReserve(size)
        worker.hipMemMap(address, size, handle, offset=0)
        worker.hipMemSetAccessForDevices(address, size, [0])
        worker.hipMemSetAccessForLocations(address, size, [hipMemLocationTypeDevice])
        expect("access", worker.hipMemGetAccess(address), equals=hipMemAccessFlagsProtReadWrite)
        worker.write(address, size, 9)
        worker.expect_bytes(address, size, 9)


@reproducer("CALL-007")
def test_pool_arguments(worker):
    require(worker.hipDeviceGetAttribute(hipDeviceAttributeMemoryPoolsSupported), "no pools")
    stream = worker.hipStreamCreate()
    with under_test():
        pool = worker.hipMemPoolCreate(max_size=64 * MiB)
        worker.hipDeviceSetMemPool(pool)
        expect("current pool", worker.hipDeviceGetMemPool(), equals=pool)
        worker.hipMemPoolSetAccessForDevices(pool, [0])
        expect("access", worker.hipMemPoolGetAccess(pool), equals=hipMemAccessFlagsProtReadWrite)
        worker.hipMemPoolSetAttribute(pool, hipMemPoolReuseAllowOpportunistic, 0)
        expect("reuse", worker.hipMemPoolGetAttribute(pool, hipMemPoolReuseAllowOpportunistic), equals=0)
        worker.hipMallocAsync(48 * MiB, stream)
        expect("high", worker.hipMemPoolGetAttribute(pool, hipMemPoolAttrUsedMemHigh), at_least=48 * MiB)
        with fails_with(hipErrorOutOfMemory):
            worker.hipMallocAsync(48 * MiB, stream)


@reproducer("CALL-008")
def test_peer_copy_on_one_gpu(worker):
    source, first, second = (worker.hipMalloc(SIZE) for _ in range(3))
    worker.write(source, SIZE, 4)
    with under_test():
        worker.hipMemcpyPeer(first, 0, source, 0, SIZE)
        worker.hipMemcpyPeerAsync(second, 0, first, 0, SIZE)
        worker.hipDeviceSynchronize()
        worker.expect_bytes(second, SIZE, 4)


@reproducer("CALL-009", gpus=2)
def test_two_gpus(worker):
    require(worker.hipDeviceCanAccessPeer(0, 1), "no peer access")
    worker.require_vmm()
    with under_test():
        worker.hipDeviceEnablePeerAccess(1)
        worker.hipDeviceDisablePeerAccess(1)
        address = worker.hipMemAddressReserve(SIZE)
        worker.hipMemMap(address, SIZE, worker.hipMemCreate(SIZE))
        worker.hipMemSetAccessForDevices(address, SIZE, [0, 1])
        for device in (0, 1):
            expect("access", worker.hipMemGetAccess(address, device), equals=hipMemAccessFlagsProtReadWrite)


@reproducer("CALL-010")
def test_reset(worker):
    worker.hipMalloc(SIZE)
    with under_test():
        worker.hipDeviceReset()
        expect("size", worker.hipMemGetAddressRange(worker.hipMalloc(SIZE))[1], equals=SIZE)


@reproducer("CALL-011")
def test_range_as_dma_buf(worker):
    buffer = worker.hipMalloc(SIZE)
    with under_test():
        worker.close(worker.hipMemGetHandleForAddressRange(buffer, SIZE))


@reproducer("CALL-012")
def test_external_memory(producer, consumer):
    producer.require_vmm()
    handle = producer.hipMemCreate(SIZE, handle_type=hipMemHandleTypePosixFileDescriptor)
    producer.write(producer.map_handle(handle, SIZE), SIZE, 6)
    fd = producer.send_descriptor(producer.hipMemExportToShareableHandle(handle), to=consumer)
    with under_test():
        memory = consumer.hipImportExternalMemory(fd, SIZE)
        mapping = consumer.hipExternalMemoryGetMappedBuffer(memory, SIZE // 2, offset=SIZE // 2)
        consumer.expect_bytes(mapping, SIZE // 2, 6)
        consumer.hipFree(mapping)
        consumer.hipDestroyExternalMemory(memory)


@reproducer("CALL-013")
def test_uncached(worker):
    with under_test():
        uncached = worker.hipExtMallocWithFlags(SIZE, hipDeviceMallocUncached)
        expect("flags", worker.hipPointerGetAllocationFlags(uncached), equals=hipDeviceMallocUncached)
        mode = worker.hipMemRangeGetAttribute(hipMemRangeAttributeCoherencyMode, uncached, SIZE)
        expect("mode", mode, equals=hipMemRangeCoherencyModeFineGrain)


@reproducer("CALL-014")
def test_uncached_vmm(worker):
    worker.require_vmm()
    with under_test():
        handle = worker.hipMemCreate(SIZE, type=hipMemAllocationTypeUncached)
        expect("type", worker.hipMemGetAllocationTypeFromHandle(handle), equals=hipMemAllocationTypeUncached)


@reproducer("CALL-015")
def test_rocr(producer, consumer):
    buffer, local = producer.hipMalloc(SIZE), consumer.hipMalloc(SIZE)
    producer.write(buffer, SIZE, 8)
    with under_test():
        kind, base, size, _, flags = producer.hsa_amd_pointer_info(buffer + 64)
        expect("type", kind, equals=HSA_EXT_POINTER_TYPE_HSA)
        expect("base", base, equals=buffer)
        expect("size", size, equals=SIZE)
        expect("flags", flags, equals=HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED)
        mapping = consumer.hsa_amd_ipc_memory_attach(producer.hsa_amd_ipc_memory_create(base, size), size)
        agent, signal = consumer.hsa_amd_pointer_info(local)[3], consumer.hsa_signal_create()
        consumer.hsa_amd_agents_allow_access(agent, local)
        consumer.hsa_amd_memory_async_copy(local, agent, mapping, agent, SIZE, signal)
        consumer.hsa_signal_wait_scacquire(signal)
        consumer.hsa_signal_destroy(signal)
        consumer.expect_bytes(local, SIZE, 8)
        consumer.hsa_amd_ipc_memory_detach(mapping)
        fd, offset = producer.hsa_amd_portable_export_dmabuf(buffer + MiB, MiB)
        expect("offset", offset, equals=MiB)
        producer.hsa_amd_portable_close_dmabuf(fd)
        with fails_with(HSA_STATUS_ERROR_INVALID_ARGUMENT):
            producer.hsa_amd_ipc_memory_create(NULL, SIZE)


@reproducer("CALL-016")
def test_fork(worker):
    buffer = worker.host_buffer(SIZE, 2)
    with under_test():
        worker.fork(lambda gpu: gpu.host_expect(buffer, SIZE, 2))
        worker.hipFree(worker.hipMalloc(SIZE))


@reproducer("CALL-017")
def test_rows_in_an_updated_graph(worker):
    stream, graphs = worker.hipStreamCreate(), []
    with under_test():
        buffer, pitch = worker.hipMallocPitch(100, 3)
        expect("pitch", pitch, at_least=100)
        worker.hipMemsetAsync(buffer, 1, 3 * pitch, stream)
        worker.hipMemset2DAsync(buffer, pitch, 2, 64, 2, stream)
        for byte in (3, 4):
            worker.hipStreamBeginCapture(stream)
            worker.hipMemsetAsync(buffer, byte, 16, stream)
            graphs.append(worker.hipStreamEndCapture(stream))
        executable = worker.hipGraphInstantiateWithFlags(graphs[0])
        worker.hipGraphExecUpdate(executable, graphs[1])
        worker.hipGraphLaunch(executable, stream)
        worker.hipStreamSynchronize(stream)
        for start, byte in ((0, 4), (16, 2), (64, 1), (pitch, 2), (2 * pitch, 1)):
            worker.expect_bytes(buffer + start, 16, byte)


@reproducer("CALL-018")
def test_allocation_in_host_memory(worker):
    worker.require_vmm()
    with under_test():
        address = worker.map_handle(worker.hipMemCreate(SIZE, location=hipMemLocationTypeHost), SIZE)
        worker.write(address, SIZE, 5)
        worker.expect_bytes(address, SIZE, 5)
        with fails_with():
            worker.hipMemCreate(SIZE, location=77)

"""The model behind libamdhip64.so."""

import ctypes
import os
import sys
from types import SimpleNamespace

from standins import amdgpu, model
from standins.model import Model, Stream, put, require

C = model.constants("hip")
LIMITS = (2**31 - 1, 65535, 65535, 1024, 1024, 1024)
NAMES = {value: name.encode() for name, value in vars(C).items() if name.startswith("hipError")}
ARCH_NAME_OFFSET = 1160  # a test reads it back through AMD's own binding


class Hip(Model):
    before_init = ("hipInit", "errorName", "hipGetLastError")

    def __init__(self):
        names = os.environ.get("STANDIN_DEVICES", "gfx90a:sramecc+:xnack-,gfx1100")
        super().__init__("libamdhip64.so", list(filter(None, names.split(","))))

    def device(self):
        require(not self.lost, model.ILLEGAL_ADDRESS, self.lost)
        return getattr(self.thread, "device", 0)

    def drain(self, *args):
        try:
            super().drain(*args)
        finally:
            if self.lost and not self.skips_abort:
                print(f"Memory access fault by GPU: {self.lost}", file=sys.stderr, flush=True)
                os.abort()

    def errorName(self, code, out):
        put(out, NAMES[code], ctypes.c_char_p)

    def hipGetLastError(self):
        pass

    def hipInit(self, flags):
        require(flags == 0)
        require(self.architectures, C.hipErrorNoDevice)
        self.process = os.getpid()
        self.skips_abort = os.environ.get("HIP_SKIP_ABORT_ON_GPU_ERROR") == "1"

    def hipRuntimeGetVersion(self, out):
        put(out, 60443482, ctypes.c_int)

    def hipGetDeviceCount(self, out):
        put(out, len(self.architectures), ctypes.c_int)

    def hipGetDevice(self, out):
        put(out, getattr(self.thread, "device", 0), ctypes.c_int)

    def hipSetDevice(self, device):
        self.thread.device = self.check_device(device)

    def hipDeviceGetName(self, out, size, device):
        put(out, b"Stand-in " + self.architectures[device].encode(), ctypes.c_char * size)

    def hipDeviceGetPCIBusId(self, out, size, device):
        place = (0, device) if os.environ.get("STANDIN_PARTITIONS") else (device, 0)
        put(out, b"0000:c%d:00.%d" % place, ctypes.c_char * size)

    def hipDeviceTotalMem(self, out, device):
        put(out, model.CAPACITY)

    def hipGetDevicePropertiesR0600(self, out, device):
        ctypes.memset(out, 0, 1472)
        put(out + ARCH_NAME_OFFSET, self.architectures[device].encode(), ctypes.c_char * 256)

    def hipDeviceGetAttribute(self, out, which, device):
        names = [f"Max{kind}Dim{axis}" for kind in ("Grid", "Block") for axis in "XYZ"]
        values = dict(zip(names, LIMITS, strict=True)) | {
            "MaxThreadsPerBlock": 1024,
            "MaxThreadsPerMultiProcessor": 2048,
            "MaxSharedMemoryPerBlock": self.largest_shared,
            "MultiprocessorCount": model.UNITS,
            "CooperativeLaunch": 1,
            "WarpSize": 64 if self.architectures[device].startswith("gfx9") else 32,
            "ManagedMemory": 1,
            "ClockRate": 1_000_000,
        }
        known = {getattr(C, f"hipDeviceAttribute{name}"): n for name, n in values.items()}
        put(out, known.get(which, 0), ctypes.c_int)

    def hipMalloc(self, out, size):
        put(out, self.allocate(size, "device"))

    def hipMallocManaged(self, out, size, flags):
        require(flags == C.hipMemAttachGlobal)
        put(out, self.allocate(size, "managed"))

    def hipHostMalloc(self, out, size, flags):
        require(flags & C.hipHostMallocMapped)
        put(out, self.allocate(size, "pinned"))

    def hipFree(self, address):
        self.free(address, "device", "managed")

    def hipHostFree(self, address):
        self.free(address, "pinned")

    def hipHostRegister(self, address, size, flags):
        require(flags == C.hipHostRegisterPortable)
        self.register(address, size)

    def hipHostUnregister(self, address):
        self.unregister(address)

    def hipMemPrefetchAsync(self, address, size, device, stream):
        self.prefetch(address, size, None if ctypes.c_int(device).value == -1 else device, stream)

    def hipMemcpyAsync(self, destination, source, size, kind, stream):
        require(kind == C.hipMemcpyDefault)
        self.copy(destination, source, size, stream)

    def hipMemcpy2DAsync(self, destination, pitch, source, source_pitch, size, rows, kind, stream):
        require(kind == C.hipMemcpyDefault and source_pitch == size <= pitch)
        self.copy(destination, source, size, stream, rows, pitch)

    def hipMemsetD8Async(self, address, value, count, stream):
        self.fill(address, value, 1, count, stream)

    def hipMemsetD16Async(self, address, value, count, stream):
        self.fill(address, value, 2, count, stream)

    def hipMemsetD32Async(self, address, value, count, stream):
        self.fill(address, value, 4, count, stream)

    def hipStreamCreateWithFlags(self, out, flags):
        self.create(out, "stream", Stream(self.device()))

    def hipStreamDestroy(self, stream):
        self.destroy_stream(stream)

    def hipStreamSynchronize(self, stream):
        self.drain(self.stream(stream))

    def hipDeviceSynchronize(self):
        self.check_no_capture()  # on any device
        self.drain_all()

    def hipStreamWaitEvent(self, stream, event, flags):
        self.wait(stream, event)

    def hipStreamBeginCapture(self, stream, mode):
        self.begin_capture(stream, mode)

    def hipStreamEndCapture(self, stream, out):
        self.end_capture(stream, out)

    def hipGraphInstantiate(self, out, graph, failed_node, log, log_size):
        self.instantiate(out, graph)

    def hipGraphLaunch(self, graph, stream):
        self.launch_graph(graph, stream)

    def hipGraphDestroy(self, graph):
        self.destroy(graph, "graph")

    def hipGraphExecDestroy(self, graph):
        self.destroy(graph, "executable graph")

    def hipEventCreate(self, out):
        self.create_event(out)

    def hipEventDestroy(self, event):
        self.destroy(event, "event")

    def hipEventRecord(self, event, stream):
        self.record(event, stream)

    def check_its_stream(self, event):
        """ROCm 6 reads the stream on which the event was last recorded, even if that is freed."""
        if record := self.get(event, "event", here=False).record:
            streams = [value for _, _, value in self.objects.values()] + self.default_streams
            require(record.stream in streams, model.INVALID_HANDLE)

    def hipEventQuery(self, event):
        self.check_its_stream(event)
        self.query(event)

    def hipEventSynchronize(self, event):
        self.check_its_stream(event)
        self.reach(event)

    def hipEventElapsedTime(self, out, first, second):
        self.elapsed(out, first, second)

    def hipModuleLoadData(self, out, image):
        device = self.device()
        kernels, found = amdgpu.load(image, self.architectures[device])
        for address, size in found.values():
            self.blocks[address] = model.Block(size, device, "variable", None)
        variables = {name: address for name, (address, _) in found.items()}
        self.create(out, "module", SimpleNamespace(kernels=kernels, variables=variables))

    def hipModuleUnload(self, module):
        self.unload(module)

    def hipModuleGetFunction(self, out, module, name):
        self.find_function(out, module, name)

    def hipModuleGetGlobal(self, out, size, module, name):
        self.find_variable(out, size, module, name)

    def hipFuncGetAttribute(self, out, which, function):
        require(which == C.HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        put(out, self.get(function, "function").kernel.most_threads, ctypes.c_int)

    def hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(self, out, function, size, shared_bytes):
        self.occupancy(out, function, size, shared_bytes)

    def hipModuleLaunchKernel(self, function, *rest):
        shape, (shared_bytes, stream, pointers, extra) = rest[:6], rest[6:]
        require(not extra and all(shape[n] * shape[n + 3] < 1 << 32 for n in range(3)))
        self.launch(function, shape, shared_bytes, stream, pointers, LIMITS)

    def hipModuleLaunchCooperativeKernel(self, function, *rest):
        self.check_cooperative(function, rest[:6], rest[6])
        self.hipModuleLaunchKernel(function, *rest, 0)


driver = Hip()

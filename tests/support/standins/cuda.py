"""The model behind libcuda.so.1."""

import ctypes
import os
import re
from types import SimpleNamespace

from standins import model, ptx
from standins.model import INVALID_CONTEXT, Model, Refused, Stream, put, require

C = model.constants("cuda")
VERSION = int(os.environ.get("STANDIN_CUDA_VERSION", "13000"))
NEWEST_PTX = os.environ.get("STANDIN_PTX_VERSION", "9.0")
LIMITS = (2**31 - 1, 65535, 65535, 1024, 1024, 64)
CONTEXT = 0x100
NAMES = {value: name.encode() for name, value in vars(C).items() if name.startswith("CUDA_ERROR_")}


class Rows(ctypes.Structure):
    """CUDA_MEMCPY2D."""

    _fields_ = [
        *(
            (side + name, ctypes.c_int if name == "Type" else ctypes.c_uint64)
            for side in ("src", "dst")
            for name in ("X", "Y", "Type", "Host", "Device", "Array", "Pitch")
        ),
        ("width", ctypes.c_uint64),
        ("height", ctypes.c_uint64),
    ]


class Cuda(Model):
    before_init = ("cuInit", "cuDriverGetVersion", "cuGetErrorString", "cuGetErrorName")
    largest_shared = 100 << 10
    texts = {}  # a caller may keep an error's text for good

    def __init__(self):
        names = os.environ.get("STANDIN_DEVICES", "sm_90,sm_80")
        super().__init__("libcuda.so.1", [int(name[3:]) for name in names.split(",") if name])
        self.references = [0] * len(self.architectures)

    def stack(self):
        return vars(self.thread).setdefault("stack", [])

    def device(self):
        require(self.stack() and self.references[self.stack()[-1]], INVALID_CONTEXT)
        require(not self.lost, model.ILLEGAL_ADDRESS, self.lost)
        return self.stack()[-1]

    def cuInit(self, flags):
        require(flags == 0)
        require(self.architectures, C.CUDA_ERROR_NO_DEVICE)
        self.process = os.getpid()

    def cuDriverGetVersion(self, out):
        put(out, VERSION, ctypes.c_int)

    def cuGetErrorName(self, code, out):
        put(out, NAMES[code], ctypes.c_char_p)

    def cuGetErrorString(self, code, out):
        text = getattr(self, "last_refusal", "").encode()
        put(out, self.texts.setdefault(text, text), ctypes.c_char_p)

    def cuDeviceGetCount(self, out):
        put(out, len(self.architectures), ctypes.c_int)

    def cuDeviceGet(self, out, index):
        put(out, self.check_device(index), ctypes.c_int)

    def cuDeviceGetName(self, out, size, device):
        put(out, b"Stand-in sm_%d" % self.architectures[device], ctypes.c_char * size)

    def cuDeviceTotalMem(self, out, device):
        put(out, model.CAPACITY)

    def cuDeviceComputeCapability(self, major, minor, device):
        for out, value in zip((major, minor), divmod(self.architectures[device], 10), strict=True):
            put(out, value, ctypes.c_int)

    def cuDeviceGetAttribute(self, out, which, device):
        major, minor = divmod(self.architectures[self.check_device(device)], 10)
        names = [f"MAX_{kind}_DIM_{axis}" for kind in ("GRID", "BLOCK") for axis in "XYZ"]
        values = dict(zip(names, LIMITS, strict=True)) | {
            "COMPUTE_CAPABILITY_MAJOR": major,
            "COMPUTE_CAPABILITY_MINOR": minor,
            "MAX_THREADS_PER_BLOCK": 1024,
            "MAX_THREADS_PER_MULTIPROCESSOR": 2048,
            "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": self.largest_shared,
            "MULTIPROCESSOR_COUNT": model.UNITS,
            "COOPERATIVE_LAUNCH": 1,
            "WARP_SIZE": 32,
            "PCI_BUS_ID": device + 1,
            "CONCURRENT_MANAGED_ACCESS": 1,
            "CLOCK_RATE": 1_000_000,
        }
        known = {getattr(C, f"CU_DEVICE_ATTRIBUTE_{name}"): n for name, n in values.items()}
        put(out, known.get(which, 0), ctypes.c_int)

    def cuDevicePrimaryCtxRetain(self, out, device):
        self.references[self.check_device(device)] += 1
        put(out, CONTEXT + device)

    def cuDevicePrimaryCtxRelease(self, device):
        require(self.references[device], INVALID_CONTEXT)
        self.references[device] -= 1

    def cuCtxDetach(self, context):
        """PyCUDA's farewell to a context. A primary one outlives it."""
        require(0 <= context - CONTEXT < len(self.references), INVALID_CONTEXT)

    def cuCtxPushCurrent(self, context):
        require(0 <= context - CONTEXT < len(self.references), INVALID_CONTEXT)
        self.stack().append(context - CONTEXT)

    def cuCtxPopCurrent(self, out):
        require(self.stack(), INVALID_CONTEXT)
        device = self.stack().pop()
        if out:
            put(out, CONTEXT + device)

    def cuCtxSetCurrent(self, context):
        self.stack()[-1:] = [context - CONTEXT] if context else []

    def cuCtxGetCurrent(self, out):
        put(out, CONTEXT + self.stack()[-1] if self.stack() else 0)

    def cuCtxGetDevice(self, out, context=None):
        put(out, self.device(), ctypes.c_int)

    def cuCtxSynchronize(self, context=None):
        self.drain_all()

    def cuMemAlloc(self, out, size):
        put(out, self.allocate(size, "device"))

    def cuMemAllocManaged(self, out, size, flags):
        require(flags == C.CU_MEM_ATTACH_GLOBAL)
        put(out, self.allocate(size, "managed"))

    def cuMemHostAlloc(self, out, size, flags):
        require(flags & C.CU_MEMHOSTALLOC_DEVICEMAP)
        put(out, self.allocate(size, "pinned"))

    def cuMemFree(self, address):
        self.device(), self.free(address, "device", "managed")

    def cuMemFreeHost(self, address):
        self.device(), self.free(address, "pinned")

    def cuMemHostRegister(self, address, size, flags):
        require(flags == C.CU_MEMHOSTREGISTER_PORTABLE)
        self.register(address, size)

    def cuMemHostUnregister(self, address):
        self.device(), self.unregister(address)

    def cuMemPrefetchAsync(self, address, size, where, *rest):
        if len(rest) == 1:  # CUDA 12's takes a device, and 13's a CUmemLocation and flags
            device = None if ctypes.c_int(where).value == -1 else where
        else:
            device, kind = divmod(where, 1 << 32)
            require(
                kind in (C.CU_MEM_LOCATION_TYPE_DEVICE, C.CU_MEM_LOCATION_TYPE_HOST) and not rest[0]
            )
            device = None if kind == C.CU_MEM_LOCATION_TYPE_HOST else device
        self.prefetch(address, size, device, rest[-1])

    def cuPointerGetAttribute(self, out, which, address):
        require(which == C.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, model.NOT_SUPPORTED)
        require(block := self.block_at(address))
        put(out, block.device, ctypes.c_int)

    def cuMemcpyAsync(self, destination, source, size, stream):
        self.copy(destination, source, size, stream)

    def cuMemcpyHtoDAsync(self, destination, source, size, stream):
        self.copy(destination, source, size, stream)

    def cuMemcpyHtoD(self, destination, source, size):
        self.copy(destination, source, size, 0)  # from pageable memory, it may return early

    def cuMemcpyDtoH(self, destination, source, size):
        self.copy(destination, source, size, 0)
        self.cuStreamSynchronize(0)

    def cuMemcpy2DAsync(self, address, stream):
        rows = Rows.from_address(address)
        require((rows.srcType, rows.dstType) == (C.CU_MEMORYTYPE_HOST, C.CU_MEMORYTYPE_DEVICE))
        require(rows.srcPitch == rows.width <= rows.dstPitch)
        self.copy(rows.dstDevice, rows.srcHost, rows.width, stream, rows.height, rows.dstPitch)

    def cuMemsetD8Async(self, address, value, count, stream):
        self.fill(address, value, 1, count, stream)

    def cuMemsetD16Async(self, address, value, count, stream):
        self.fill(address, value, 2, count, stream)

    def cuMemsetD32Async(self, address, value, count, stream):
        self.fill(address, value, 4, count, stream)

    def cuStreamCreate(self, out, flags):
        self.create(out, "stream", Stream(self.device()))

    def cuStreamGetCtx(self, stream, out, green=None):
        device = self.device() if stream < 3 else self.get(stream, "stream", here=False).device
        put(out, CONTEXT + device)

    def cuStreamDestroy(self, stream):
        self.destroy_stream(stream)

    def cuStreamSynchronize(self, stream):
        self.drain(self.stream(stream))

    def cuStreamWaitEvent(self, stream, event, flags):
        self.wait(stream, event)

    def cuStreamBeginCapture(self, stream, mode):
        self.begin_capture(stream, mode)

    def cuStreamEndCapture(self, stream, out):
        self.end_capture(stream, out)

    def cuGraphInstantiateWithFlags(self, out, graph, flags):
        require(flags == 0)
        self.instantiate(out, graph)

    def cuGraphLaunch(self, graph, stream):
        self.launch_graph(graph, stream)

    def cuGraphDestroy(self, graph):
        self.destroy(graph, "graph")

    def cuGraphExecDestroy(self, graph):
        self.destroy(graph, "executable graph")

    def cuEventCreate(self, out, flags):
        self.create_event(out)

    def cuEventDestroy(self, event):
        self.destroy(event, "event")

    def cuEventRecord(self, event, stream):
        self.record(event, stream)

    def cuEventQuery(self, event):
        self.query(event)

    def cuEventSynchronize(self, event):
        self.reach(event)

    def cuEventElapsedTime(self, out, first, second):
        self.elapsed(out, first, second)

    def cuModuleLoadDataEx(self, out, image, count, options, values):
        self.check_no_capture()  # as drivers before CUDA 12.3 do
        sm = self.architectures[self.device()]
        require(ctypes.string_at(image, 4) != b"\x7fELF", model.NO_BINARY, "it runs only PTX")
        text = ctypes.string_at(image).decode("latin-1")
        keys = (ctypes.c_int * count).from_address(options)
        given = dict(zip(keys, (ctypes.c_uint64 * count).from_address(values), strict=True))
        version, target = re.search(r"\.version (\S+)\s+\.target sm_(\d+)", text).groups()
        require(version <= NEWEST_PTX, C.CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        try:
            if not text.isascii() or int(target) > sm:
                raise ptx.Invalid("it is not ASCII, or for a later SM")
            kernels, variables = ptx.load(text, lambda size: self.allocate(size, "variable"))
        except ptx.Invalid as error:
            log = ctypes.c_char * given[C.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
            put(given[C.CU_JIT_ERROR_LOG_BUFFER], f"ptxas error: {error}".encode()[:999], log)
            raise Refused(C.CUDA_ERROR_INVALID_PTX) from None
        self.create(out, "module", SimpleNamespace(kernels=kernels, variables=variables))

    def cuModuleUnload(self, module):
        self.unload(module)

    def cuModuleGetFunction(self, out, module, name):
        self.find_function(out, module, name)

    def cuModuleGetGlobal(self, out, size, module, name):
        self.find_variable(out, size, module, name)

    def _dynamic_shared(self, function):
        return function.dynamic or (48 << 10) - function.kernel.shared_bytes

    def cuFuncGetAttribute(self, out, which, handle):
        function = self.get(handle, "function")
        values = {
            C.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: function.kernel.most_threads,
            C.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: self._dynamic_shared(function),
        }
        put(out, values[which], ctypes.c_int)

    def cuFuncSetAttribute(self, handle, which, value):
        function = self.get(handle, "function")
        require(which == C.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        require(value + function.kernel.shared_bytes <= self.largest_shared)
        function.dynamic = value

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(self, out, function, size, shared_bytes):
        self.occupancy(out, function, size, shared_bytes)

    def cuLaunchKernel(self, function, *rest):
        shape, (shared_bytes, stream, pointers, extra) = rest[:6], rest[6:]
        require(not extra and shared_bytes <= self._dynamic_shared(self.get(function, "function")))
        # The driver reserves a frame for every thread that the card can hold, whatever the launch.
        if frame := self.get(function, "function").kernel.frame_bytes:
            needed = (frame + 512) * 2048 * model.UNITS
            require(self.used() + needed <= model.CAPACITY, model.OUT_OF_MEMORY)
        self.launch(function, shape, shared_bytes, stream, pointers, LIMITS)

    def cuLaunchCooperativeKernel(self, function, *rest):
        self.check_cooperative(function, rest[:6], rest[6])
        self.cuLaunchKernel(function, *rest, 0)


driver = Cuda()

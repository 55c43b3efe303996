"""Vulkan's structures, under their own names less `Vk`. The tests compare them with its headers."""

import ctypes
from ctypes import c_char, c_float, c_size_t
from ctypes import c_uint32 as U32
from ctypes import c_uint64 as U64
from ctypes import c_void_p as PTR
from typing import Any

ALL: dict[str, Any] = {}


class Structure(ctypes.Structure):
    """A pointer's field takes bytes, a structure or an array, and keeps it alive."""

    s_type: int | None = None

    def __init__(self, **fields: Any) -> None:
        if self.s_type is not None:
            self.sType = self.s_type
        self._targets = []
        for name, value in fields.items():
            if name[0] == "p" and name[1:3].lstrip("p")[:1].isupper() and value is not None:
                value = ctypes.create_string_buffer(value) if isinstance(value, bytes) else value
                self._targets.append(value)
                value = ctypes.addressof(value)
            else:
                self._targets.append(value)
            setattr(self, name, value)


def array_of(type: Any, items: Any) -> Any:
    made = (type * len(items))(*items)
    made.items = items
    return made


def _structure(name: str, s_type: int | None, **fields: Any) -> Any:
    head = [] if s_type is None else [("sType", U32), ("pNext", PTR)]
    members = {"_fields_": [*head, *fields.items()], "s_type": s_type}
    ALL[name] = type(name, (Structure,), members)
    return ALL[name]


def _sparse(name: str, s_type: int, size: int, **fields: tuple[int, Any]) -> Any:
    """Of a long structure, only the fields that we read, each with its offset."""
    listed, end = dict[str, Any](), 16
    for field, (offset, type) in (*fields.items(), ("_end", (size, c_char * 0))):
        listed |= {f"_before_{field}": c_char * (offset - end), field: type}
        end = offset + ctypes.sizeof(type)
    return _structure(name, s_type, **listed)


# fmt: off
PhysicalDeviceProperties2 = _sparse(
    "PhysicalDeviceProperties2", 1000059001, 840, apiVersion=(16, U32), vendorID=(24, U32),
    deviceType=(32, U32), deviceName=(36, c_char * 256), maxUniformBufferRange=(336, U32),
    maxStorageBufferRange=(340, U32), maxPushConstantsSize=(344, U32),
    maxBoundDescriptorSets=(376, U32), maxComputeSharedMemorySize=(528, U32),
    maxComputeWorkGroupCount=(532, U32 * 3), maxComputeWorkGroupInvocations=(544, U32),
    maxComputeWorkGroupSize=(548, U32 * 3), minUniformBufferOffsetAlignment=(632, U64),
    minStorageBufferOffsetAlignment=(640, U64), timestampPeriod=(736, c_float),
)
PhysicalDeviceVulkan11Properties = _sparse(
    "PhysicalDeviceVulkan11Properties", 50, 112, deviceUUID=(16, ctypes.c_uint8 * 16),
    subgroupSize=(64, U32), subgroupSupportedOperations=(72, U32),
    maxMemoryAllocationSize=(104, U64),
)
PhysicalDeviceVulkan12Properties = _sparse(
    "PhysicalDeviceVulkan12Properties", 52, 736, driverName=(20, c_char * 256),
    driverInfo=(276, c_char * 256), shaderSignedZeroInfNanPreserveFloat32=(548, U32),
    shaderSignedZeroInfNanPreserveFloat64=(552, U32), shaderDenormPreserveFloat32=(560, U32),
    shaderDenormPreserveFloat64=(564, U32), shaderRoundingModeRTEFloat32=(584, U32),
    shaderRoundingModeRTEFloat64=(588, U32),
)
PhysicalDeviceVulkan13Properties = _sparse(
    "PhysicalDeviceVulkan13Properties", 54, 216, maxSubgroupSize=(20, U32), maxBufferSize=(208, U64)
)
PhysicalDevicePCIBusInfoPropertiesEXT = _structure(
    "PhysicalDevicePCIBusInfoPropertiesEXT", 1000212000, pciDomain=U32, pciBus=U32, pciDevice=U32,
    pciFunction=U32,
)
PhysicalDeviceFeatures2 = _sparse(
    "PhysicalDeviceFeatures2", 1000059000, 240, shaderFloat64=(172, U32), shaderInt64=(176, U32),
    shaderInt16=(180, U32),
)
PhysicalDeviceVulkan11Features = _sparse(
    "PhysicalDeviceVulkan11Features", 49, 64, storageBuffer16BitAccess=(16, U32)
)
PhysicalDeviceVulkan12Features = _sparse(
    "PhysicalDeviceVulkan12Features", 51, 208, storageBuffer8BitAccess=(24, U32),
    shaderBufferInt64Atomics=(36, U32), shaderSharedInt64Atomics=(40, U32), shaderFloat16=(44, U32),
    shaderInt8=(48, U32), timelineSemaphore=(164, U32), bufferDeviceAddress=(168, U32),
    bufferDeviceAddressCaptureReplay=(172, U32), bufferDeviceAddressMultiDevice=(176, U32),
    vulkanMemoryModel=(180, U32),
)
PhysicalDeviceVulkan13Features = _sparse(
    "PhysicalDeviceVulkan13Features", 53, 80, subgroupSizeControl=(44, U32)
)
PhysicalDeviceShaderAtomicFloatFeaturesEXT = _sparse(
    "PhysicalDeviceShaderAtomicFloatFeaturesEXT", 1000260000, 64,
    shaderBufferFloat32AtomicAdd=(20, U32),
)
PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR = _structure(
    "PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR", 1000434000,
    shaderMaximalReconvergence=U32,
)
ExtensionProperties = _structure(
    "ExtensionProperties", None, extensionName=c_char * 256, specVersion=U32
)
QueueFamilyProperties = _structure(
    "QueueFamilyProperties", None, queueFlags=U32, queueCount=U32, timestampValidBits=U32,
    minImageTransferGranularity=U32 * 3,
)
MemoryType = _structure("MemoryType", None, propertyFlags=U32, heapIndex=U32)
MemoryHeap = _structure("MemoryHeap", None, size=U64, flags=U32)
PhysicalDeviceMemoryProperties = _structure(
    "PhysicalDeviceMemoryProperties", None, memoryTypeCount=U32, memoryTypes=MemoryType * 32,
    memoryHeapCount=U32, memoryHeaps=MemoryHeap * 16,
)

ApplicationInfo = _structure(
    "ApplicationInfo", 0, pApplicationName=PTR, applicationVersion=U32, pEngineName=PTR,
    engineVersion=U32, apiVersion=U32,
)
InstanceCreateInfo = _structure(
    "InstanceCreateInfo", 1, flags=U32, pApplicationInfo=PTR, enabledLayerCount=U32,
    ppEnabledLayerNames=PTR, enabledExtensionCount=U32, ppEnabledExtensionNames=PTR,
)
DeviceQueueCreateInfo = _structure(
    "DeviceQueueCreateInfo", 2, flags=U32, queueFamilyIndex=U32, queueCount=U32,
    pQueuePriorities=PTR,
)
DeviceCreateInfo = _structure(
    "DeviceCreateInfo", 3, flags=U32, queueCreateInfoCount=U32, pQueueCreateInfos=PTR,
    enabledLayerCount=U32, ppEnabledLayerNames=PTR, enabledExtensionCount=U32,
    ppEnabledExtensionNames=PTR, pEnabledFeatures=PTR,
)

BufferCreateInfo = _structure(
    "BufferCreateInfo", 12, flags=U32, size=U64, usage=U32, sharingMode=U32,
    queueFamilyIndexCount=U32, pQueueFamilyIndices=PTR,
)
MemoryRequirements = _structure(
    "MemoryRequirements", None, size=U64, alignment=U64, memoryTypeBits=U32
)
MemoryAllocateInfo = _structure("MemoryAllocateInfo", 5, allocationSize=U64, memoryTypeIndex=U32)
MemoryAllocateFlagsInfo = _structure(
    "MemoryAllocateFlagsInfo", 1000060000, flags=U32, deviceMask=U32
)
BufferDeviceAddressInfo = _structure("BufferDeviceAddressInfo", 1000244001, buffer=U64)
BufferCopy = _structure("BufferCopy", None, srcOffset=U64, dstOffset=U64, size=U64)
MemoryBarrier = _structure("MemoryBarrier", 46, srcAccessMask=U32, dstAccessMask=U32)

SemaphoreCreateInfo = _structure("SemaphoreCreateInfo", 9, flags=U32)
SemaphoreTypeCreateInfo = _structure(
    "SemaphoreTypeCreateInfo", 1000207002, semaphoreType=U32, initialValue=U64
)
SemaphoreWaitInfo = _structure(
    "SemaphoreWaitInfo", 1000207004, flags=U32, semaphoreCount=U32, pSemaphores=PTR, pValues=PTR
)
SubmitInfo = _structure(
    "SubmitInfo", 4, waitSemaphoreCount=U32, pWaitSemaphores=PTR, pWaitDstStageMask=PTR,
    commandBufferCount=U32, pCommandBuffers=PTR, signalSemaphoreCount=U32, pSignalSemaphores=PTR,
)
TimelineSemaphoreSubmitInfo = _structure(
    "TimelineSemaphoreSubmitInfo", 1000207003, waitSemaphoreValueCount=U32,
    pWaitSemaphoreValues=PTR, signalSemaphoreValueCount=U32, pSignalSemaphoreValues=PTR,
)
QueryPoolCreateInfo = _structure(
    "QueryPoolCreateInfo", 11, flags=U32, queryType=U32, queryCount=U32, pipelineStatistics=U32
)
CommandPoolCreateInfo = _structure("CommandPoolCreateInfo", 39, flags=U32, queueFamilyIndex=U32)
CommandBufferAllocateInfo = _structure(
    "CommandBufferAllocateInfo", 40, commandPool=U64, level=U32, commandBufferCount=U32
)
CommandBufferBeginInfo = _structure("CommandBufferBeginInfo", 42, flags=U32, pInheritanceInfo=PTR)

ShaderModuleCreateInfo = _structure(
    "ShaderModuleCreateInfo", 16, flags=U32, codeSize=c_size_t, pCode=PTR
)
SpecializationMapEntry = _structure(
    "SpecializationMapEntry", None, constantID=U32, offset=U32, size=c_size_t
)
SpecializationInfo = _structure(
    "SpecializationInfo", None, mapEntryCount=U32, pMapEntries=PTR, dataSize=c_size_t, pData=PTR
)
PipelineShaderStageCreateInfo = _structure(
    "PipelineShaderStageCreateInfo", 18, flags=U32, stage=U32, module=U64, pName=PTR,
    pSpecializationInfo=PTR,
)
ComputePipelineCreateInfo = _structure(
    "ComputePipelineCreateInfo", 29, flags=U32, stage=PipelineShaderStageCreateInfo, layout=U64,
    basePipelineHandle=U64, basePipelineIndex=U32,
)
PushConstantRange = _structure("PushConstantRange", None, stageFlags=U32, offset=U32, size=U32)
PipelineLayoutCreateInfo = _structure(
    "PipelineLayoutCreateInfo", 30, flags=U32, setLayoutCount=U32, pSetLayouts=PTR,
    pushConstantRangeCount=U32, pPushConstantRanges=PTR,
)
DescriptorSetLayoutBinding = _structure(
    "DescriptorSetLayoutBinding", None, binding=U32, descriptorType=U32, descriptorCount=U32,
    stageFlags=U32, pImmutableSamplers=PTR,
)
DescriptorSetLayoutCreateInfo = _structure(
    "DescriptorSetLayoutCreateInfo", 32, flags=U32, bindingCount=U32, pBindings=PTR
)
DescriptorPoolSize = _structure("DescriptorPoolSize", None, type=U32, descriptorCount=U32)
DescriptorPoolCreateInfo = _structure(
    "DescriptorPoolCreateInfo", 33, flags=U32, maxSets=U32, poolSizeCount=U32, pPoolSizes=PTR
)
DescriptorSetAllocateInfo = _structure(
    "DescriptorSetAllocateInfo", 34, descriptorPool=U64, descriptorSetCount=U32, pSetLayouts=PTR
)
DescriptorBufferInfo = _structure("DescriptorBufferInfo", None, buffer=U64, offset=U64, range=U64)
WriteDescriptorSet = _structure(
    "WriteDescriptorSet", 35, dstSet=U64, dstBinding=U32, dstArrayElement=U32, descriptorCount=U32,
    descriptorType=U32, pImageInfo=PTR, pBufferInfo=PTR, pTexelBufferView=PTR,
)
# fmt: on

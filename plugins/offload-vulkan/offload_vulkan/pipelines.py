"""Shader modules, and a pipeline for each kernel and size of group."""

import ctypes
import struct
from collections.abc import Sequence
from ctypes import c_uint32, c_uint64

from offload.backend import spirv_words
from offload.errors import BackendError, ImageError, LaunchError
from offload_vulkan import abi, spirv
from offload_vulkan import structures as s
from offload_vulkan.api import Device, Owned
from offload_vulkan.devices import VERSION_1_3, PhysicalDevice
from offload_vulkan.shaders import Shader, Size
from offload_vulkan.spirv import Capability, ExecutionMode, Instruction

COMPUTE_STAGE = 0x20
STORAGE_BUFFER, UNIFORM_BUFFER = 7, 6
_ANY_SUBGROUP_SIZE = 0x1
"""With it, a kernel is told the size that its subgroups really have."""
_FLOAT_MODES = ("SignedZeroInfNanPreserve", "DenormPreserve", "RoundingModeRTE")
_SWITCHED_BY: dict[int, str] = {
    Capability.Float16: "shaderFloat16",
    Capability.Int16: "shaderInt16",
    Capability.Int8: "shaderInt8",
}
OURS = Shader((), (), [Size(1, axis) for axis in range(3)])


def with_exact_modes(module: spirv.Module, physical: PhysicalDevice) -> spirv.Module:
    """One of ours, asking for all that this device can promise of floats and of subgroups."""
    declared = {words[0] for words in module.each("Capability")}
    modes: list[Sequence[int]] = [
        (ExecutionMode[name], width)
        for name in _FLOAT_MODES
        for width in (32, 64)[: 1 + (Capability.Float64 in declared)]
        if physical.properties[f"shader{name}Float{width}"]
    ]
    head = [
        Instruction("Capability", [Capability[n]])
        for n in {ExecutionMode(m[0]).name for m in modes}
    ]
    head.sort()
    listed = list(module.instructions)
    if Capability.GroupNonUniform in declared and physical.features["shaderMaximalReconvergence"]:
        modes.append((ExecutionMode.MaximallyReconvergesKHR,))
        extension = Instruction("Extension", spirv_words.literal("SPV_KHR_maximal_reconvergence"))
        listed.insert(len(declared), extension)
    end = 1 + max(at for at, (op, _) in enumerate(listed) if op == "EntryPoint")
    entries = [words[1] for words in module.each("EntryPoint")]
    listed[end:end] = [Instruction("ExecutionMode", [e, *mode]) for e in entries for mode in modes]
    return module._replace(instructions=head + listed)


def check_foreign(module: spirv.Module, physical: PhysicalDevice) -> None:
    newest = (1, 6) if physical.properties["apiVersion"] >= VERSION_1_3 else (1, 5)
    if module.version > newest:
        raise ImageError("its SPIR-V is newer than the {}.{} that the driver takes".format(*newest))
    for (capability,) in module.each("Capability"):
        if capability in _SWITCHED_BY and not physical.features[_SWITCHED_BY[capability]]:
            raise ImageError(f"it needs {_SWITCHED_BY[capability]}, which the device lacks")


def create_module(device: Device, module: spirv.Module) -> Owned:
    code = module.encode()
    try:
        return device.create(
            "ShaderModule", s.ShaderModuleCreateInfo(codeSize=len(code), pCode=code)
        )
    except BackendError as error:
        raise ImageError(f"the driver refuses it: {error}") from None


class Kernel:
    def __init__(
        self, device: Device, physical: PhysicalDevice, module: Owned, name: str, shader: Shader
    ) -> None:
        self._device, self._module, self.name, self.shader = device, module, name, shader
        self.addresses = b""
        """For one of ours: the first two words that it is pushed."""
        self._pipelines: dict[tuple[int, ...], Owned] = {}
        self._spreads_loads = shader is OURS and physical.is_software
        is_varying = shader is OURS and physical.features["subgroupSizeControl"]
        self._flags, limits = _ANY_SUBGROUP_SIZE * is_varying, physical.properties
        end = max(((each.offset or 0) + each.size for each in shader.pushed), default=0)
        self.pushed_bytes = abi.PUSHED_WORDS * abi.WORD if shader is OURS else end + -end % 4
        set_count = max((binding.set + 1 for binding in shader.bindings), default=0)
        if shader.problem:
            raise LaunchError(f"{name} cannot be launched: {shader.problem}")
        if (
            self.pushed_bytes > limits["maxPushConstantsSize"]
            or set_count > limits["maxBoundDescriptorSets"]
        ):
            raise LaunchError(
                f"{name} has more push constants or descriptor sets than the device takes"
            )
        self.set_layouts = [self._set_layout(number) for number in range(set_count)]
        wanted = s.PipelineLayoutCreateInfo(
            setLayoutCount=set_count,
            pSetLayouts=s.array_of(c_uint64, [each.handle for each in self.set_layouts]),
            pushConstantRangeCount=int(self.pushed_bytes > 0),
            pPushConstantRanges=s.PushConstantRange(
                stageFlags=COMPUTE_STAGE, size=self.pushed_bytes
            ),
        )
        self.layout = device.create("PipelineLayout", wanted)

    def _set_layout(self, number: int) -> Owned:
        bindings = [
            s.DescriptorSetLayoutBinding(
                binding=binding.number,
                descriptorType=UNIFORM_BUFFER if binding.is_uniform else STORAGE_BUFFER,
                descriptorCount=1,
                stageFlags=COMPUTE_STAGE,
            )
            for binding in self.shader.bindings
            if binding.set == number
        ]
        listed = s.array_of(s.DescriptorSetLayoutBinding, bindings)
        wanted = s.DescriptorSetLayoutCreateInfo(bindingCount=len(bindings), pBindings=listed)
        return self._device.create("DescriptorSetLayout", wanted)

    def pipeline(self, group: tuple[int, ...]) -> int:
        """The group has x first."""
        if group not in self._pipelines:
            self._pipelines.setdefault(group, self._compile(group))
        return self._pipelines[group].handle

    def _compile(self, group: tuple[int, ...]) -> Owned:
        entries = []
        for axis, (size, own) in enumerate(zip(group, self.shader.group, strict=True)):
            if own.constant is not None:
                entries.append(
                    s.SpecializationMapEntry(constantID=own.constant, offset=4 * axis, size=4)
                )
            elif size != own.default:
                raise LaunchError(
                    f"{self.name} has groups of {own.default} along {'xyz'[axis]}, not {size}; "
                    "give over() that in its group, whose last axis is x"
                )
        if self._spreads_loads:
            entries.append(
                s.SpecializationMapEntry(constantID=abi.SPREADS_LOADS, offset=12, size=4)
            )
        constants = s.SpecializationInfo(
            mapEntryCount=len(entries),
            pMapEntries=s.array_of(s.SpecializationMapEntry, entries),
            dataSize=4 * ctypes.sizeof(c_uint32),
            pData=struct.pack("4I", *group, 1),
        )
        stage = s.PipelineShaderStageCreateInfo(
            flags=self._flags,
            stage=COMPUTE_STAGE,
            module=self._module.handle,
            pName=self.name.encode(),
            pSpecializationInfo=constants,
        )
        wanted, made = (
            s.ComputePipelineCreateInfo(stage=stage, layout=self.layout.handle),
            c_uint64(),
        )
        self._device.call("CreateComputePipelines", 0, 1, wanted, None, made)
        return self._device.own("Pipeline", made.value)

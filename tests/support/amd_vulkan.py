"""Has Mesa's driver for AMD's GPUs compile our SPIR-V files, and prints how many kernels it took.

With RADV_FORCE_FAMILY it needs no GPU. That device has no memory, so it gets no context.
"""

import sys
from pathlib import Path
from unittest import mock

from offload.backend import spirv_words
from offload_vulkan import architectures, driver, images, pipelines, spirv

with mock.patch.object(driver, "VulkanContext") as context:
    (vulkan := driver.VulkanDriver()).open(0)
device, physical, *_ = context.call_args.args
arch, count = architectures.without(physical.lacks()), 0
for code in (memoryview(Path(name).read_bytes()) for name in sys.argv[1:]):
    if images.fit(images.read(code)[0], arch).rank is not None:
        module = pipelines.with_exact_modes(spirv.parse(code), physical)
        loaded = pipelines.create_module(device, module)
        for entry in module.each("EntryPoint"):
            name, count = spirv_words.text(entry[2:]), count + 1
            pipelines.Kernel(device, physical, loaded, name, pipelines.OURS).pipeline((64, 1, 1))
print(count)

"""The compiler: offload hands it LLVM IR. A warm start asks only for `identity`."""

import platform

from offload.backend import LlvmDialect, LlvmModule, LlvmTarget
from offload.backend.target import Options

from . import images

# On real hardware these call the intrinsics of its LLVM back end. It has no subgroups, as its
# driver says, so it need not define offload.lane_id and the like.
PRELUDE = """
declare i32 @acme_local_id(i32)
declare i32 @acme_group_id(i32)
declare void @acme_barrier() convergent

define i32 @offload.local_id(i32 %dimension) {
  %id = call i32 @acme_local_id(i32 %dimension)
  ret i32 %id
}

define i32 @offload.group_id(i32 %dimension) {
  %id = call i32 @acme_group_id(i32 %dimension)
  ret i32 %id
}

define void @offload.barrier() convergent {
  call void @acme_barrier()
  ret void
}
"""


class AcmeTarget(LlvmTarget):
    kind = images.KIND
    dialect = LlvmDialect(f"{platform.machine()}-unknown-linux-gnu", PRELUDE)

    def identity(self, options: Options) -> str:
        import llvmlite

        return f"{super().identity(options)} {llvmlite.__version__}"

    def emit(self, module: LlvmModule, options: Options) -> bytes:
        import llvmlite.binding as llvm

        from .machine import code_generator

        generator, parsed = code_generator(), llvm.parse_assembly(module.text)
        parsed.triple, parsed.data_layout = generator.triple, str(generator.target_data)
        passes = llvm.create_pass_builder(generator, llvm.create_pipeline_tuning_options(1))
        passes.getModulePassManager().run(parsed, passes)
        return images.write(self.arch, module.kernels, generator.emit_object(parsed))

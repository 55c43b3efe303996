import pytest

from tools import TOOLS, missing, run_tool


@pytest.fixture
def on_vulkan(on_backend):
    """Runs a script on lavapipe. The validation layer must find nothing to say."""

    def run(script, lacks="", **variables):
        result = on_backend(
            "vulkan", script, OFFLOAD_VULKAN_LACKS=lacks, GALLIVM_PERF="nopt", **variables
        )
        assert "Validation" not in result.stdout, result.stdout
        return result

    return run


@pytest.fixture
def glsl(tmp_path):
    """Compiles a compute shader with Khronos's own compiler, and gives the path of its SPIR-V."""
    if not (TOOLS / "vulkan/bin/glslang").exists():
        missing("glslang")

    def compile(source, *flags, stage="comp"):
        (path := tmp_path / f"shader{len(list(tmp_path.iterdir()))}.{stage}").write_text(source)
        run_tool("glslang", "-V", *flags, path, "-o", made := path.with_suffix(".spv"))
        return made

    return compile

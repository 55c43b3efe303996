"""Small plugins, built as wheels and installed with pip as a third party's would be."""

import subprocess
import sys
import zipfile
from pathlib import Path

LIGHT_MODULE = """
from offload.backend import Fit, Member, Unavailable, hookimpl
from toy_log import log

{on_import}

@hookimpl
def offload_probe(root):
    {probe}

@hookimpl
def offload_driver(settings):
    from toy_driver import ToyDriver
    {driver}

@hookimpl
def offload_read_image(data):
    return [Member("toy", arch, ("k",), data) for arch in bytes(data).decode().split()[1:]]

@hookimpl
def offload_fit(member, arch):
    return Fit(0) if member.arch == arch else Fit(None, "rebuild it")
"""


def toy(name, order, *, version=1, traits=(), on_import="", probe="pass", driver="pass"):
    """An image for it is the text "<name> ARCH...". Returns the files of its distribution."""
    module = f"toy_{name}"
    traits = "".join(f"{trait} = {module}\n" for trait in ("kind.gpu", f"order.{order}", *traits))
    points = (
        f"[offload.backends.v{version}]\n{name} = {module}\n[offload.traits.v{version}]\n{traits}"
        f"[offload.images.v{version}]\ntext.{name} = {module}\n"
    )
    source = LIGHT_MODULE.format(on_import=on_import, probe=probe, driver=driver)
    return {f"{module}.py": source}, points


SOUND = {
    "toy_vendor": ({p.name: p.read_text() for p in Path(__file__).parent.glob("toys/*.py")}, ""),
    "toy_alpha": toy(
        "alpha",
        5,
        traits=["alias.first"],
        probe="return ['a1', 'a2']",
        driver="return ToyDriver('alpha', ['a1', 'a2'])",
    ),
    # It offers alpha's second card as well.
    "toy_beta": toy("beta", 6, driver="return ToyDriver('beta', ['b1', 'a2'])"),
}
FAULTY = {
    "toy_crash": toy("crash", 1, on_import="log.append('import crash'); 1 / 0"),
    "toy_dud": toy("dud", 2, driver="log.append('init dud'); raise OSError('firmware is old')"),
    "toy_ghost": toy("ghost", 3, probe="raise Unavailable('no toy on the bus')"),
    "toy_future": toy("future", 4, version=2),
    "toy_sticky": toy("sticky", 7, driver="return ToyDriver('sticky', ['s1'], OSError('stuck'))"),
}


def install(distributions, folder: Path) -> Path:
    """Returns the folder to put on the path."""
    folder.mkdir(parents=True, exist_ok=True)
    wheels = []
    for name, (files, entry_points) in distributions.items():
        metadata = {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": entry_points,
            "RECORD": "",
        }
        wheels.append(folder / f"{name}-1.0-py3-none-any.whl")
        with zipfile.ZipFile(wheels[-1], "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)
            for path, text in metadata.items():
                wheel.writestr(f"{name}-1.0.dist-info/{path}", text)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
    subprocess.run([*pip, "--target", folder / "site", *wheels], check=True, capture_output=True)
    return folder / "site"

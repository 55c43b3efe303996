"""Runs an AMD code object: its final IR, as OFFLOAD_DUMP wrote it, retargeted to the host.

The arguments are unpacked by the code object's own metadata.
"""

import ctypes
import hashlib
import io
import itertools
import os
import re
import struct
from pathlib import Path

import llvmlite.binding as llvm
import msgpack
from elftools.elf.elffile import ELFFile

from standins import model
from standins.model import Kernel, require

FAMILIES = {"gfx9-4-generic": ("gfx942", "gfx950"), "gfx11-generic": ("gfx1100", "gfx1101")}
SUPPORT = """
declare i32 @position(i32, i32)
declare i32 @lane()
declare void @barrier(i32)
declare i32 @shuffle(i32, i64, i32, i32)
declare i64 @vote(i32, i64, i32)
declare ptr @global_at(i64, i64)
declare ptr @kernel_arguments()
define internal i32 @below(i32 %mask, i32 %sum, i32 %first) {
  %lane = call i32 @lane()
  %past = call i32 @llvm.usub.sat.i32(i32 %lane, i32 %first)
  %wide = zext i32 %past to i64
  %bit = shl i64 1, %wide
  %ones = sub i64 %bit, 1
  %low = trunc i64 %ones to i32
  %kept = and i32 %low, %mask
  %count = call i32 @llvm.ctpop.i32(i32 %kept)
  %total = add i32 %count, %sum
  ret i32 %total
}
"""
ACCESS = re.compile(r"\b(?:load|store|atomicrmw|cmpxchg)\b.*?ptr addrspace\(1\) (%[\w.]+|@\w+)[, ]")
CALL = re.compile(r"\s*(%[\w.]+ = )?(?:\w+ )?call .*@llvm\.amdgcn\.([\w.]+)\((.*)\)")
engines = []

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


def load(image, arch):
    """The kernels, and each variable's address and size."""
    require(ctypes.string_at(image, 4) == b"\x7fELF", model.INVALID_IMAGE)
    table, count = struct.unpack("<40xQ12xH2x", ctypes.string_at(image, 64))
    code = ctypes.string_at(image, table + 64 * count)  # HIP, too, takes the table to come last
    file = ELFFile(io.BytesIO(code))
    notes = (note for s in file.iter_segments("PT_NOTE") for note in s.iter_notes())
    metadata = msgpack.unpackb(next(note for note in notes if note.n_type == 32).n_descdata)
    processor, *features = metadata["amdhsa.target"].partition("--")[2].split(":")
    chip, *settings = arch.split(":")
    fits = chip in FAMILIES.get(processor, [processor]) and set(features) <= set(settings)
    require(fits and file["e_type"] == "ET_DYN", model.NO_BINARY)
    symbols = {s.name: s for s in file.get_section_by_name(".symtab").iter_symbols()}

    dump = Path(os.environ["OFFLOAD_DUMP"], hashlib.sha256(code).hexdigest()[:16] + ".ll")
    require(dump.exists(), model.INVALID_IMAGE, "it has no IR for this code object")
    listed = metadata["amdhsa.kernels"]
    text = retarget(dump.read_text(), listed) + "".join(entry(dump.read_text(), k) for k in listed)
    features = llvm.get_host_cpu_features().flatten()  # or halves and fma would need a library
    target = llvm.Target.from_default_triple().create_target_machine(features=features, opt=0)
    engines.append(engine := llvm.create_mcjit_compiler(llvm.parse_assembly(text), target))
    engine.finalize_object()

    kernels = {}
    for k in listed:
        require(symbols[k[".symbol"]]["st_value"] % 64 == 0, model.INVALID_IMAGE)
        arguments = [(a[".offset"], a[".size"], a[".value_kind"]) for a in k.get(".args", ())]
        hidden = [(offset, kind) for offset, _, kind in arguments if kind.startswith("hidden")]
        require("hidden_hostcall_buffer" not in dict(hidden).values(), model.NOT_SUPPORTED)
        kernels[k[".name"]] = Kernel(
            engine.get_function_address(f"enter.{k['.name']}"),
            [(offset, size) for offset, size, kind in arguments if not kind.startswith("hidden")],
            k[".kernarg_segment_size"],
            k[".group_segment_fixed_size"],
            k[".max_flat_workgroup_size"],
            tuple(k.get(".reqd_workgroup_size", ())) or None,
            hidden,
            k[".wavefront_size"],
        )
    variables = {
        name: (address, symbol["st_size"])
        for name, symbol in symbols.items()
        if symbol["st_info"]["type"] == "STT_OBJECT"
        and (address := engine.get_global_value_address(name))
    }
    return kernels, variables


def retarget(text, kernels):
    lines, sites, explicit_size = [], itertools.count(1), 0
    for line in text.splitlines():
        if line.startswith("define"):
            name = re.search(r'@"?([^"(]+)', line)[1]
            arguments = next((k.get(".args", ()) for k in kernels if k[".name"] == name), ())
            explicit_size = next(
                (a[".offset"] for a in arguments if "hidden" in a[".value_kind"]), 0
            )
        if call := CALL.match(line):
            args = [argument.split()[-1] for argument in call[3].split(", ") if argument]
            line = intrinsic(call[1] or "", call[2], args, next(sites), explicit_size)
        elif access := ACCESS.search(line):
            n, size = next(sites), (re.findall(r"align (\d+)", line) or [1])[0]
            lines.append(f"%address.{n} = ptrtoint ptr {access[1]} to i64")
            lines.append(f"%at.{n} = call ptr @global_at(i64 %address.{n}, i64 {size})")
            line = line[: access.start(1)] + f"%at.{n}" + line[access.end(1) :]
        if not re.match(r"target |@llvm\.|attributes |declare .*@llvm\.amdgcn|\s*fence ", line):
            lines.append(line)
    text = re.sub(
        r",? addrspace\(\d\)| syncscope\(\S+\)| #\d+| amdgpu_kernel", "", "\n".join(lines)
    )
    text = re.sub(r" byref\([^)]*\)", "", text)
    text = re.sub(r"addrspacecast (ptr \S+) to ptr", r"getelementptr i8, \1, i64 0", text)
    text = re.sub(r"external (?:\w+ )*global \[0 x \w+\]", "global [65536 x i8] undef", text)
    return re.sub(r"\.p\d\b", ".p0", text) + SUPPORT


def intrinsic(result, name, args, site, explicit_size):
    match name.split("."):
        case ["workitem" | "workgroup" as which, "id", axis]:
            return f"{result}call i32 @position(i32 {int(which != 'workitem')}, i32 {'xyz'.index(axis)})"
        case ["s", "barrier"]:
            return f"call void @barrier(i32 {site})"
        case ["mbcnt", half]:
            return (
                f"{result}call i32 @below(i32 {args[0]}, i32 {args[1]}, i32 {32 * (half == 'hi')})"
            )
        case ["ds", "bpermute"]:
            call = f"call i32 @shuffle(i32 {site}, i64 0, i32 {args[1]}, i32 %from.{site})"
            return f"%from.{site} = lshr i32 {args[0]}, 2\n{result}{call}"
        case ["ds", "swizzle"]:
            require(int(args[1]) & 0x83FF == 0x1F, model.NOT_SUPPORTED, "it only swaps lanes")
            lines = f"%lane.{site} = call i32 @lane()\n"
            lines += f"%from.{site} = xor i32 %lane.{site}, {int(args[1]) >> 10}\n"
            return f"{lines}{result}call i32 @shuffle(i32 {site}, i64 0, i32 {args[0]}, i32 %from.{site})"
        case ["exp2" | "log" as function, "f32"]:
            return f"{result}call float @llvm.{function.rstrip('2')}2.f32(float {args[0]})"
        case ["sin" | "cos" as function, "f32"]:
            angle = f"%angle.{site} = fmul float {args[0]}, 0x401921FB60000000\n"  # a whole turn
            return f"{angle}{result}call float @llvm.{function}.f32(float %angle.{site})"
        case ["fract", "f32"]:
            whole = f"%whole.{site} = call float @llvm.floor.f32(float {args[0]})\n"
            return f"{whole}{result}fsub float {args[0]}, %whole.{site}"
        case ["rcp", "f32"]:
            return f"{result}fdiv float 1.0, {args[0]}"
        case ["readlane", "i32"]:
            return f"{result}call i32 @shuffle(i32 {site}, i64 0, i32 {args[0]}, i32 {args[1]})"
        case ["ballot", width]:
            vote = f"%yes.{site} = zext i1 {args[0]} to i32\n"
            vote += f"%votes.{site} = call i64 @vote(i32 {site}, i64 0, i32 %yes.{site})\n"
            return (
                vote
                + f"{result}{'trunc' if width == 'i32' else 'bitcast'} i64 %votes.{site} to {width}"
            )
        case ["implicitarg", "ptr"]:
            start = f"%arguments.{site} = call ptr @kernel_arguments()\n"
            return f"{start}{result}getelementptr i8, ptr %arguments.{site}, i64 {explicit_size}"
    raise NotImplementedError(f"llvm.amdgcn.{name}")


def entry(text, kernel):
    name = kernel[".name"]
    header = re.search(rf'^define .*@"?{re.escape(name)}"?\((.*)\)', text, re.MULTILINE)[1]
    parameters = re.findall(r"(?:^|, )((?:[^,(%]|\([^)]*\))+)%[\w.]+", header)
    types = [parameter.split()[0] for parameter in parameters]
    offsets = [a[".offset"] for a in kernel.get(".args", ()) if "hidden" not in a[".value_kind"]]
    lines = [f'define void @"enter.{name}"(ptr %block) {{']
    for n, (type, offset) in enumerate(zip(types, offsets, strict=True)):
        if "byref" in parameters[n]:  # a struct, which the kernel reads where it lies
            lines.append(f"%a{n} = getelementptr i8, ptr %block, i64 {offset}")
            continue
        lines.append(f"%p{n} = getelementptr i8, ptr %block, i64 {offset}")
        lines.append(f"%a{n} = load {type}, ptr %p{n}, align 1")
    passed = ", ".join(f"{type} %a{n}" for n, type in enumerate(types))
    return "\n".join([*lines, f'call void @"{name}"({passed})', "ret void", "}\n"])

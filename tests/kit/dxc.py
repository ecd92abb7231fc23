"""Compiles a shader with Microsoft's compiler, and records where that says each instruction comes from.

    dxc.py LIBRARY SOURCE STEM FLAG...

writes STEM.dxil, and STEM.pdb if the compiler makes one. With -Qembed_debug it writes STEM.json in place of that: for
each instruction number, the frames as [function, file, line, column], innermost first. If STEM ends in `pix`, the shader
is the one that has been through PIX's numbering.
"""

import ctypes
import json
import os
import re
import struct
import sys
import uuid
from pathlib import Path
from typing import Any

Frame = tuple[str, str, int, int]

# Each class, with the interface that is asked of it.
COMPILER = ("73e22d93-e6ce-47f3-b5bf-f0664f39c1b0", "228b4687-5a6a-4730-900c-9702b2203f54")
UTILITIES = ("6245d6af-66e0-48fd-80b4-4d271796748c", "4605c4cb-2019-492a-ada4-65f20bb7d67f")
OPTIMIZER = ("ae2cd79f-cc22-453f-9b6b-b124e7a5204c", "25740e2e-9cba-401b-9119-4fb42f39f270")
RESULT = uuid.UUID("58346cda-dde7-4497-9461-6f87af5e0659").bytes_le
BLOB = uuid.UUID("8ba5fb08-5195-40e2-ac58-0d989c3a0102").bytes_le
OUTPUTS = {"object": 1, "errors": 2, "pdb": 3, "disassembly": 5}
UTF8 = 65001


class Interface:
    """A COM object. Positions count its own methods, after those of IUnknown and two destructors."""

    def __init__(self) -> None:
        self.pointer = ctypes.c_void_p()
        self.out = ctypes.byref(self.pointer)

    def call(self, position: int, *arguments: object, result: Any = ctypes.c_int) -> Any:
        methods = ctypes.cast(self.pointer, ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p))).contents
        return ctypes.CFUNCTYPE(result)(methods[5 + position])(self.pointer, *arguments)

    def blob_bytes(self) -> bytes:
        if not self.pointer:
            return b""
        return ctypes.string_at(self.call(0, result=ctypes.c_void_p), self.call(1, result=ctypes.c_size_t))

    def output(self, name: str) -> bytes:
        blob = Interface()
        self.call(4, OUTPUTS[name], BLOB, blob.out, None)
        return blob.blob_bytes()


def word_list(words: list[str]) -> tuple[object, int]:
    return (ctypes.c_wchar_p * len(words))(*words), len(words)


def buffer(data: bytes, encoding: int) -> bytes:
    """A DxcBuffer, which points into `data`."""
    return struct.pack("PNI4x", ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value, len(data), encoding)


class Dxc:
    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)

    def create(self, ids: tuple[str, str]) -> Interface:
        made = Interface()
        if self.library.DxcCreateInstance(*(uuid.UUID(text).bytes_le for text in ids), made.out) != 0:
            raise RuntimeError(f"the library has no class {ids[0]}")
        return made

    def compile(self, source: str, flags: list[str]) -> Interface:
        text = Path(source).read_bytes()
        includes, result = Interface(), Interface()
        self.create(UTILITIES).call(6, includes.out)
        self.create(COMPILER).call(
            0, buffer(text, UTF8), *word_list([source, *flags]), includes.pointer, RESULT, result.out
        )
        if not result.output("object"):
            raise RuntimeError(result.output("errors").decode())
        return result

    def number(self, program: bytes) -> bytes:
        """The bitcode of a program, after the pass with which PIX numbers instructions."""
        blob, numbered, log = Interface(), Interface(), Interface()
        self.create(UTILITIES).call(3, program, len(program), 0, blob.out)
        passes = word_list(["-opt-mod-passes", "-dxil-annotate-with-virtual-regs"])
        if self.create(OPTIMIZER).call(2, blob.pointer, *passes, numbered.out, log.out) != 0:
            raise RuntimeError("the instructions cannot be numbered")
        return numbered.blob_bytes()

    def disassemble(self, bitcode: bytes) -> str:
        result = Interface()
        self.create(COMPILER).call(1, buffer(bitcode, 0), RESULT, result.out)
        return result.output("disassembly").decode().rstrip("\0")


def debug_program(container: bytes) -> bytes:
    (count,) = struct.unpack_from("<I", container, 28)
    for start in struct.unpack_from(f"<{count}I", container, 32):
        name, size = struct.unpack_from("<4sI", container, start)
        if name == b"ILDB":
            return container[start + 8 :][:size]
    raise RuntimeError("the shader has no debug information")


def container_around(old_program: bytes, bitcode: bytes) -> bytes:
    program = (
        old_program[:4] + struct.pack("<I8sII", 6 + len(bitcode) // 4, old_program[8:16], 16, len(bitcode)) + bitcode
    )
    return struct.pack("<4s16xHHIII4sI", b"DXBC", 1, 0, 44 + len(program), 1, 36, b"ILDB", len(program)) + program


def frames_by_number(listing: str) -> list[list[Frame]]:
    fields: dict[str, dict[str, str]] = {}
    numbers: dict[str, int] = {}
    for node, body in re.findall(r"^!(\d+) = (.*)", listing, re.MULTILINE):
        fields[node] = {key: value.strip('"!') for key, value in re.findall(r'(\w+): ("[^"]*"|[^,)]*)', body)}
        if pair := re.fullmatch(r"!\{i32 \d+, i32 (\d+)\}", body):
            numbers[node] = int(pair[1])

    answers: dict[int, list[Frame]] = {}
    for line in listing.splitlines():
        attached = dict(re.findall(r", !([\w.-]+) !(\d+)", line.split(" ; ")[0]))
        if "pix-dxil-inst-num" not in attached:
            continue
        frames = answers.setdefault(numbers[attached["pix-dxil-inst-num"]], [])
        next_place = attached.get("dbg")
        while next_place:
            place = fields[next_place]
            scope = function = fields[place["scope"]]
            while "name" not in function:
                function = fields[function["scope"]]
            file = fields[scope["file"]]["filename"]
            frames.append((function["name"], file, int(place["line"]), int(place.get("column", 0))))
            next_place = place.get("inlinedAt")
    return [answers[number] for number in range(len(answers))]


def main(library: str, source: str, stem: str, *flags: str) -> None:
    dxc = Dxc(library)
    result = dxc.compile(source, list(flags))
    shader = result.output("object")
    if "-Qembed_debug" in flags:
        numbered = dxc.number(debug_program(shader))
        rows = ",\n".join(json.dumps(frames) for frames in frames_by_number(dxc.disassemble(numbered)))
        Path(f"{stem}.json").write_text(f"[\n{rows}\n]\n")
        if stem.endswith("pix"):
            shader = container_around(debug_program(shader), numbered)
    elif pdb := result.output("pdb"):
        Path(f"{stem}.pdb").write_bytes(pdb)
    Path(f"{stem}.dxil").write_bytes(shader)


if __name__ == "__main__":
    main(*sys.argv[1:])
    # The library may deadlock while it is unloaded.
    os._exit(0)

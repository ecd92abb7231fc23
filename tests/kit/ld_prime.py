"""ld_prime.py LD64 PLUGIN HABITS ARGUMENTS...: stands in for the linker of Xcode 15 and later.

That linker runs only on a Mac. This is ld64 with probelink's plug-in in the place of libdtrace, and with what is known
to differ. HABITS is a list, with commas, of the ways in which what is not known could turn out:

  jumps-stay     A site that is a jump keeps its branch, which leads to the image's header
  jumps-return   It becomes a return
  jumps-fail     It fails the link
  merges         Identical functions with sites are merged, as by ld64
  dylibs-link    Under -no_dtrace_dof a dylib links, and its sites call the header
  xcode-15       The version is spelled as in Xcode 15

Without a habit for jumps, a jump becomes a no-op, as with ld64.
"""

import hashlib
import os
import re
import struct
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ARM64 = 0x100000C
LC_SEGMENT_64, LC_CODE_SIGNATURE = 0x19, 0x1D


@dataclass
class Site:
    """A branch to a DTrace symbol."""

    address: int
    is_jump: bool


class Image:
    """A 64-bit Mach-O image whose code can be changed."""

    def __init__(self, path: Path) -> None:
        self.data = bytearray(path.read_bytes())
        self.is_arm64 = struct.unpack_from("<4xI", self.data)[0] == ARM64
        text = next(at for at in self.commands(LC_SEGMENT_64) if self.data[at + 8 :].startswith(b"__TEXT\0"))
        self.base: int = struct.unpack_from("<24xQ", self.data, text)[0]

    def commands(self, wanted: int) -> list[int]:
        """The offsets of the load commands of one kind."""
        found, at = [], 32
        for _ in range(struct.unpack_from("<16xI", self.data)[0]):
            kind, size = struct.unpack_from("<II", self.data, at)
            if kind == wanted:
                found.append(at)
            at += size
        return found

    def write(self, site: Site, code: bytes) -> None:
        """Replaces the instruction of a site."""
        start = site.address - self.base
        self.data[start : start + len(code)] = code

    def branch_to_header(self, site: Site) -> None:
        """Gives a site its branch back, as if its symbol were at the header."""
        distance = self.base - site.address
        if self.is_arm64:
            opcode = 0x14000000 if site.is_jump else 0x94000000
            self.write(site, struct.pack("<I", opcode | (distance >> 2) & 0x3FFFFFF))
        else:
            self.write(site, struct.pack("<Bi", 0xE9 if site.is_jump else 0xE8, distance - 5))

    def make_return(self, site: Site) -> None:
        """Puts a return at a site."""
        self.write(site, bytes.fromhex("c0035fd6" if self.is_arm64 else "c390909090"))

    def sign_again(self) -> None:
        """Brings the hashes of the signature up to date."""
        for at in self.commands(LC_CODE_SIGNATURE):
            start = struct.unpack_from("<8xI", self.data, at)[0]
            directory = start + struct.unpack_from(">16xI", self.data, start)[0]
            hashes, limit, shift = struct.unpack_from(">16xI12xI3xB", self.data, directory)
            for number, page in enumerate(range(0, limit, 1 << shift)):
                slot = directory + hashes + 32 * number
                self.data[slot : slot + 32] = hashlib.sha256(self.data[page : min(page + (1 << shift), limit)]).digest()


def output_of(*words: str) -> str:
    """What a tool prints. For bitcode, which has no code to list, that is nothing."""
    return subprocess.run(words, capture_output=True, text=True, check=False).stdout


def sites_of(link_map: str) -> list[Site]:
    """The live sites, by the relocations of the objects that the map names."""
    sites = []
    for number, label in re.findall(r"^\[ *(\d+)\] (.*)$", link_map, re.MULTILINE):
        path = re.sub(r"\([^()]*\)$", "", label)
        if not path.endswith((".o", ".a")) or not Path(path).exists():
            continue
        placed = re.findall(rf"^0x(\w+)\t\w+\t\[ *{number}\] (.*)$", link_map, re.MULTILINE)
        addresses = {name: int(address, 16) for address, name in placed}
        listing = output_of("llvm-objdump-22", "-dr", "--no-show-raw-insn", path)
        symbols = output_of("llvm-nm-22", "--defined-only", path)
        starts = {name: int(start, 16) for start, name in re.findall(r"^(\w+) [tT] (.*)$", symbols, re.MULTILINE)}
        functions = sorted((start, name) for name, start in starts.items() if not name.startswith("ltmp"))
        branches = r"^ *(\w+):\s+(\w+)\s.*\n.*_BRANCH\w*\s+___dtrace_(?:probe|isenabled)"
        for place, mnemonic in re.findall(branches, listing, re.MULTILINE):
            start, name = max(function for function in functions if function[0] <= int(place, 16))
            if name in addresses:
                sites.append(Site(addresses[name] + int(place, 16) - start, mnemonic in ("b", "jmp")))
    return sites


def operand(arguments: list[str], flag: str, default: str) -> str:
    """The operand of the last use of a flag."""
    places = [index for index, word in enumerate(arguments[:-1]) if word == flag]
    return arguments[places[-1] + 1] if places else default


def refuse(output: Path, message: str) -> int:
    """Fails the link."""
    output.unlink()
    print(f"ld: {message}", file=sys.stderr)
    return 1


def link(ld64: str, plugin: str, habits: list[str], arguments: list[str], spare_map: str) -> int:
    """Runs ld64, and changes its image and its map."""
    output, map_path = Path(operand(arguments, "-o", "a.out")), Path(operand(arguments, "-map", spare_map))
    leaves_calls = "-no_dtrace_dof" in arguments
    added = ["-map", str(map_path)] + ([] if "merges" in habits else ["-no_deduplicate"])
    # LD_PRELOAD splits paths at spaces, so the plug-in goes by its name.
    preload = {"LD_PRELOAD": Path(plugin).name, "LD_LIBRARY_PATH": str(Path(plugin).parent)}
    status = subprocess.run([ld64, *arguments, *added], env=os.environ | preload, check=False).returncode
    if status != 0:
        return status
    link_map = map_path.read_text()

    if leaves_calls or any(habit.startswith("jumps-") for habit in habits):
        image, sites = Image(output), sites_of(link_map)
        if leaves_calls and sites and not ("-dylib" in arguments and "dylibs-link" in habits):
            return refuse(output, "B/BL out of range to 0x00000000")
        if "jumps-fail" in habits and any(site.is_jump for site in sites):
            return refuse(output, "a DTrace probe is reached by a jump")
        for site in sites:
            if leaves_calls or site.is_jump and "jumps-stay" in habits:
                image.branch_to_header(site)
            elif site.is_jump and "jumps-return" in habits:
                image.make_return(site)
        image.sign_again()
        output.write_bytes(image.data)

    # A member has its number in the archive, and the DOF belongs to the linker itself.
    link_map = re.sub(r"^(\[ *\d+\] .*\.a)\(", r"\1[2](", link_map, flags=re.MULTILINE)
    map_path.write_text(re.sub(r"\[ *\d+\] (__dtrace_dof_for_provider_)", r"[  0] l\1", link_map))
    return 0


def main(ld64: str, plugin: str, habits: str, *arguments: str) -> int:
    """Gives the exit status."""
    if arguments == ("-v",):
        project = "dyld-1015.7" if "xcode-15" in habits else "ld-1230.1"
        print(f"@(#)PROGRAM:ld PROJECT:{project}", file=sys.stderr)
        return 0
    with tempfile.NamedTemporaryFile() as spare_map:
        return link(ld64, plugin, habits.split(","), list(arguments), spare_map.name)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""Plays the kernel for a Mach-O image that calls no library.

It verifies the signature, reads the DOF sections, and runs `main(1)` twice: with every probe off, and with every probe
on. Each run prints the probes that fire, with their first argument, and then the result.
"""
import hashlib
import struct
import sys

import unicorn
from unicorn import arm64_const, arm_const, x86_const

I386, X86_64, ARM, ARM64 = 0x7, 0x1000007, 0xC, 0x100000C
STACK, STACK_SIZE = 0x6000_0000, 0x40000
EXIT = STACK + STACK_SIZE - 0x100

data = open(sys.argv[1], "rb").read()
cpu_type, command_count = struct.unpack_from("<4xI8xI", data)
wide = cpu_type in (X86_64, ARM64)


def c_string(at):
    return data[at:data.index(b"\0", at)].decode()


def commands(wanted):
    at = 32 if wide else 28
    for _ in range(command_count):
        kind, size = struct.unpack_from("<II", data, at)
        if kind == wanted:
            yield at
        at += size


def segments():
    """Each one's address, size, bytes and section headers."""
    layout, header, stride = ("<24x4Q8xI", 72, 80) if wide else ("<24x4I8xI", 56, 68)
    for at in commands(0x19 if wide else 0x1):
        address, size, offset, length, count = struct.unpack_from(layout, data, at)
        if c_string(at + 8) != "__PAGEZERO" and size:
            yield address, size, data[offset:offset + length], range(at + header, at + header + count * stride, stride)


def main_address():
    table, count, names = struct.unpack_from("<8x3I", data, next(commands(0x2)))
    entry = struct.Struct("<IBxHQ" if wide else "<IBxHI")
    for name, kind, flags, value in entry.iter_unpack(data[table:table + count * entry.size]):
        if kind < 0x20 and c_string(names + name) == "_main":
            return value | (cpu_type == ARM and bool(flags & 0x8))
    sys.exit("no _main")


def verify_signature():
    for at in commands(0x1D):
        start, = struct.unpack_from("<8xI", data, at)
        directory = start + struct.unpack_from(">16xI", data, start)[0]
        hashes, limit, shift = struct.unpack_from(">16xI12xI3xB", data, directory)
        pages = (data[page:min(page + (1 << shift), limit)] for page in range(0, limit, 1 << shift))
        wanted = b"".join(hashlib.sha256(page).digest() for page in pages)
        assert limit == start and data[directory + hashes:].startswith(wanted), "the signature is stale"


def sites():
    """Each site's stored address, with its name or None for an is-enabled site."""
    for header in (header for segment in segments() for header in segment[3]):
        address, start, flags = struct.unpack_from("<32xQ8xI12xI" if wide else "<32xI4xI12xI", data, header)
        if flags != 0xF:
            continue
        count, = struct.unpack_from("<28xI", data, start)
        parts = [struct.unpack_from("<I12xQQ", data, start + 64 + 32 * index) for index in range(count)]
        place = {kind: start + offset for kind, offset, _ in parts}
        provider = c_string(place[8] + struct.unpack_from("<16xI", data, place[15])[0])
        for record in range(place[16], place[16] + next(size for kind, _, size in parts if kind == 16), 48):
            name, first, probes, first_test, tests = struct.unpack_from("<12xI12xI2xHIH", data, record)
            runs = (18, first, probes, f"{provider}:{c_string(place[8] + name)}"), (26, first_test, tests, None)
            for kind, index, length, label in runs:
                for slot in range(index, index + length):
                    yield address + struct.unpack_from("<i", data, place[kind] + 4 * slot)[0], label


def execute(traced):
    architecture, mode, pointer, counter, link, argument, result = {
        I386: (unicorn.UC_ARCH_X86, unicorn.UC_MODE_32, x86_const.UC_X86_REG_ESP, x86_const.UC_X86_REG_EIP, None, None,
               x86_const.UC_X86_REG_EAX),
        X86_64: (unicorn.UC_ARCH_X86, unicorn.UC_MODE_64, x86_const.UC_X86_REG_RSP, x86_const.UC_X86_REG_RIP, None,
                 x86_const.UC_X86_REG_RDI, x86_const.UC_X86_REG_RAX),
        ARM: (unicorn.UC_ARCH_ARM, unicorn.UC_MODE_ARM, arm_const.UC_ARM_REG_SP, arm_const.UC_ARM_REG_PC,
              arm_const.UC_ARM_REG_LR, arm_const.UC_ARM_REG_R0, arm_const.UC_ARM_REG_R0),
        ARM64: (unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM, arm64_const.UC_ARM64_REG_SP, arm64_const.UC_ARM64_REG_PC,
                arm64_const.UC_ARM64_REG_LR, arm64_const.UC_ARM64_REG_X0, arm64_const.UC_ARM64_REG_X0),
    }[cpu_type]
    machine = unicorn.Uc(architecture, mode)
    for address, size, contents, _ in [*segments(), (STACK, STACK_SIZE, b"", None)]:
        machine.mem_map(address, -(-size // 0x1000) * 0x1000)
        machine.mem_write(address, contents)

    def as_int(register):
        raw = machine.reg_read(register).to_bytes(8, "little") if register else machine.mem_read(machine.reg_read(pointer), 4)
        return struct.unpack_from("<i", raw)[0]

    def fire(_machine, _address, _size, label):
        print(label, as_int(argument)) if label else machine.reg_write(result, 1)

    for stored, label in traced:
        # Where the site starts, its two no-ops, and how far in the result has been cleared.
        if link is None:
            start, probe, test, cleared = stored - 1, "900f1f4000", "33c0909090", 2
        elif cpu_type == ARM64:
            start, probe, test, cleared = stored, "1f2003d5", "000080d2", 4
        elif stored & 1:
            start, probe, test, cleared = stored - 1, "c046c046", "4040c046", 2
        else:
            start, probe, test, cleared = stored, "0000a0e1", "000020e0", 4
        assert machine.mem_read(start, len(probe) // 2).hex() == (probe if label else test), f"no site at {start:#x}"
        trap = start if label else start + cleared
        machine.hook_add(unicorn.UC_HOOK_CODE, fire, label, trap, trap)

    top = EXIT - 0x100 - (0 if link else 8 if wide else 4)
    machine.mem_write(top, struct.pack("<II", EXIT, 0 if wide else 1))
    for register, value in (pointer, top), (link, EXIT), (argument, 1):
        if register:
            machine.reg_write(register, value)
    machine.emu_start(main_address(), EXIT, count=5_000_000)
    assert machine.reg_read(counter) == EXIT, "main did not return"
    print(as_int(result))


verify_signature()
execute([])
execute(sites())

"""sample.py PROCESSOR ENTRY [ADDRESS FILE]...

Runs the function at ENTRY with the argument 1, with each FILE in memory at its ADDRESS. It writes all that ran, in both
forms that `probelink profile` reads: `branches` for ranges and branches, and `addresses` for single instructions.
The file `taken` has the source and the target of each branch, in order.
"""

import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import unicorn
from unicorn import arm64_const, x86_const

PAGE = 0x1000
STACK = 0x6000_0000
STACK_SIZE = 0x40000
EXIT = STACK + STACK_SIZE - 0x100
MAX_INSTRUCTIONS = 5_000_000


def new_machine(processor: str) -> unicorn.Uc:
    if processor == "Aarch64":
        machine = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
        registers = {arm64_const.UC_ARM64_REG_SP: EXIT, arm64_const.UC_ARM64_REG_LR: EXIT}
        arguments = [arm64_const.UC_ARM64_REG_X0]
    else:
        machine = unicorn.Uc(unicorn.UC_ARCH_X86, unicorn.UC_MODE_64)
        registers = {x86_const.UC_X86_REG_RSP: EXIT - 8}
        # Windows has its first argument in the second of these.
        arguments = [x86_const.UC_X86_REG_RDI, x86_const.UC_X86_REG_RCX]
    machine.mem_map(STACK, STACK_SIZE)
    machine.mem_write(EXIT - 8, EXIT.to_bytes(8, "little"))
    for register, value in (registers | dict.fromkeys(arguments, 1)).items():
        machine.reg_write(register, value)
    return machine


def load(machine: unicorn.Uc, contents: dict[int, bytes]) -> None:
    pages = {page for at, data in contents.items() for page in range(at // PAGE, (at + len(data)) // PAGE + 1)}
    for page in pages:
        machine.mem_map(page * PAGE, PAGE)
    for at, data in contents.items():
        machine.mem_write(at, data)


def trace(machine: unicorn.Uc, entry: int) -> list[tuple[int, int]]:
    """The address and size of each instruction, in the order in which they ran."""
    steps: list[tuple[int, int]] = []
    machine.hook_add(unicorn.UC_HOOK_CODE, lambda _machine, at, size, _data: steps.append((at, size)))
    machine.emu_start(entry, EXIT, count=MAX_INSTRUCTIONS)
    if len(steps) >= MAX_INSTRUCTIONS:
        sys.exit("the function did not return")
    return steps


def taken_branches(steps: list[tuple[int, int]]) -> list[tuple[int, int]]:
    return [(at, following) for (at, size), (following, _) in pairwise(steps) if following != at + size]


def ranges_and_branches(steps: list[tuple[int, int]]) -> str:
    taken = taken_branches(steps)
    firsts = [steps[0][0], *(target for _, target in taken)]
    lasts = [*(source for source, _ in taken), steps[-1][0]]
    lines = []
    for separator, pairs in ("-", Counter(zip(firsts, lasts, strict=True))), ("->", Counter(taken)):
        lines.append(f"{len(pairs)}\n")
        lines += [f"{start:x}{separator}{end:x}:{count}\n" for (start, end), count in pairs.items()]
    return "".join(lines)


def main(processor: str, entry: str, *places: str) -> None:
    machine = new_machine(processor)
    load(machine, {int(at): Path(name).read_bytes() for at, name in zip(places[::2], places[1::2], strict=True)})
    steps = trace(machine, int(entry))
    Path("branches").write_text(ranges_and_branches(steps))
    Path("taken").write_text("".join(f"{source} {target}\n" for source, target in taken_branches(steps)))
    hits = Counter(at for at, _ in steps)
    Path("addresses").write_text("".join(f"{at:#x} {count}\n" for at, count in hits.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])

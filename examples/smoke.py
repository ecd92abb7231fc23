#!/usr/bin/env python3
"""Takes the probelink on the PATH from a provider file to a probe that fires under this host's tracer.

It needs a C compiler for `probelink cc`, and root for bpftrace or dtrace. Windows has no such probes, so there it ends
with a checked PE, which has pseudo probes if the compiler makes them. On a Mac it goes on to the links that are hard
for the system's linker. Only the programs that it builds are traced.
"""

import os
import platform
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

SHOP = Path(__file__).resolve().parent / "shop"
TRACERS = {
    "Linux": [
        *("bpftrace", "-c", "./shop", "-e"),
        r'usdt:./shop:shop:out__of__stock /pid == cpid/ { printf("no %s\n", str(arg0)); }',
    ],
    "Darwin": [
        *("/usr/sbin/dtrace", "-q", "-c", "./shop", "-n"),
        r'shop$target:::out-of-stock { printf("no %s\n", copyinstr(arg0)); }',
    ],
}

# The compiler may turn a call of this symbol into a jump, which the macros of a header prevent.
JUMP = r"""
void __dtrace_probe$smoke$first$v1$696e74(int);
volatile int damage;
APART void notify(int n) { __dtrace_probe$smoke$first$v1$696e74(n); }
APART void after(int n) { damage = n; }
int main(int n) { notify(n); SMOKE_SECOND(n + 1); return damage; }
"""
# Once their sites are no-ops, a linker may take these two functions for one.
TWINS = r"""
APART __attribute__((weak)) int a(int n) { SMOKE_FIRST(n); return n + 1; }
APART __attribute__((weak)) int b(int n) { SMOKE_SECOND(n); return n + 1; }
__asm__(".weak_def_can_be_hidden _a\n.weak_def_can_be_hidden _b");
int main(int n) { return b(a(n)) - 3; }
"""
CALLEE = "APART int callee(int n) { SMOKE_FIRST(n); return n + 1; }"
CALLER = "int callee(int); int main(int n) { n = callee(n); SMOKE_SECOND(n); return n - 2; }"
FIRED = "first 1 second 2"
PSEUDO_PROBES = "-fpseudo-probe-for-profiling"


@dataclass
class Case:
    """A program for macOS that ends with status 0, and fires as FIRED says."""

    name: str
    source: str
    flags: str = ""
    library: str = ""


MAC_CASES = [
    Case("jump", JUMP),
    Case("merged", TWINS),
    Case("thin-lto", CALLEE + CALLER, "-flto=thin"),
    Case("full-lto", CALLEE + CALLER, "-flto"),
    Case("pseudo", CALLEE + CALLER, PSEUDO_PROBES),
    Case("dylib", CALLER, library=CALLEE),
]


def run(*words: str) -> str:
    """Runs a command that must succeed, and gives its output."""
    print("+", *words, flush=True)
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def as_root() -> list[str]:
    """What must stand before a tracer."""
    return [] if os.geteuid() == 0 else ["sudo"]


def link(name: str, source: str, *flags: str) -> None:
    """Makes an image of one source, and checks it."""
    Path(f"{name}.c").write_text(f'#include "smoke.h"\n#define APART __attribute__((noinline))\n{source}\n')
    run("probelink", "cc", "-O2", "-w", f"{name}.c", *flags, "-o", name)
    run("probelink", "check", name)


def build(case: Case) -> list[str]:
    """Gives the images of a case, with its program last."""
    Path("smoke.d").write_text("provider smoke { probe first(int); probe second(int); };")
    run("probelink", "dtrace", "-h", "-s", "smoke.d")
    libraries = [f"lib{case.name}.dylib"] if case.library else []
    for library in libraries:
        link(library, case.library, "-dynamiclib", "-install_name", f"@executable_path/{library}")
    link(case.name, case.source, *case.flags.split(), *libraries)
    return [*libraries, case.name]


def try_on_mac(case: Case) -> bool:
    """Whether the case passes. A step that fails ends the script."""
    images = build(case)
    if case.flags == PSEUDO_PROBES and "pseudo probes" not in run("probelink", "check", case.name):
        print("not tried: only clang 23 and later write pseudo probes for Mach-O")
    if platform.machine() == "arm64":
        run("codesign", "--verify", "--strict", *images)
    run(f"./{case.name}")
    script = 'smoke$target::: { printf("%s %d ", probename, (int)arg0); }'
    printed = run(*as_root(), "/usr/sbin/dtrace", "-q", "-Z", "-c", f"./{case.name}", "-n", script)
    return report(case.name, printed, FIRED)


def report(name: str, printed: str, wanted: str) -> bool:
    """Prints the verdict on a step, and gives it."""
    print(printed.strip())
    print(f"{name} passed" if wanted in printed else f"{name} FAILED: {wanted!r} is missing")
    return wanted in printed


def observe() -> tuple[str, str]:
    """What the last step has printed, and what that must hold."""
    run("probelink", "dtrace", "-h", "-s", str(SHOP / "shop.d"))
    compile_shop = ["probelink", "cc", "-O2", "-I.", str(SHOP / "shop.c")]
    if platform.system() == "Windows":
        run(*compile_shop, "-g", PSEUDO_PROBES, "-c", "-o", "shop.obj")
        run("probelink", "cc", "shop.obj", "-o", "shop.exe")
        if b".pseudo_probe" in Path("shop.obj").read_bytes():
            return run("probelink", "check", "shop.exe"), " pseudo probes"
        print("not tried: this compiler makes no pseudo probes for a PE")
        return run("probelink", "check", "shop.exe"), "shop.exe: ok"
    run(*compile_shop, "-o", "shop")
    run("probelink", "check", "--require", "shop:out-of-stock", "shop")
    # This probe fires only if the program sees that a tracer listens.
    return run(*as_root(), *TRACERS[platform.system()]), "no tea"


def main() -> int:
    """Works in a temporary directory, and gives the exit status."""
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        try:
            verdicts = [report("shop", *observe())]
            if platform.system() == "Darwin":
                verdicts += [try_on_mac(case) for case in MAC_CASES]
        finally:
            os.chdir(SHOP)
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())

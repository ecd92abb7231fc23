#!/usr/bin/env python3
"""Takes the probelink on the PATH from a provider file to a probe that fires under this host's tracer.

It needs a C compiler for `probelink cc`, and root for bpftrace or dtrace. Windows has no such probes, so there it ends
with a PE whose pseudo probes are checked. Only the program that it builds is traced.
"""

import os
import platform
import subprocess
import sys
import tempfile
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


def run(*words: str) -> str:
    """Runs a command that must succeed, and gives its output."""
    print("+", *words, flush=True)
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def observe() -> tuple[str, str]:
    """What the last step has printed, and what that must hold."""
    run("probelink", "dtrace", "-h", "-s", str(SHOP / "shop.d"))
    compile_shop = ["probelink", "cc", "-O2", "-I.", str(SHOP / "shop.c")]
    if platform.system() == "Windows":
        run(*compile_shop, "-g", "-fpseudo-probe-for-profiling", "-o", "shop.exe")
        return run("probelink", "check", "shop.exe"), " pseudo probes"
    run(*compile_shop, "-o", "shop")
    run("probelink", "check", "--require", "shop:out-of-stock", "shop")
    as_root = [] if os.geteuid() == 0 else ["sudo"]
    # This probe fires only if the program sees that a tracer listens.
    return run(*as_root, *TRACERS[platform.system()]), "no tea"


def main() -> int:
    """Works in a temporary directory, and gives the exit status."""
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        try:
            printed, wanted = observe()
        finally:
            os.chdir(SHOP)
    print(printed.strip())
    print("passed" if wanted in printed else f"FAILED: {wanted!r} is missing")
    return int(wanted not in printed)


if __name__ == "__main__":
    sys.exit(main())

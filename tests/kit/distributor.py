#!/usr/bin/env python3
"""Stands in for a build farm under lld's --thinlto-distributor.

Each job runs in a folder that has only the inputs that lld has declared, and only its declared outputs come back.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def run_remotely(command: list[str], inputs: list[str], outputs: list[str]) -> None:
    """Runs one job. A file with an absolute path is one that the farm shares."""
    with tempfile.TemporaryDirectory() as remote:
        for name in inputs + outputs:
            Path(remote, name).parent.mkdir(parents=True, exist_ok=True)
        for name in inputs:
            if not Path(name).is_absolute():
                shutil.copy(name, Path(remote, name))
        subprocess.run(command, cwd=remote, check=True)
        for name in outputs:
            if not Path(name).is_absolute():
                shutil.copy(Path(remote, name), name)


def main() -> None:
    """The last argument names the description of the jobs."""
    description = json.loads(Path(sys.argv[-1]).read_text(encoding="utf-8"))
    common = description["common"]
    for job in description["jobs"]:
        run_remotely(common["args"] + job["args"], common["inputs"] + job["inputs"], job["outputs"])
    with Path("farm.log").open("a", encoding="utf-8") as log:
        print(len(description["jobs"]), file=log)


if __name__ == "__main__":
    main()

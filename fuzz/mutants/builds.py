"""Builds a mutant as a library of its own, and fuzzes it."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

from sites import Mutant

LIBRARIES = {"rtrs": "librtrs.so.0", "rtrs_rnbd": "librtrs-rnbd.so.0"}


class Unjudged(Exception):
    """A campaign ended with neither a pass nor a finding."""


class Build:
    """One preset's build folder, whose own commands compile and link the mutants."""

    def __init__(self, root: Path, preset: str, runs: int, seed: int) -> None:
        self.preset = preset
        self.runs = runs
        self.seed = seed
        self.folder = root / "build" / preset
        entries = json.loads((self.folder / "compile_commands.json").read_text())
        self.compile_commands: dict[str, list[str]] = {
            str(Path(entry["file"]).relative_to(root)): shlex.split(entry["command"])
            for entry in entries
            if re.search(r" -o rtrs/\S*_objects\.dir/\S+\.cpp\.o ", entry["command"])
        }
        self.link_commands = {target: self.link_command(target) for target in LIBRARIES}

    def link_command(self, target: str) -> list[str]:
        commands = subprocess.check_output(["ninja", "-t", "commands", target], cwd=self.folder, text=True)
        linking = [part for line in commands.splitlines() for part in line.split(" && ") if " -shared " in part]
        return shlex.split(linking[-1])

    def make(self, mutant: Mutant, out: Path) -> bool:
        """False if it does not compile."""
        out.mkdir(parents=True)
        source, compiled = out / "mutant.cpp", out / "mutant.o"
        source.write_text(f'#line 1 "{mutant.file}"\n{mutant.source}')
        compiling = self.compile_commands[mutant.file].copy()
        original = compiling[compiling.index("-o") + 1]
        compiling[compiling.index("-o") + 1] = str(compiled)
        compiling[compiling.index("-c") + 1] = str(source)
        if subprocess.run([*compiling, "-w"], cwd=self.folder, capture_output=True, check=False).returncode != 0:
            return False
        target = "rtrs_rnbd" if mutant.file.startswith("rtrs/rnbd/") else "rtrs"
        linking = [str(compiled) if word == original else word for word in self.link_commands[target]]
        linking[linking.index("-o") + 1] = str(out / LIBRARIES[target])
        subprocess.run(linking, cwd=self.folder, check=True)
        return True

    def fuzz(self, out: Path) -> str | None:
        """What the fuzzer found with the libraries in `out`, and in which run."""
        command = [str(self.folder / "bin/verbstorm"), "fuzz", "--runs", str(self.runs), "--max-failures", "1",
                   "--seed", str(self.seed), "--shrink-runs", "0", "--out", str(out)]
        ended = subprocess.run(command, env={**os.environ, "LD_LIBRARY_PATH": str(out)}, capture_output=True,
                               text=True, check=False)
        for library in out.glob("*.so.0"):
            library.unlink()
        if ended.returncode not in (0, 1):
            raise Unjudged(f"{shlex.join(command)} exited with {ended.returncode}:\n{ended.stdout}{ended.stderr}")
        for finding in json.loads((out / "campaign.json").read_text())["findings"]:
            remark = "" if finding["reproduced"] else ", not repeated"
            return f"{finding['kind']} in run {finding['first_run']} of {self.preset}{remark}"
        return None

"""Fuzzes a sample of the mechanical mutants of rtrs/, and prints how many were caught."""

import argparse
import os
import shutil
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from builds import Build, Unjudged
from sites import Mutant, shuffled

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
OUT = ROOT / "build/mutants"
SHARES = [("release", 1), ("asan", 10), ("tsan", 25)]  # Each preset, and what the runs are divided by there.
UNBUILT = "does not compile"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ci/mutants", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="these mutants, in place of a sample")
    parser.add_argument("--seed", type=int, default=1, help="puts all mutants in an order (default 1)")
    parser.add_argument("--skip", type=int, default=0, help="how many of them come before the sample (default 0)")
    parser.add_argument("--count", type=int, default=150, help="the size of the sample (default 150)")
    parser.add_argument("--runs", type=int, default=20_000,
                        help="for each mutant in the release build (default 20000); asan adds a tenth, and tsan a 25th")
    parser.add_argument("--list", action="store_true", help="only list the sample")
    arguments = parser.parse_args()
    if arguments.count < 1 or arguments.runs < 25 or arguments.skip < 0:
        parser.error("--count must be at least 1, --runs at least 25, and --skip at least 0")
    return arguments


def equivalents() -> set[str]:
    lines = (HERE / "equivalent.txt").read_text().splitlines()
    return {line.split()[0] for line in lines if line and not line.startswith("#")}


def describe(mutant: Mutant) -> str:
    return f"{mutant.name}  {mutant.file}:{mutant.line}"


def attack(mutant: Mutant, builds: list[Build]) -> str | None:
    for build in builds:
        # Without its lock a section may have no scheduling point left, and then only ThreadSanitizer sees the race.
        if build.preset == "tsan" and mutant.kind != "lock":
            continue
        out = OUT / mutant.name / build.preset
        if not build.make(mutant, out):
            return UNBUILT if build is builds[0] else None
        try:
            if found := build.fuzz(out):
                return found
        except Unjudged as error:
            # A mutant that overruns the heap can break the bench too. That is no catch, so the next build tries.
            print(f"ci/mutants: {error}", file=sys.stderr)
    return None


def fuzz_unchanged(build: Build) -> str | None:
    return build.fuzz(OUT / build.preset)


def attack_sample(queue: list[Mutant], count: int, builds: list[Build]) -> dict[Mutant, str | None]:
    """One that does not compile gives its place to the next."""
    results: dict[Mutant, str | None] = {}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for build, found in zip(builds, pool.map(fuzz_unchanged, builds)):
            if found:
                sys.exit(f"ci/mutants: the stack fails with no mutant in it: {found}; see {OUT / build.preset}")
        while queue and len(results) < count:
            batch, queue = queue[:count - len(results)], queue[count - len(results):]
            for mutant, found in zip(batch, pool.map(lambda each: attack(each, builds), batch)):
                print(f"{describe(mutant)}  {found or 'SURVIVED'}", flush=True)
                if found != UNBUILT:
                    results[mutant] = found
    return results


def print_score(results: dict[Mutant, str | None]) -> None:
    known = equivalents()
    survivors = [mutant for mutant, found in results.items() if not found]
    for mutant in survivors:
        print(f"\n{'equivalent' if mutant.name in known else 'missed'}: {describe(mutant)}")
        print(f"  - {mutant.before}\n  + {mutant.after}")
    sampled = Counter(mutant.kind for mutant in results)
    caught = sampled - Counter(mutant.kind for mutant in survivors)
    left_out = Counter(mutant.kind for mutant in survivors if mutant.name in known)
    print("\n| Kind | Sampled | Equivalent | Caught | Share of the rest |\n|---|---|---|---|---|")
    rows = [(kind, sampled[kind], left_out[kind], caught[kind]) for kind in sorted(sampled)]
    for kind, total, same, found in [*rows, ("**All**", sampled.total(), left_out.total(), caught.total())]:
        print(f"| {kind} | {total} | {same} | {found} | {f'{found / (total - same):.0%}' if total > same else ''} |")
    for mutant, finding in results.items():
        if finding and mutant.name in known:
            sys.exit(f"ci/mutants: {mutant.name} is listed as equivalent, and was caught")


def main() -> None:
    arguments = parse_arguments()
    builds = [Build(ROOT, preset, arguments.runs // share, seed) for seed, (preset, share) in enumerate(SHARES, 1)]
    everything = shuffled(ROOT, sorted(builds[0].compile_commands), arguments.seed)
    if unknown := set(arguments.names) - {mutant.name for mutant in everything}:
        sys.exit(f"ci/mutants: there is no mutant {min(unknown)}; --list shows their names")
    queue = [each for each in everything if each.name in arguments.names] or everything[arguments.skip:]
    count = len(arguments.names) or arguments.count
    print(f"rtrs/ has {len(everything)} mutants", flush=True)
    if arguments.list:
        print("\n".join(f"{describe(mutant)}  {mutant.after}" for mutant in queue[:count]))
        return
    shutil.rmtree(OUT, ignore_errors=True)
    results = attack_sample(queue, count, builds)
    print_score(results)
    if results and not arguments.names:
        print(f"\nThe next sample that shares none with this is --skip {everything.index([*results][-1]) + 1}.")


if __name__ == "__main__":
    main()

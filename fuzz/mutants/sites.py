"""Finds the places in rtrs/ where one mechanical change makes a mutant.

The sources are formatted by clang-format, so patterns are enough. A change that does not compile is passed over
by whoever builds it.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Mutant:
    file: str
    line: int
    kind: str
    before: str  # The whole of its line, or lines.
    after: str
    nth: int  # Among the same changes in its file.
    source: str

    @property
    def name(self) -> str:
        """Stays the same while other lines of the file change."""
        digest = hashlib.sha256(f"{self.before}\n{self.after}\n{self.nth}".encode()).hexdigest()
        return f"{self.file.removeprefix('rtrs/').removesuffix('.cpp')}-{self.kind}-{digest[:6]}"


# A start, an end, and what takes the place of the text between them.
Change = tuple[int, int, str]

# A call that is a statement of its own, perhaps under an `if` or a loop.
STATEMENT = r"(?:^ +|(?<=\) ))((?:[\w:()*\[\]]+(?:\.|->))*(?:{})\([^;\n]*\));"
WAKES = r"notify_all|notify_one|wake|wake_|raise|review"
RELEASES = (r"reset|clear|erase|std::erase|std::erase_if|put|fetch_sub|detach|forget\w*|release\w*|destroy\w*|"
            r"give_up_claim|close|stop|request_stop|hang_up|leave|reap|rdma_destroy_qp|rdma_ack_cm_event|"
            r"ibv_ack_cq_events")
WAITS = r"wait_out\w*|join"
BOUNDS = {" < ": " <= ", " <= ": " < ", " > ": " >= ", " >= ": " > ", "std::min(": "std::max(", "std::max(": "std::min("}


def blanked(text: str) -> str:
    """The same length, without comments, strings and directives."""
    noise = r'//[^\n]*|"(?:[^"\\\n]|\\.)*"|^#[^\n]*'
    return re.sub(noise, lambda found: "_" * len(found[0]) if found[0][0] == '"' else " " * len(found[0]), text,
                  flags=re.MULTILINE)


def end_of_brackets(code: str, opening: int) -> int:
    depth = 0
    for at in range(opening, len(code)):
        depth += {"(": 1, ")": -1}.get(code[at], 0)
        if depth == 0:
            return at
    raise ValueError("a bracket is never closed")


def dropped_calls(code: str, names: str) -> Iterator[Change]:
    for found in re.finditer(STATEMENT.format(names), code, re.MULTILINE):
        yield found.start(1), found.end(1), "(void)0"


def locks(code: str) -> Iterator[Change]:
    for found in re.finditer(r"const (rt::Lock|std::lock_guard) \w+\([^;]*\)(?=;)", code):
        yield found.start(), found.end(), "(void)0"
    yield from dropped_calls(code, WAITS)


def checks(code: str, text: str) -> Iterator[Change]:
    """An `if` that does nothing but leave is never taken, or a result is ignored."""
    for found in re.finditer(r"\bif \(", code):
        end = end_of_brackets(code, found.end() - 1)
        if re.match(r"\s*(\{\s*)?(return|continue|break|fail|failed)\b", code[end + 1:]):
            initialiser = re.match(r"const [^;{]*; ", code[found.end():end])
            start = found.end() + (initialiser.end() if initialiser else 0)
            condition = text[start:end]
            yield start, end, f"{condition}; false" if condition.startswith("const ") else f"({condition}) && false"
    for found in re.finditer(r"\bRTRS_TRY(?=\()", code):
        yield found.start(), found.end(), "(void)"


def bounds(code: str) -> Iterator[Change]:
    for found in re.finditer("|".join(map(re.escape, BOUNDS)), code):
        yield found.start(), found.end(), BOUNDS[found[0]]


def mutants_of(root: Path, file: str) -> Iterator[Mutant]:
    text = (root / file).read_text()
    code = blanked(text)
    kinds = {"lock": locks(code), "check": checks(code, text), "release": dropped_calls(code, RELEASES),
             "wake": dropped_calls(code, WAKES), "bound": bounds(code)}
    seen: Counter[tuple[str, str]] = Counter()
    for kind, changes in kinds.items():
        for start, end, replacement in changes:
            head = text[text.rfind("\n", 0, start) + 1:start]
            tail = text[end:text.index("\n", end)]
            before, after = (" ".join((head + middle + tail).split()) for middle in (text[start:end], replacement))
            seen[before, after] += 1
            yield Mutant(file, text.count("\n", 0, start) + 1, kind, before, after, seen[before, after],
                         text[:start] + replacement + text[end:])


def shuffled(root: Path, files: list[str], seed: int) -> list[Mutant]:
    """Every mutant of these files. The seed decides the order, and a new mutant moves no other past another."""
    everything = [mutant for file in files for mutant in mutants_of(root, file)]
    return sorted(everything, key=lambda mutant: hashlib.sha256(f"{seed} {mutant.name}".encode()).digest())

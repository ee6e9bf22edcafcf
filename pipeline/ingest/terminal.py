"""What terminals and remote shells add to a tool's output: prompts, and a tag before each line."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import dropwhile, islice
from typing import Literal, NamedTuple

from pipeline.ingest.asides import PROMPT_CHARS, is_chatter, is_interjection, is_prompt
from pipeline.ingest.json_items import JSON_START

_CLOCK = r"\d\d:\d\d:\d\d"
_ISO = rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}"
_ZONE = r"(?:Z|[+-]\d\d:?\d\d)"
_SYSLOG = rf"(?:[A-Z][a-z]{{2}} )?[A-Z][a-z]{{2}} [ \d]\d {_CLOCK}(?:\.\d+)?(?: \d{{4}})?"


class Tag(NamedTuple):
    pattern: str
    """A group in it names the line's sender."""
    kind: Literal["sure", "host", "cell"]
    """Nothing else looks like it; some formats' keys do; or a table's first cell does."""


_END = "(?: |$)"
_TIME = rf"(?:{_ISO}(?:[.,]\d+)?{_ZONE}?|{_SYSLOG}|{_CLOCK}(?:\.\d+)?|\d{{10}}\.\d+)"
_TAGS = (
    Tag(rf"(\[pod/[^\]\s]+\]){_END}", "sure"),  # kubectl logs --prefix
    Tag(r"(\[[\w.@-]+,\d+\](?:\[[^\]]*\])?<std(?:out|err)>): ?", "sure"),  # mpirun --tag-output
    Tag(rf"{_ISO}\.\d+{_ZONE}(?: std(?:out|err) F)?{_END}", "sure"),  # kubectl logs --timestamps
    Tag(rf"\[{_TIME}\]{_END}", "sure"),
    Tag(rf"(?:{_SYSLOG}|{_ISO}{_ZONE}) ([\w.-]+ [\w./-]+(?:\[\d+\])?):{_END}", "host"),  # syslog
    Tag(rf" *([\w.@-]+):{_END}", "host"),  # pdsh, clush, srun --label
    Tag(rf"(\[[\w.-]+\]){_END}", "host"),  # mpiexec -prepend-rank
    Tag(rf"([\w.-]+) +\|{_END}", "cell"),  # docker compose logs
    Tag(rf"{_TIME}(?: INFO)?{_END}", "cell"),  # ts
)

SAMPLED_LINES = 200
MAX_TAGS = 3
SORTED_BYTES = 64 * 2**20
"""How much at a time is sorted by its senders."""


@dataclass(frozen=True)
class Decoration:
    tags: tuple[Tag, ...] = ()
    """They follow each other."""
    is_noise: Callable[[str], bool] | None = None
    """Which lines to blank."""

    def __bool__(self) -> bool:
        return bool(self.tags or self.is_noise)

    @property
    def could_be_data(self) -> bool:
        """Whether its last tag may belong to the format."""
        return bool(self.tags) and self.tags[-1].kind != "sure"

    def remove(self, lines: Iterable[bytes], numbers: "array[int]") -> Iterator[bytes]:
        """Each sender's lines stand together. `numbers` gains the place that each line had."""
        pattern = "".join(
            f"(?:{tag.pattern}){'?' * bool(at)}" for at, tag in enumerate(self.tags)
        ).replace(_END, r"(?: |(?=\r?$))")
        tag = re.compile(pattern.encode())
        by_sender: dict[object, list[tuple[int, bytes]]] = defaultdict(list)
        untagged: list[tuple[int, bytes]] = []
        size = 0

        def sorted_out() -> Iterator[bytes]:
            for held in (*by_sender.values(), untagged):
                numbers.extend(number for number, _ in held)
                yield b"".join(line for _, line in held)
            by_sender.clear()
            untagged.clear()

        for number, line in enumerate(lines, 1):
            found = tag.match(line)
            line = line[found.end() :] if found else line
            if self.is_noise and self.is_noise(line[:PROMPT_CHARS].decode(errors="replace")):
                line = b"\n"
            untagged.append((number, line))
            if found:  # an untagged line goes with the next, which it may introduce
                by_sender[found.groups()] += untagged
                untagged.clear()
                if not line.endswith(b"\n"):  # the file's last line must stay the last
                    by_sender[found.groups()] = by_sender.pop(found.groups())
            if (size := size + len(line)) > SORTED_BYTES:
                yield from sorted_out()
                size = 0
        yield from sorted_out()

    def without(self, text: str) -> str:
        return b"".join(self.remove(text.encode().splitlines(keepends=True), array("Q"))).decode()


def decorations(head: str, *, headless: bool) -> list[Decoration]:
    """What the text may have, with a tag more each time. The formats say which is right."""
    lines = list(islice(filter(str.strip, head.splitlines()), SAMPLED_LINES))
    last = head.rstrip().rpartition("\n")[2]
    has_prompts = lines and (is_interjection(lines[0]) or (last[0] not in "$%" and is_prompt(last)))
    ends = [*lines, last]
    lines = [line for line in lines if not is_prompt(line)]
    found: list[Decoration] = []
    tags: tuple[Tag, ...] = ()
    while True:
        # No line of JSON looks like chatter, so there all of it can go.
        is_json = re.match(JSON_START, next(dropwhile(is_chatter, lines), ""))
        noise = is_chatter if is_json and any(map(is_chatter, (*ends, *lines))) else None
        found.append(Decoration(tags, noise or (is_interjection if has_prompts else None)))
        usable = (tag for tag in _TAGS if not (headless and tag.kind == "cell"))
        if len(tags) == MAX_TAGS or not (tag := next((t for t in usable if _has(t, lines)), None)):
            return found
        tags += (tag,)
        rests = (line[at.end() :] for line in lines if (at := re.match(tag.pattern, line)))
        lines = list(filter(str.strip, rests))


def _has(tag: Tag, lines: list[str]) -> bool:
    matches = [re.match(tag.pattern, line) for line in lines]
    senders = [match.groups() for match in matches if match]
    if not senders:
        return False
    if tag.kind == "sure":
        return len(senders) >= len(lines) / 2
    if tag.kind == "cell":  # a header's first cell stands only once
        return len(senders) == len(lines) and senders.count(senders[0]) >= min(2, len(lines))
    return len(senders) >= 0.9 * len(lines)

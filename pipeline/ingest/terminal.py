"""What terminals and remote shells add to a tool's output: prompts, and a tag before each line."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

_PLACE = r"[\w.-]+@[\w.-]+"
_FOLDER = r"(?:~|/(?!/))[^\s:|;,\"<>]*"
PROMPT = re.compile(
    rf"(?:\([\w.-]+\) )?(?:(?:\[{_PLACE}[ :][^\]|;,]*\]|{_PLACE}(?::{_FOLDER}| [~/\w.-]+)?) ?[$#%>]"
    rf"|[\w.-]+:{_FOLDER} ?#|-?bash-[\d.]+[$#]|\$)(?:\s|$)"
)

_CLOCK = r"\d\d:\d\d:\d\d"
_ISO = rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}"
_ZONE = r"(?:Z|[+-]\d\d:?\d\d)"
_SYSLOG = rf"(?:[A-Z][a-z]{{2}} )?[A-Z][a-z]{{2}} [ \d]\d {_CLOCK}(?:\.\d+)?(?: \d{{4}})?"
MOST = 0.5
_TAGS = (
    (MOST, r"(\[pod/[^\]\s]+\])(?: |$)"),  # kubectl logs --prefix
    (MOST, r"(\[[\w.@-]+,\d+\](?:\[[^\]]*\])?<std(?:out|err)>): ?"),  # mpirun --tag-output
    (MOST, rf"{_ISO}\.\d+{_ZONE}(?: |$)"),  # kubectl logs --timestamps
    (MOST, rf"\[(?:{_ISO}(?:[.,]\d+)?{_ZONE}?|{_SYSLOG})\](?: |$)"),
    (0.9, rf"(?:{_SYSLOG}|{_ISO}{_ZONE}) ([\w.-]+ [\w./-]+(?:\[\d+\])?):(?: |$)"),  # journalctl
    (0.9, r" *([\w.@-]+):(?: |$)"),  # pdsh, clush, srun --label
    (0.9, r"(\[\d+\])(?: |$)"),  # mpiexec -prepend-rank
    (0.9, r"([\w.-]+[-_]\d+) +\|(?: |$)"),  # docker compose logs
    (1.0, rf"(?:{_ISO}(?:[.,]\d+)?{_ZONE}?|{_SYSLOG})(?: |$)"),  # ts
)
"""Each with the share of lines that must have it. A tag that could be data needs more."""

SAMPLED_LINES = 200
MAX_TAGS = 3
SORTED_BYTES = 64 * 2**20
"""How much at a time is sorted by its senders."""


@dataclass(frozen=True)
class Decoration:
    tags: tuple[str, ...] = ()
    """Patterns that follow each other. A group in one names the line's sender."""
    prompts: bool = False

    def __bool__(self) -> bool:
        return bool(self.tags or self.prompts)

    @property
    def could_be_data(self) -> bool:
        return any(share > MOST and pattern in self.tags for share, pattern in _TAGS)

    def remove(self, lines: Iterable[bytes], numbers: "array[int]") -> Iterator[bytes]:
        """Each sender's lines stand together. `numbers` gains the place that each line had."""
        tag = re.compile("".join(self.tags).replace("|$)", r"|(?=\r?$))").encode())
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
            if self.prompts and PROMPT.match(line[:300].decode(errors="replace")):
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


def decorations(head: str, *, may_start_with_times: bool) -> list[Decoration]:
    """What the text may have, the fullest first. Only a format can say which leaves it readable."""
    lines = list(islice(filter(str.strip, head.splitlines()), SAMPLED_LINES))
    last = head.rstrip().rpartition("\n")[2]
    prompts = bool(lines and (PROMPT.match(lines[0]) or (last[0] != "$" and PROMPT.match(last))))
    lines = [line for line in lines if not PROMPT.match(line)]
    found = [Decoration((), prompts)]
    kinds = _TAGS[:-1] if may_start_with_times else _TAGS
    while lines and len(found) <= MAX_TAGS:
        for share, pattern in kinds:
            rests = [line[tag.end() :] for line in lines if (tag := re.match(pattern, line))]
            if len(rests) >= share * len(lines):
                found.insert(0, Decoration((*found[0].tags, pattern), prompts))
                lines = list(filter(str.strip, rests))
                break
        else:
            break
    return found

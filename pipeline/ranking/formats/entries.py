"""LDIF, read one entry at a time so that a bad line costs only its entry."""

import io
import re
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any

from pipeline.ingest.asides import is_prompt
from pipeline.ingest.uploads import Upload

MAX_ENTRY_CHARS = 3 * 2**20
ENOUGH_TO_COMPARE = 3
CUT_SHORT = "the file ends in the middle of this entry; if it is whole, end its last line"

_CLASS = re.compile(r"(?im)^objectclass:[ \t]*(\w+)")
_ATTRIBUTE = re.compile(r"[A-Za-z][\w;.-]*:", re.ASCII)
_INDENTED_DN = re.compile(r"(?i)([ \t]*)dn:")
_STARTS_A_LINE = re.compile(r"(?i)#|[a-z][\w;.-]*::?(\s|$)|glue\w*:|objectclass:|dn:")
_FOLDED_AT = range(76, 80)
"""The lengths at which ldapsearch folds a line."""
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,17})", re.ASCII)
_REAL = re.compile(r"-?(0|[1-9]\d{0,17})\.\d+", re.ASCII)
_BOOLEANS = {"true": True, "false": False}
_NAMES = ("id", "name", "rule", "key", "queue", "environment")
_LISTS = {
    "gluececapability",
    "glueceaccesscontrolbaserule",
    "gluecesebindgroupseuniqueid",
    "gluechunkkey",
    "glueclusterservice",
    "glueforeignkey",
    "gluehostapplicationsoftwareruntimeenvironment",
    "glue2computingsharetag",
    "glue2entityotherinfo",
}


@dataclass(frozen=True)
class LdifEntry:
    line: int
    kind: str
    """The object class, in lower case, that it was wanted for."""
    dn: str
    texts: dict[str, list[str]]
    """By lower-case name."""
    spellings: dict[str, str]

    def first(self, name: str) -> str | None:
        return next(iter(self.texts.get(name.lower(), ())), None)

    def every(self, *names: str) -> list[str]:
        return [text for name in names for text in self.texts.get(name.lower(), ())]

    def under(self, name: str) -> list[str]:
        """The values that its DN gives this attribute: its own, or an ancestor's."""
        found = re.findall(rf"(?i)(?:^|(?<!\\),) *{name} *= *((?:\\.|[^,\\])*)", self.dn)
        return [re.sub(r"\\(.)", r"\1", text).strip() for text in found]

    def id(self, name: str) -> str:
        """The attribute that names it, which only its DN may give."""
        return self.first(name) or next(iter(self.under(name)), "")

    def attributes(self) -> dict[str, Any]:
        """As in gLite, what looks like a number is one, and GLUE says which are lists."""
        typed = {}
        for name, texts in self.texts.items():
            values = texts if name.endswith(_NAMES) else list(map(_typed, texts))
            typed[self.spellings[name]] = values if name in _LISTS or len(values) > 1 else values[0]
        return typed


def link(id_: str) -> str:
    """An id as others point at it. LDAP ignores case, and a folded line may have gained spaces."""
    return id_.lower().replace(" ", "")


def _typed(text: str) -> Any:
    if _WHOLE.fullmatch(text):
        return int(text)
    return float(text) if _REAL.fullmatch(text) else _BOOLEANS.get(text.lower(), text)


def entries(upload: Upload, kinds: Container[str]) -> Iterator[LdifEntry]:
    """Those of the wanted object classes. The others are counted as passed over."""
    usual: dict[str, set[str]] = {}
    seen: Counter[str] = Counter()
    for line, lines in _blocks(upload):
        text = "".join(lines)
        if not _is_dn(lines[0]):
            _check_preamble(upload, line, text)
            continue
        classes = [name.lower() for name in _CLASS.findall(text)]
        if not (kind := next((name for name in classes if name in kinds), None)):
            if classes or text.endswith("\n"):
                upload.passed_over["entries that do not describe a CE"] += 1
            else:
                upload.reject(line, CUT_SHORT, text)
        elif entry := _parsed(upload, line, kind, lines):
            # An unended last entry shows that it is cut only by lacking what all of its class have.
            needed = usual[kind] if seen[kind] >= ENOUGH_TO_COMPARE else _essential(kind)
            if text.endswith("\n") or needed <= entry.texts.keys():
                seen[kind] += 1
                usual[kind] = usual.get(kind, set(entry.texts)) & entry.texts.keys()
                yield entry
            else:
                upload.reject(line, CUT_SHORT, text)


def _essential(kind: str) -> set[str]:
    names = ("StateStatus", "StateEstimatedResponseTime", "AccessControlBaseRule")
    return {f"gluece{name.lower()}" for name in names} if kind == "gluece" else set()


def _is_dn(line: str) -> bool:
    return line[:3].lower() == "dn:"


def _as_printed(upload: Upload) -> Iterator[tuple[int, str]]:
    """Undo what pasting does: prompts, an indent on every line, and changed or lost spaces."""
    indent, last = "", ""
    for number, line in upload.lines():
        if (not last or last.isspace() or last[0] == "#") and (dn := _INDENTED_DN.match(line)):
            indent = dn[1]
        line = line.removeprefix(indent)
        if not line.startswith(("Glue", "GLUE", "objectClass")):
            if is_prompt(line):
                line = "\n"
            elif line.startswith("\t"):
                line = f" {line[1:]}"
            elif (
                len(last) - 1 in _FOLDED_AT and line[:1].strip() and not _STARTS_A_LINE.match(line)
            ):
                line = f" {line}"
        last = line
        yield number, line.replace(":\t", ": ", 1)


def _blocks(upload: Upload) -> Iterator[tuple[int, list[str]]]:
    lines: list[str] = []
    start = size = 0
    for number, line in _as_printed(upload):
        if (blank := line.isspace()) or _is_dn(line):
            if lines:
                yield start, lines
            lines, size = [], 0
        if not blank and size <= MAX_ENTRY_CHARS:
            start, size = start if lines else number, size + len(line)
            lines.append(line)
    if lines:
        yield start, lines


def _check_preamble(upload: Upload, line: int, text: str) -> None:
    """Between entries stand titles, comments, and ldapsearch's word on how the search ended."""
    if failed := re.search(r"(?m)^result: ([1-9].*)", text):
        upload.reject(line, f"the search did not finish: {failed[1].strip()}", text)
    elif re.search(r"(?im)^(glue\w+|objectclass):", text):
        upload.reject(line, "these attributes follow no dn: line", text)


def _parsed(upload: Upload, line: int, kind: str, lines: list[str]) -> LdifEntry | None:
    from ldif import LDIFParser

    text = "".join(lines)
    if len(text) > MAX_ENTRY_CHARS:
        upload.reject(line, f"the entry is longer than {MAX_ENTRY_CHARS:,} characters")
        return None
    for number, one in enumerate(lines, line):
        if one[0] not in " #" and not _ATTRIBUTE.match(one):
            reason = f"expected Name: value, not {one.strip()[:60]!r}; the entry is left out"
            upload.reject(number, reason if one.endswith("\n") else CUT_SHORT, text)
            return None
    try:
        # Real DNs break the parser's rules, so it is given the DN as one more attribute.
        source = io.BytesIO(f"dn: o=any\nowndn{text[2:]}".encode())
        [(_, found)] = LDIFParser(source, ["objectClass"], encoding=None).parse()
    except ValueError as error:
        upload.reject(line, f"the entry is not LDIF: {error}", text)
        return None
    texts: dict[str, list[str]] = {}
    for name, values in found.items():
        decoded = (value.decode(errors="backslashreplace") for value in values if value)
        if merged := list(dict.fromkeys([*texts.get(name.lower(), ()), *decoded])):
            texts[name.lower()] = merged
    dn = texts.pop("owndn", [""])[0]
    return LdifEntry(line, kind, dn, texts, {name.lower(): name for name in found})

"""Read what iblinkinfo prints: the default form, and `--line`.

Both have a row for each port, and give ports' GUIDs. The default form names the far end of a cable
only by LID, port and description, and `--line` does not say which nodes are switches.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pipeline.fabric.compare import Observation
from pipeline.fabric.dumps import Dump, Reject, check_size, plain, valid_lid
from pipeline.fabric.parts import Node, NodeKind, Port
from pipeline.fabric.port_guids import node_guids
from pipeline.fabric.topology import Topology
from streams.errors import BadInput

MAX_ADAPTER_PORTS = 2

_KINDS: dict[str, NodeKind] = {"Switch": "switch", "CA": "adapter", "Router": "router"}
_SPEEDS = {2: "SDR", 5: "DDR", 10: "QDR", 14: "FDR", 25: "EDR", 53: "HDR", 106: "NDR", 212: "XDR"}
"""By the whole Gb/s at which a lane signals."""

_GUID = r"0x([0-9a-fA-F]{16})"
_TEXT = r"([^\0]{0,255})"
_PORT = r"(\d{1,5})\s+(\d{1,3})\[[ \d]*\]\s*"
_HEADING = re.compile(rf"(Switch):?\s*{_GUID}\s*{_TEXT}:$|(CA|Router):\s*{_TEXT}:$", re.A)
_ROW = re.compile(
    rf'(?:{_GUID}\s*(?:"{_TEXT}"\s*)?)?{_PORT}==\(([^=]{{0,99}})==>\s*'
    rf'(?:(?:{_GUID}\s+)?{_PORT}"{_TEXT}"\s*\([^"]*\)'
    r'|\[\s*\]\s*""\s*\(\s*\)|"Port not available")$',
    re.A,
)
_RATE = re.compile(r"\s*(\d{1,2})X\s+(\d{1,3})[.\d]* Gbps( \(FDR10\))?", re.A)
_DOWN = re.compile(r"\s*Down/(?!\s*Link(?:Up|Error))")
_LABEL = re.compile(r"\s[^\s\"]{0,64}[^\s\d\"]\d{1,3}\[ *\]")
_SIGN = re.compile(r"\[[ \d]*\] *==\([^=\n]{0,99}\)==>")


def is_link_list(head: str) -> bool:
    return bool(_SIGN.search(plain(head)))


class PortName(NamedTuple):
    """What a row says of either end, besides its GUID."""

    lid: int
    number: int
    description: str


class PortRow(NamedTuple):
    line: int
    guid: str
    kind: NodeKind | None
    near: PortName
    far_guid: str | None
    far: PortName | None
    rate: str | None
    down: bool

    def ends(self) -> Iterator[tuple[str, PortName]]:
        """Those whose GUID it gives."""
        yield self.guid, self.near
        if self.far_guid and self.far:
            yield self.far_guid, self.far


@dataclass
class LinkList(Dump):
    """Options and grep leave rows out, so only a row that says so takes a link down."""

    as_rows: bool = True
    rows: dict[Port, PortRow] = field(default_factory=dict)
    down: set[Port] = field(default_factory=set)
    silent: set[Port] = field(default_factory=set)
    unmatched: int = 0

    def note(self) -> str | None:
        if self.silent:
            return "iblinkinfo got no answer, so what lies there is unknown"
        if self.unmatched:
            return "some cables' far ends have no row that identifies them, and were left out"
        return None

    def observation(self, at_ms: int) -> Observation:
        return replace(super().observation(at_ms), whole=(), down=self.down, silent=self.silent)

    def connect(self, known: Topology, reject: Reject) -> "LinkList":
        """Turn the rows into nodes and links."""
        kinds = self._kinds(known)
        rows = self._by_node(kinds, known)
        mirrors = defaultdict(list)
        for row in rows:
            mirrors[row.far, row.near].append(row)
            node = Node(row.guid, kinds[row.guid], row.near.description, lid=row.near.lid or None)
            self.nodes.setdefault(row.guid, node)
        for row in rows:
            port = Port(row.guid, row.near.number)
            if row.down or not row.far:
                (self.down if row.down else self.silent).add(port)
            elif guid := row.far_guid or _far_guid(row, mirrors[row.near, row.far], known):
                peer = kinds.get(guid) or known.nodes[guid].kind, row.far.description
                try:
                    self.join(port, Port(guid, row.far.number), peer, row.rate)
                except ValueError as error:
                    self.damaged = True
                    reject(row.line, str(error), "")
            else:
                self.unmatched += 1
        return self

    def _by_node(self, kinds: dict[str, NodeKind], known: Topology) -> list[PortRow]:
        """The rows, with nodes' GUIDs for ports' where they show. Those are added to `kinds`."""
        ends = [end for row in self.rows.values() for end in row.ends()]
        nodes = {guid: Node(guid, kinds[guid], name.description) for guid, name in ends}
        owners = node_guids({Port(guid, name.number) for guid, name in ends}, nodes, known.nodes)
        kinds |= {owner: kinds[guid] for guid, owner in owners.items()}
        return [
            row._replace(
                guid=owners.get(row.guid, row.guid),
                far_guid=owners.get(row.far_guid or "", row.far_guid),
            )
            for row in self.rows.values()
        ]

    def _kinds(self, known: Topology) -> dict[str, NodeKind]:
        """Only a switch has several ports under one GUID."""
        numbers = defaultdict(set)
        for row in self.rows.values():
            for guid, name in row.ends():
                numbers[guid].add(name.number)
        kinds: dict[str, NodeKind] = {
            guid: "switch" if len(its) > 1 or max(its) > MAX_ADAPTER_PORTS else "adapter"
            for guid, its in numbers.items()
        }
        kinds |= {guid: known.nodes[guid].kind for guid in kinds.keys() & known.nodes.keys()}
        return kinds | {row.guid: row.kind for row in self.rows.values() if row.kind}


def _far_guid(row: PortRow, mirrors: list[PortRow], known: Topology) -> str | None:
    """That of the one row which leads back here, else of the node known there, if it fits."""
    if len(mirrors) == 1:
        return mirrors[0].guid
    if mirrors or not row.far or not (link := known.link_at(Port(row.guid, row.near.number))):
        return None
    guid, number = link.far(row.guid)
    return guid if (number, known.nodes[guid].description) == row.far[1:] else None


def read_link_lists(
    lines: Iterable[tuple[int, str]], reject: Reject, known: Topology
) -> Iterator[LinkList]:
    """A port that comes again starts another list. Text that is no row is passed over."""
    listed = LinkList()
    above: Node | None = None
    guids: set[str] = set()
    for number, raw in lines:
        line = plain(raw).strip()
        try:
            if match := _ROW.match(line):
                row = _row(match, above, number)
                above = above and above._replace(lid=row.near.lid)
                if (port := Port(row.guid, row.near.number)) in listed.rows:
                    yield listed.connect(known, reject)
                    listed, guids = LinkList(line=number), set()
                listed.rows[port] = row
                guids.add(row.guid)
            elif heading := _HEADING.match(line):
                switch, guid, name, other, other_name = heading.groups()
                description = (name or other_name or "").strip()
                above = Node((guid or "").lower(), _KINDS[switch or other], description)
            elif line.startswith("#"):
                continue
            elif not raw.endswith("\n"):
                listed.unfinished = "==" in line or line.startswith(("0x", "CA: ", "Switch: "))
            elif _SIGN.search(line) and _LABEL.search(line):
                reason = "it has ports' labels and not their numbers; load ibdiagnet2.ibnetdiscover"
                raise BadInput(reason, number)
            elif "==(" in line or ")==>" in line:
                raise ValueError("this is not a port as iblinkinfo prints it")
        except ValueError as error:
            listed.damaged = True
            reject(number, str(error), line)
        check_size(len(guids), len(listed.rows) // 2, number)
    yield listed.connect(known, reject)


def _row(match: re.Match[str], above: Node | None, line: int) -> PortRow:
    guid, name, lid, number, state, far_guid, far_lid, far_number, far_name = match.groups()
    if max(int(number), int(far_number or 0)) > 255:
        raise ValueError("a port's number is over 255")
    lid, kind = valid_lid(lid) or 0, None
    if name is None:
        # A switch's rows have no GUID, and all have its LID.
        if (
            not above
            or bool(guid) == bool(above.guid)
            or (not guid and above.lid not in (None, lid))
        ):
            raise ValueError("this port has no node above it")
        guid, name, kind = guid or above.guid, above.description, above.kind
    far = PortName(int(far_lid), int(far_number), far_name.strip()) if far_lid else None
    near = PortName(lid, int(number), name.strip())
    far_guid, down = far_guid and far_guid.lower(), bool(_DOWN.match(state))
    return PortRow(line, guid.lower(), kind, near, far_guid, far, _rate(state), down)


def _rate(state: str) -> str | None:
    if not (match := _RATE.match(state)):
        return None
    speed = "FDR10" if match[3] else _SPEEDS.get(int(match[2]))
    return speed and f"{match[1]}x{speed}"

"""Read what ibnetdiscover prints: the standard form, the grouped one (`-g`) and `-p`.

ibdiagnet writes the standard form too, with a label after each port's number.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from pipeline.fabric.compare import Observation
from pipeline.fabric.parts import LANE_GBPS, Ends, Link, Node, NodeKind, Port, link
from pipeline.fabric.port_guids import node_guids
from streams.errors import BadInput

MAX_NODES = 200_000
MAX_LINKS = 1_000_000

_KINDS: dict[str, NodeKind] = {"S": "switch", "H": "adapter", "C": "adapter", "R": "router"}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_GUID = r"([0-9a-f]{16})"
_TEXT = r"([^\0]{0,255})"
_PORT = r"\[(\d{1,3})\](?:\[ext \d+\])?\s*(?:\([^()]{0,64}\)\s*){0,2}"
_HALF = rf"(SW|CA|RT)\s+(\d{{1,5}})\s+(\d{{1,3}})\s+0x{_GUID}\s+"
_FLAGS = re.ASCII | re.IGNORECASE

_HEADER = re.compile(r"#\s*Topology file: generated on\s*(.*)", _FLAGS)
_ORIGIN = re.compile(rf"#\s*Initiated from node (?:0x)?{_GUID}", _FLAGS)
_CREATED = re.compile(r"#\s*File created at\s*:\s*(\S+ \S+) \S+ ([+-]\d{4})$", _FLAGS)
_MAKER = re.compile(r"(vendid)=0x([0-9a-f]{1,6})\b|(devid)=0x([0-9a-f]{1,4})\b", _FLAGS)
_NODE = re.compile(
    rf'(Switch|Ca|Rt)\s*(\d{{1,3}})\s*"[SHR]-{_GUID}"'
    rf'(?:\s*#\s*"{_TEXT}"(?:[^"]*? lid (\d{{1,5}}) )?[^"]*)?$',
    _FLAGS,
)
_CABLE = re.compile(
    rf'{_PORT}"([SHR])-{_GUID}"{_PORT}'
    rf'(?:#\s*(?:lid (\d{{1,5}}) lmc \d+ )?"{_TEXT}"(?: lid \d+)?\s*([^"\s]*)[^"]*)?$',
    _FLAGS,
)
_ROW = re.compile(
    rf"{_HALF}([^'-]{{0,99}})(?:-\s+{_HALF}\(\s*'{_TEXT}'\s+-\s+'{_TEXT}'\s*\)|'{_TEXT}')$", _FLAGS
)
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_SHELL_JOB = r"[+-]?\s+(?:\d+$|Done|Exit|Running|Stopped|Terminated)"
_RECORD = re.compile(rf'\[\d+\](?!{_SHELL_JOB})|(?:Switch|Ca|Rt|SW)(?:\s+\d+\s|\d+\s*")', _FLAGS)
_TIME_OUT = re.compile(r"\(DR path slid \d+; dlid \d+; 0((?:,\d{1,3}){0,64})[ )]", _FLAGS)
_RATES = {f"{w}x{speed}".lower(): f"{w}x{speed}" for w in (1, 2, 4, 8, 12) for speed in LANE_GBPS}
_SIGN = re.compile(
    r'^[ \t]*(?:# Topology file: generated|(?:Switch|Ca|Rt)[ \t]*\d+[ \t]*"[SHR]-[0-9a-f]{16}"'
    r"|(?:SW|CA|RT)[ \t]+\d+[ \t]+\d+[ \t]+0x[0-9a-f]{16}\s|DR path slid \d+; dlid \d+; 0 -> new )",
    _FLAGS | re.MULTILINE,
)

Reject = Callable[[int, str, str], None]


def plain(text: str) -> str:
    """Without what a terminal or a web page adds to text that is copied from it."""
    return (_COLOUR.sub("", text) if "\x1b" in text else text).replace("\xa0", " ")


def is_dump(head: str) -> bool:
    return bool(_SIGN.search(plain(head)))


@dataclass
class Dump:
    line: int = 1
    written: datetime | None = None
    """The header's time. Only ibdiagnet's has a zone."""
    origin: str | None = None
    nodes: dict[str, Node] = field(default_factory=dict)
    """Those with lines of their own."""
    peers: dict[str, Node] = field(default_factory=dict)
    """Those named at the far end of a cable."""
    links: dict[Ends, Link] = field(default_factory=dict)
    listed: dict[Port, Port] = field(default_factory=dict)
    """Where each port's own line says that it leads."""
    last: str | None = None
    as_rows: bool = False
    time_outs: list[list[int]] = field(default_factory=list)
    """The routes on which ibnetdiscover got no answer, if its complaints are in the file."""
    damaged: bool = False
    unfinished: bool = False
    """The text ends inside a record."""

    def lacks(self) -> str | None:
        """What shows that the dump is cut short. Every cable is listed from both of its ends."""
        if self.unfinished:
            return "it ends inside a record"
        if self.as_rows:
            return None  # rows stand alone, and people filter them
        if missing := self.peers.keys() - self.nodes.keys():
            first = self.peers[min(missing)].name
            return f"{len(missing):,} of its nodes have no record, such as {first}"
        # An adapter whose own cable is out sees only itself.
        alone = self.origin in self.nodes and self.nodes[self.origin].kind != "switch"
        if self.last in self.one_sided() or not (self.links or alone):
            return "its last node lacks its ports"
        return None

    def note(self) -> str | None:
        """What a user should know of a dump that is not cut short."""
        if self.time_outs:
            return "ibnetdiscover got no answer, so what lies there is unknown"
        if self.as_rows and self.one_sided():
            return "some nodes lack rows, so their other ports are left as they were"
        if self.one_sided() and not self.damaged:
            return "a cable that only one of its ends lists is taken to be up"
        return None

    def one_sided(self) -> set[str]:
        """The nodes that do not list a cable which another lists to them."""
        return {far.guid for far in self.listed.values() if far not in self.listed}

    def identify(self, known: Mapping[str, Node]) -> None:
        """Rows give the GUIDs of adapters' ports. Put their nodes' in place, where they show."""
        ports = {*self.listed, *self.listed.values()} if self.as_rows else ()
        owners = node_guids(ports, self.peers | self.nodes, known)

        def owned(port: Port) -> Port:
            return Port(owners.get(port.guid, port.guid), port.number)

        if not owners:
            return
        for nodes in (self.nodes, self.peers):
            for guid in sorted(owners.keys() & nodes.keys()):
                nodes.setdefault(owners[guid], nodes.pop(guid)._replace(guid=owners[guid]))
        self.listed = {owned(near): owned(far) for near, far in self.listed.items()}
        cables = (link(owned(old.a), owned(old.b), old.rate) for old in self.links.values())
        self.links = {cable.ends: cable for cable in cables}
        self.last = owners.get(self.last or "", self.last)

    def observation(self, at_ms: int) -> Observation:
        silent = [self._end_of(route) for route in self.time_outs]
        doubtful = self.damaged or None in silent or bool(self.lacks())
        whole = set() if doubtful else set(self.nodes)
        if self.as_rows and (unsure := self.one_sided()):
            whole -= {self.last, *unsure}
        return Observation(
            at_ms,
            nodes=list((self.peers | self.nodes).values()),
            links=list(self.links.values()),
            whole=whole,
            silent={port for port in silent if port and port not in self.listed},
            cut_short=doubtful,
        )

    def _end_of(self, route: list[int]) -> Port | None:
        """The last port of a route that the dump can follow."""
        guid, port = self.origin, None
        for number in route if guid else ():
            if guid is None:
                break
            port = Port(guid, number)
            guid = self.listed[port].guid if port in self.listed else None
        return port

    def join(
        self, near: Port, far: Port, peer: tuple[NodeKind, str | None], rate: str | None
    ) -> None:
        if near.number > 255 or far.number > 255:
            raise ValueError("a port's number is over 255")
        if self.listed.get(near, far) != far or self.listed.get(far, near) != near:
            raise ValueError("another line cables one of these ports differently")
        self.listed[near] = far
        if far.guid not in self.peers:
            self.peers[far.guid] = Node(far.guid, peer[0], (peer[1] or "").strip())
        if far not in self.listed:
            cable = link(near, far, _RATES.get(rate.lower()) if rate else None)
            self.links[cable[:2]] = cable


def read_dumps(lines: Iterable[tuple[int, str]], reject: Reject) -> Iterator[Dump]:
    """The dumps in a file; each header starts another. Text that is no record is passed over."""
    dump = Dump()
    maker: dict[str, int] = {}
    for number, raw in lines:
        line = plain(raw).strip()
        try:
            if not line:
                continue
            if line[0] == "[" and (cable := _CABLE.match(line)):
                _take_cable(dump, cable, ended=raw.endswith("\n"))
            elif line[0] == "#":
                if header := _HEADER.match(line) or _CREATED.match(line):
                    if dump.nodes:
                        yield dump
                        dump = Dump()
                    if not (dump.written and dump.written.tzinfo):
                        dump.line, dump.written = number, _written("".join(header.groups()), number)
                elif origin := _ORIGIN.match(line):
                    dump.origin = origin[1].lower()
            elif made := _MAKER.match(line):
                maker[(made[1] or made[3]).lower()] = int(made[2] or made[4], 16)
                dump.unfinished = True
            elif node := _NODE.match(line):
                _take_node(dump, node, maker, ended=raw.endswith("\n"))
                maker = {}
            elif row := _ROW.match(line):
                _take_row(dump, row)
            elif time_out := _TIME_OUT.search(line):
                dump.time_outs.append([int(hop) for hop in time_out[1].split(",")[1:]])
            elif not raw.endswith("\n"):
                dump.unfinished |= bool(_RECORD.match(line)) or line[:2] in ("SW", "CA", "RT")
            elif _RECORD.match(line):
                dump.last = dump.last if line[0] == "[" else None
                raise ValueError("this is not a node or a port as ibnetdiscover prints them")
        except ValueError as error:
            dump.damaged = True
            reject(number, str(error), line)
        check_size(len(dump.nodes), len(dump.links), number)
    yield dump


def check_size(nodes: int, links: int, line: int) -> None:
    if nodes > MAX_NODES or links > MAX_LINKS:
        raise BadInput(f"it has more than {MAX_NODES:,} nodes or {MAX_LINKS:,} links", line)


def _written(text: str, line: int) -> datetime:
    try:
        if ctime := re.fullmatch(r"\w+ +(\w+) +(\d\d?) +(\d\d?):(\d\d):(\d\d) +(\d{4})", text):
            month = _MONTHS.index(ctime[1].lower()) + 1
            day, hour, minute, second, year = map(int, ctime.groups()[1:])
            text = f"{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}"
        if 1971 <= (written := datetime.fromisoformat(text)).year < 2199:
            return written
    except ValueError:
        pass
    raise BadInput(f"{text[:80]!r} is not a time like 'Tue Feb 23 14:02:06 2021'", line)


def valid_lid(text: str | None) -> int | None:
    return int(text) if text and 0 < int(text) < 2**16 else None


def _take_node(dump: Dump, match: re.Match[str], maker: dict[str, int], *, ended: bool) -> None:
    kind, ports, guid, description, lid = match.groups()
    dump.unfinished = not ended
    if ended:
        dump.last = guid = guid.lower()
        dump.nodes[guid] = Node(
            guid,
            _KINDS[kind[0].upper()],
            (description or "").strip(),
            min(int(ports), 255),
            valid_lid(lid),
            maker.get("vendid"),
            maker.get("devid"),
        )


def _take_cable(dump: Dump, match: re.Match[str], *, ended: bool) -> None:
    port, kind, guid, far_port, lid, description, rate = match.groups()
    if dump.last is None:
        raise ValueError("this port has no node above it")
    far = Port(guid.lower(), int(far_port))
    if not ended and far not in dump.listed:
        dump.unfinished = True
        return
    dump.join(Port(dump.last, int(port)), far, (_KINDS[kind.upper()], description), rate)
    if lid and not (node := dump.nodes[dump.last]).lid:
        dump.nodes[dump.last] = node._replace(lid=valid_lid(lid))


def _take_row(dump: Dump, match: re.Match[str]) -> None:
    kind, lid, port, guid, rate, far_kind, _, far_port, far_guid, name, far_name, alone = (
        match.groups()
    )
    dump.as_rows = True
    dump.last = guid = guid.lower()
    if guid not in dump.nodes or not dump.nodes[guid].lid or (port == "1" and valid_lid(lid)):
        description = (name or alone or "").strip()
        dump.nodes[guid] = Node(guid, _KINDS[kind[0].upper()], description, lid=valid_lid(lid))
    if far_guid:
        far = Port(far_guid.lower(), int(far_port))
        peer = _KINDS[far_kind[0].upper()], far_name
        dump.join(Port(guid, int(port)), far, peer, "".join(rate.split()))

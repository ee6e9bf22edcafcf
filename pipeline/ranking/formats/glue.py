"""CEs from LDIF, in GLUE 1.3 or GLUE 2, as a BDII serves it."""

import re
from collections import defaultdict
from collections.abc import Iterator

from pipeline.ingest.uploads import Upload
from pipeline.ranking.events import CeState
from pipeline.ranking.formats import glue1, glue2
from pipeline.ranking.formats.entries import LdifEntry, entries
from pipeline.ranking.formats.reports import rejecting
from streams.errors import BadInput
from streams.log.protocols import too_large
from streams.topic import MAX_EVENT_BYTES


def recognise(head: str) -> bool:
    dn = re.search(r"(?im)^[ \t]*dn(::[ \t]*\S|:[ \t]*[\w.-]+ *=)", head)
    return bool(dn and re.search(r"(?im)^[ \t]*(objectclass|glue\w+):", head[dn.end() :]))


def reports(upload: Upload) -> Iterator[CeState]:
    found: defaultdict[str, list[LdifEntry]] = defaultdict(list)
    for entry in entries(upload, {kind.lower() for kind in (*glue1.CLASSES, *glue2.CLASSES)}):
        found[entry.kind].append(entry)
    if not (found["gluece"] or found["glue2computingshare"]):
        if upload.rejected:
            return
        upload.passed_over.clear()
        raise BadInput("it describes no CE: no entry is a GlueCE or a GLUE2ComputingShare")
    if orphans := glue1.orphans(found):
        upload.passed_over["VO views of a CE that is not there"] += orphans
    states = {}
    for entry, fields in (*glue1.ces(found), *glue2.ces(found)):
        with rejecting(upload, entry.line, entry.dn):
            if not fields["ce"]:
                raise ValueError("the CE has no id")
            # What it does not publish, it does not have: not even a status.
            state = CeState(**fields, cluster=upload.cluster, status=None)
            if (size := len(state.model_dump_json().encode())) > MAX_EVENT_BYTES - 1024:
                raise ValueError(too_large(size))
            if state.ce in states:
                upload.passed_over["earlier entries of a CE that is given again"] += 1
            states[state.ce] = state
    yield from states.values()

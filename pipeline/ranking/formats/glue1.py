"""GLUE 1.3: join each CE with its sub-clusters, VO views and close storage."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from pipeline.ranking.formats.entries import LdifEntry, link

CLASSES = ("GlueCE", "GlueCluster", "GlueSubCluster", "GlueVOView", "GlueCESEBind")

_CE, _CLUSTER = "GlueCEUniqueID", "GlueClusterUniqueID"


def _named(entry: LdifEntry, attribute: str) -> list[str]:
    """The entries that it points at."""
    pairs = (key.partition("=") for key in entry.every("GlueForeignKey", "GlueChunkKey"))
    keys = [value for name, _, value in pairs if name.strip().lower() == attribute.lower()]
    return [link(key) for key in keys or entry.under(attribute)]


def _by_parent(children: list[LdifEntry], parent: str, own: str) -> dict[str, list[dict[str, Any]]]:
    """Of two entries with one id, the later counts."""
    found: defaultdict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for entry in children:
        attributes = {k: v for k, v in entry.attributes().items() if not _is_bookkeeping(k)}
        for key in _named(entry, parent):
            found[key][entry.first(own) or entry.dn] = attributes
    return {key: [parts[id_] for id_ in sorted(parts)] for key, parts in found.items()}


def _is_bookkeeping(name: str) -> bool:
    return name.lower().startswith(("gluechunkkey", "glueschemaversion", "glueinformationservice"))


def orphans(found: Mapping[str, list[LdifEntry]]) -> int:
    """How many VO views belong to a CE that is not there."""
    known = {link(entry.id(_CE)) for entry in found["gluece"]}
    return sum(known.isdisjoint(_named(view, _CE)) for view in found["gluevoview"])


def ces(found: Mapping[str, list[LdifEntry]]) -> Iterator[tuple[LdifEntry, dict[str, Any]]]:
    subclusters = _by_parent(found["gluesubcluster"], _CLUSTER, "GlueSubClusterUniqueID")
    views = _by_parent(found["gluevoview"], _CE, "GlueVOViewLocalID")
    claimed = {
        ce: [link(cluster) for cluster in entry.every(_CLUSTER)]
        for entry in found["gluecluster"]
        for ce in _named(entry, _CE)
    }
    storage: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
    for bind in found["gluecesebind"]:
        if name := bind.first("GlueCESEBindSEUniqueID"):
            ce = link(bind.first("GlueCESEBindCEUniqueID") or "")
            storage[ce][name] = bind.first("GlueCESEBindCEAccesspoint")
    for entry in found["gluece"]:
        id_ = entry.id(_CE)
        key = link(id_)
        clusters = _named(entry, _CLUSTER) or claimed.get(key, [])
        fields = {
            "ce": id_,
            "queue": entry.first("GlueCEName"),
            "attributes": entry.attributes(),
            "subclusters": [kind for cluster in clusters for kind in subclusters.get(cluster, ())],
            "views": views.get(key, []),
            "close_storage": [
                {"name": name, "mount": mount, "GlueSEUniqueID": name}
                for name, mount in sorted(storage[key].items())
            ],
        }
        yield entry, fields

"""The records of an XML document, streamed. Entities are never resolved, nor anything fetched."""

from collections.abc import Iterable, Iterator
from functools import partial

from lxml import etree

from pipeline.ingest.uploads import Upload
from streams.errors import BadInput

Element = etree._Element

FEED_BYTES = 2**18
MAX_RECORD_BYTES = 32 * 2**20
MAX_SIBLINGS_HELD = 200


def local_name(tag: str) -> str:
    return tag.rpartition("}")[2]


def sources_of(elements: Iterable[Element]) -> list[str]:
    return [etree.tostring(element, encoding=str, with_tail=False) for element in elements]


def element_batches(upload: Upload, *names: str) -> Iterator[list[Element]]:
    """Complete elements with these names, in any namespace. Each batch is freed after its turn.

    The last few siblings wait for their parent to end, so that its later fields are there too.
    """
    parser = etree.XMLPullParser(
        tag=[f"{{*}}{name}" for name in names],
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        remove_blank_text=True,
        collect_ids=False,
    )
    held: list[Element] = []
    since_record = 0
    fault, is_closing = None, False
    try:
        for data in _pieces(upload):
            parser.feed(data)
            before = len(held)
            held += _found(parser)
            since_record = 0 if len(held) > before else since_record + len(data)
            if since_record > MAX_RECORD_BYTES:
                limit = f"{MAX_RECORD_BYTES // 2**20} MiB"
                fault = BadInput(f"no {names[0]} ends within {limit}; reading stops")
                break
            if ready := held[: _settled(held)]:
                del held[: len(ready)]
                yield ready
                last = ready[-1]
                ready.clear()
                _free_up_to(last)
        else:
            is_closing = True
            parser.close()
    except etree.XMLSyntaxError as error:
        reason = f"the XML is cut short or malformed, and reading stops here: {error.msg}"
        fault = BadInput(reason, error.lineno or None)
    # On closing a document that is cut short, lxml reports its open elements as ended.
    yield held if fault and is_closing else held + _found(parser)
    if fault:
        raise fault


def _pieces(upload: Upload) -> Iterator[bytes]:
    first = upload.stream.read(FEED_BYTES)
    # Nothing may stand before the declaration, but a pasted file often has a blank line there.
    yield first.lstrip() if first.lstrip().startswith(b"<?xml") else first
    yield from iter(partial(upload.stream.read, FEED_BYTES), b"")


def _found(parser: etree.XMLPullParser) -> list[Element]:
    return [element for _, element in parser.read_events()]


def text_of(field: Element) -> str | None:
    """A field's text, in which a reference to an entity stays `&name;`. A wrapper has none."""
    if not len(field):
        return field.text
    return "".join(field.itertext()) if next(field.iterchildren("*"), None) is None else None


def _settled(held: list[Element]) -> int:
    """How many of the records need wait no longer."""
    parent = held[-1].getparent() if held else None
    if parent is None or (len(held) >= MAX_SIBLINGS_HELD and held[0].getparent() is parent):
        return len(held)
    counts = range(len(held), 0, -1)
    return next((count for count in counts if held[count - 1].getparent() is not parent), 0)


def _free_up_to(record: Element) -> None:
    """Drop what stands before a record at every level, except each level's leading fields."""
    for element in (record, *record.iterancestors()):
        if (parent := element.getparent()) is not None:
            first = next(parent.iterchildren(str(element.tag)))
            del parent[min(parent.index(first), MAX_SIBLINGS_HELD) : parent.index(element)]

"""The records of an XML document, streamed. Entities are never resolved, nor anything fetched."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from lxml import etree

from pipeline.accounting.formats.shared.asides import first_lines
from pipeline.ingest.asides import is_aside
from pipeline.ingest.uploads import Upload
from streams.errors import BadInput

Element = etree._Element

FEED_BYTES = 2**18
MAX_RECORD_BYTES = 32 * 2**20
MAX_SIBLINGS_HELD = 200

_PROLOG = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>\[]*(?:\[.*?\]\s*)?>)*+(?=<\w+[^\0])",
    re.DOTALL,
)
_LATER_PROLOG = re.compile(rb"<(?:\?xml |!DOCTYPE )[^>\[\n]{0,300}>")


def is_xml(head: str) -> bool:
    return "".join(first_lines(head)).lstrip().startswith("<")


def local_name(tag: str) -> str:
    return tag.rpartition("}")[2]


def sources_of(elements: Iterable[Element]) -> list[str]:
    return [etree.tostring(element, encoding=str, with_tail=False) for element in elements]


def element_batches(
    upload: Upload, *names: str, under: str | None = None
) -> Iterator[list[Element]]:
    """Complete elements with these names, in any namespace. Each batch is freed after its turn.

    With `under`, only children of an element of that name count.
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

    def found() -> list[Element]:
        ended = [element for _, element in parser.read_events()]
        return [one for one in ended if _parent_tag(one) == under] if under else ended

    held: list[Element] = []
    since_record = 0
    fault, is_closing = None, False
    try:
        pieces, closing = _as_one_document(upload)
        for data in pieces:
            parser.feed(data)
            before = len(held)
            held += found()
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
            parser.feed(closing)
            parser.close()
    except etree.XMLSyntaxError as error:
        detail = "it ends inside an element" if is_closing else error.msg
        if error.code == etree.ErrorTypes.ERR_INVALID_ENCODING:
            detail = "it is not UTF-8 text, and declares no encoding that fits"
        reason = f"the XML is cut short or malformed, and reading stops here: {detail}"
        fault = BadInput(reason, error.lineno or None)
    # On closing a document that is cut short, lxml reports its open elements as ended.
    yield held if fault and is_closing else held + found()
    if fault:
        raise fault


def _as_one_document(upload: Upload) -> tuple[Iterator[bytes], bytes]:
    """The bytes, with a root opened around all their documents, and the tag that closes it."""

    def piece() -> bytes:
        return upload.stream.read(FEED_BYTES) + upload.stream.readline(FEED_BYTES)

    first = _from_first_tag(piece())
    if not (prolog := _PROLOG.match(first)):
        return chain([first], iter(piece, b"")), b""
    body = chain([first[prolog.end() :]], iter(piece, b""))
    bare = (_LATER_PROLOG.sub(b"", data) if b"?" in data or b"!" in data else data for data in body)
    return chain([prolog[0] + b"<documents>"], bare), b"</documents>"


def _from_first_tag(data: bytes) -> bytes:
    """Nothing may stand before the declaration, so the line ends there are moved behind it."""
    stream = io.BytesIO(data)
    for count, line in enumerate(stream):
        text = line.decode("utf-8-sig", "replace")
        if text.strip() and not is_aside(text):
            rest = line.lstrip() + stream.read()
            return rest.replace(b">", b">" + b"\n" * count, 1)
    return data


def _parent_tag(element: Element) -> object:
    return getattr(element.getparent(), "tag", None)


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

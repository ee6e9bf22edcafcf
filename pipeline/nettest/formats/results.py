"""What the readers of result files share: finding JSON documents, and publishing samples."""

import re
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager
from hashlib import blake2b
from itertools import islice
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError

from pipeline.ingest.json_items import json_items
from pipeline.ingest.uploads import Format, Upload, text_pieces
from pipeline.nettest.events import SAMPLES, Sample
from streams.errors import BadInput, explain
from streams.topic import ProducerBatch

MAX_SAMPLES = 500_000
BATCH_SAMPLES = 5000


def result_format(name: str, mark: str, read: Callable[[Upload], Iterable[Sample]]) -> Format:
    """`mark` is a regular expression that only this format's files contain."""

    async def batches(upload: Upload) -> AsyncIterator[ProducerBatch]:
        samples = []
        with upload.until_refused():
            for sample in islice(read(upload), MAX_SAMPLES + 1):
                samples.append(sample)
        if len(samples) > MAX_SAMPLES:
            raise BadInput(f"it holds more than {MAX_SAMPLES:,} results; split it")
        if not samples and not upload.rejected:
            raise BadInput(f"it holds no {name} results")
        cluster = upload.cluster_for()
        origin = {"cluster": cluster, "file": PurePath(upload.name).name[-255:] or None}
        # The hash is of the results, so that other line ends do not make another document.
        document = blake2b(b"".join(SAMPLES.encode(samples).values), digest_size=8).hexdigest()
        for start in range(0, len(samples), BATCH_SAMPLES):
            part = samples[start : start + BATCH_SAMPLES]
            upload.count(cluster, len(part), *(sample.at_ms for sample in part))
            yield SAMPLES.encode(
                one.model_copy(update=origin | {"document": None if one.at_ms else document})
                for one in part
            )

    return Format(name, lambda head: bool(re.search(mark, head)), batches, reads_prompts=True)


def json_documents(upload: Upload) -> Iterator[tuple[int, Any, str]]:
    """Runs that are appended to one file follow each other, perhaps with prompts between."""
    return json_items(text_pieces(upload), r'(?=\{\s*")', amid_text=True)


@contextmanager
def rejecting(upload: Upload, line: int, raw: str) -> Iterator[None]:
    """A ValueError ends the block, and makes this record a dead letter."""
    try:
        yield
    except ValueError as error:
        upload.reject(line, reason_of(error), raw)


def reason_of(error: ValueError) -> str:
    return explain(error) if isinstance(error, ValidationError) else str(error)

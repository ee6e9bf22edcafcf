import pytest

from streams.errors import Damaged, RecordsGone
from streams.runtime import retry


async def test_records_count_as_gone_only_when_a_second_look_agrees(monkeypatch):
    monkeypatch.setattr(retry, "SECOND_LOOK_S", 0.2)

    async def attempt():
        if failures:
            raise failures.pop()
        return "done"

    failures = [RecordsGone("says a former leader")]
    assert await retry.retry_forever("part", attempt, {}) == "done"
    failures = [RecordsGone("cut"), RecordsGone("cut")]
    with pytest.raises(Damaged, match="cut"):
        await retry.retry_forever("part", attempt, {})

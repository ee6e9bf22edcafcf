from contextlib import contextmanager

import httpx
import pytest

from testbed.services.servers import listening, wait_for

ALPHA = {"alpha": {"hosts": [{"names": "n[1-4]", "cpu": 8, "ram": "16GiB"}]}}


@contextmanager
def _serving(site, **settings):
    site.configure(clusters=ALPHA, **settings)
    port = site.settings["web"]["port"]
    with (
        site.running() as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client,
    ):
        wait_for(lambda: listening(port) and client.get("/readyz").is_success, "readiness")
        wait_for(lambda: site.json("rank", status=None), "the first ranking")
        client.process = process
        yield client


@pytest.fixture
def serving():
    """`with serving(site) as client`: `gridtide run` on a site of four hosts."""
    return _serving

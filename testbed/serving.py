"""`gridtide run` on a small site, with a client for its HTTP API."""

from contextlib import contextmanager

import httpx

from testbed.services.servers import listening, wait_for

ALPHA = {"alpha": {"hosts": [{"names": "n[1-4]", "cpu": 8, "ram": "16GiB"}]}}


@contextmanager
def serve(site, **settings):
    site.configure(**{"clusters": ALPHA} | settings)
    port = site.settings["web"]["port"]
    with (
        site.running() as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client,
    ):
        wait_for(lambda: listening(port) and client.get("/readyz").is_success, "readiness")
        wait_for(lambda: site.json("rank", status=None), "the first ranking")
        client.process, client.url = process, f"http://127.0.0.1:{port}"
        yield client

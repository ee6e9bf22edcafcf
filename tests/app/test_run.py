from tests.services.servers import wait_for


def test_run_stops_cleanly_on_sigterm(each_site):
    with each_site.running() as process:
        wait_for(lambda: len(each_site.events("journal")) == 7, "each worker's first batch")
    assert process.returncode == 0

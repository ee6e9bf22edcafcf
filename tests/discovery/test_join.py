"""From a cable on ibsim to the ranking and the next placement."""

from pipeline.health.events import HOST_HEALTH
from testbed.services.servers import wait_for
from tests.discovery.following import collecting, events


def test_a_pulled_cable_lowers_its_ces_rank_and_keeps_the_next_job_off_its_host(
    each_site, simulate, cabling, tmp_path
):
    site = each_site
    sim = simulate(site, cabling.write(tmp_path / "fabric.txt"))
    sim.manage()
    site.configure(
        clusters={
            "alpha": {"hosts": [{"names": "n[03-06]", "cpu": 8, "ram": "16GiB"}]},
            "beta": {"hosts": [{"names": "b1", "cpu": 1, "ram": "1GiB"}]},
        }
    )

    def ranking():
        return [(match["ce"], match["rank"]) for match in site.json("rank")]

    def next_job(name):
        """Where a job that only alpha can take goes."""
        placed = site.json("allocate", name, "--cpu", 8, "--ram", "8GiB")
        site.run("release", name)
        return [placement["host"] for placement in placed["placements"]]

    def status():
        return {event.host: event.status for event in events(site, HOST_HEALTH)}.get("n03")

    with collecting(site, {"cluster": "alpha"}, "sources,health,rank,allocate"):
        wait_for(lambda: status() == "healthy", "the first health")
        usual = wait_for(ranking, "the first ranking")
        assert usual == [("alpha", 0), ("beta", 0)]
        assert next_job("before") == ["n03"]

        sim.console(f"Unlink {cabling.id('leaf2')}[1]")
        wait_for(lambda: ranking() != usual, "the rank to fall")
        first, (second, rank) = ranking()
        assert (first, second, rank < 0) == (("beta", 0), "alpha", True)
        assert next_job("during") == ["n04"]

        sim.console(f"ReLink {cabling.id('leaf2')}[1]")
        wait_for(lambda: ranking() == usual, "the rank to come back")
        assert next_job("after") == ["n03"]

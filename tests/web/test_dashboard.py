"""The dashboard, in a real browser."""

import json
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from pipeline.demo.files import ibnetdiscover
from pipeline.demo.site import BIRCH
from testbed.services.servers import listening, require, stop, wait_for
from testbed.sites import public_data

MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium", "chromium"))
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
        yield page
        browser.close()
    assert faults == []


def test_the_demo_fills_every_panel_and_a_jdl_can_be_tried(site, page):
    port = site.settings["web"]["port"]
    demo = site.start("demo")
    try:
        wait_for(lambda: listening(port), "the demo")
        page.goto(f"http://127.0.0.1:{port}/")
        expect(page.locator("#alerts")).to_contain_text("birch01 is down")
        expect(page.locator("#fabric text.down")).to_have_text("birch01")
        expect(page.locator("#latency text.degraded")).to_have_text("cedar29")
        expect(page.locator("#budgets .bar")).to_have_count(4)
        expect(page.locator("#hosts .slot")).to_have_count(96)
        expect(page.locator("#usage rect").nth(80)).to_be_visible()
        expect(page.locator("#pipeline")).to_contain_text("allocate")

        page.get_by_label("A JDL job").fill("Requirements = other.GlueCEInfoTotalCPUs < 2000;")
        page.get_by_role("button", name="Rank").click()
        expect(page.locator("#ranking .best")).to_contain_text("maple")
        expect(page.locator("#ranking .item.dim")).to_have_count(2)
        page.get_by_label("A JDL job").fill("Rank = ;")
        page.get_by_role("button", name="Rank").click()
        expect(page.locator("#ranking .error")).to_contain_text("^")
    finally:
        stop(demo)
    assert demo.returncode == 0
    expect(page.locator("#live")).to_contain_text("not live")


def test_it_follows_changes_without_reloading_and_names_stay_text(site, serving, page):
    with serving(site, web=site.settings["web"] | {"token": "sesame"}) as web:
        page.goto(str(web.base_url))
        page.get_by_label("token").fill("sesame")
        page.get_by_role("button", name="Open").click()
        expect(page.locator("#alerts")).to_contain_text("Nothing is firing")

        job = {
            "cluster": MARKUP,
            "job_id": "1",
            "ended_ms": 1_700_000_000_000,
            "cpus": 1,
            "wall_s": 9,
        }
        site.run("ingest", "-", stdin=json.dumps(job))
        for ago_s, unplugged in ((60, []), (0, ["birch01"])):
            dump = ibnetdiscover(BIRCH, int(time.time()) - ago_s, unplugged)
            site.run("ingest", "-", stdin=dump.replace("birch-leaf1", MARKUP))
        expect(page.locator("#usage nav")).to_contain_text(MARKUP)
        expect(page.locator("#fabric")).to_contain_text("<img")
        expect(page.locator("#alerts")).to_contain_text("<img")
        assert page.locator("main img").count() == 0


def test_a_large_fabric_fits_its_panel_with_no_switch_hidden(site, serving, page):
    with serving(site) as web:
        site.run("ingest", public_data("fabric/selene-compute.txt"))
        page.goto(str(web.base_url))
        switches = page.locator("#fabric .switch")
        expect(switches).to_have_count(666)
        boxes = switches.evaluate_all("all => all.map(one => one.getBoundingClientRect().toJSON())")
        panel = page.locator("#fabric").evaluate("one => one.getBoundingClientRect().toJSON()")
    assert min(box["width"] for box in boxes) >= 5
    assert all(panel["left"] <= box["left"] and box["right"] <= panel["right"] for box in boxes)
    assert len({(box["x"] // 4, box["y"] // 4) for box in boxes}) == 666

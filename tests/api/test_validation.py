"""The command line, `--server`, Python and HTTP understand and refuse the same."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gridtide
from pipeline.app.api import OPERATIONS
from pipeline.app.api.validation import validated
from streams.errors import BadArgument

REFUSED = [
    ("hosts", {"status": "donw"}, "donw is none of healthy"),
    ("allocations", {"status": "plaecd"}, "plaecd is none of placed"),
    ("usage", {"by": "acount"}, "acount is none of cluster"),
    ("jobs", {"since": "2026-03", "until": "2026-02"}, "later than `since`"),
    ("fabric changes", {"since": "2026-03", "until": "2026-03"}, "later than `since`"),
    ("fabric impact", {"since": "yesterday"}, "is not a time"),
    ("fabric changes", {"kind": "link"}, "link is none of link_up"),
    ("jobs", {"user": ""}, "at least 1 character"),
    ("allocate", {"id": "t", "cpu": 1, "ram": "8000"}, "give a unit"),
    ("allocate", {"id": "t", "cpu": 1, "ram": 8000}, "give a unit"),
    ("allocate", {"id": "t", "cpu": "nan", "ram": "1G"}, "finite|less than"),
]


def over_http(web, command, arguments):
    method, path = OPERATIONS[command].routes[0].split()
    return web.request(
        method, f"/api{path}", **{"params" if method == "GET" else "json": arguments}
    )


@pytest.mark.parametrize(("command", "arguments", "reason"), REFUSED)
def test_what_one_way_refuses_all_do(lived, login, command, arguments, reason):
    words = [[value] if name == "id" else [f"--{name}", value] for name, value in arguments.items()]
    said = [
        site.run(*command.split(), *(word for pair in words for word in pair), status=2).stderr
        for site in (lived, login)
    ]
    for python in (gridtide.open(lived.folder / "config.yaml"), gridtide.connect(lived.web.url)):
        with python, pytest.raises(gridtide.BadArgument, match=reason) as refusal:
            getattr(python, command.replace(" ", "_"))(**arguments)
        assert all(re.sub(r"`(\w+)`", r"--\1", refusal.value.reason) in text for text in said)
    reply = over_http(lived.web, command, arguments)
    assert (reply.status_code, reply.json()["reason"]) == (422, refusal.value.reason)
    assert "t" not in [row["id"] for row in lived.json("allocations")]


@pytest.mark.parametrize(
    ("command", "arguments", "reason"),
    [
        ("allocate", {"id": "t", "cpus": 64}, "did you mean cpu?"),
        ("allocate", {"id": "t", "ram_bytes": "8000"}, "give a unit"),
        ("allocate", {"id": "t", "ram_bytes": "1G", "ram": "2G"}, "given twice"),
        ("allocate", {"id": "t", "action": "cancel"}, "none of allocate"),
        ("allocate", {"id": "t", "jdl_file": "config.yaml"}, "no such argument"),
        ("usage", {"acount": "physics"}, "did you mean account?"),
        ("usage", {"account": ["a", "b"]}, "valid string"),
        ("rank", {"job": "config.yaml"}, "no such argument"),
    ],
)
def test_http_ignores_no_argument_and_reads_none_of_the_servers_files(
    lived, command, arguments, reason
):
    reply = over_http(lived.web, command, arguments)
    assert reply.status_code == 422
    assert reason in reply.json()["error"]


def test_a_choice_is_understood_in_any_letter_case(lived):
    down = lived.web.get("/api/hosts?status=UNKNOWN, Down").json()
    assert [row["host"] for row in down] == ["n0002"]
    assert lived.json("hosts", "--status", "UNKNOWN, Down") == down


def test_the_released_route_for_allocations_takes_each_action_and_a_number_of_bytes(lived):
    def post(**request):
        return lived.web.post(
            "/api/allocations", json={"id": "old", "token": "x", **request}
        ).json()

    assert post(ram_bytes=8000, action=None, count=None)["ram_bytes"] == 8000
    assert post(action="resize", cpu=2)["cpu"] == 2
    assert post(action="renew", lease_s=600)["lease_s"] == 600
    assert post(action="release")["status"] == "released"


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12)
values = scalars | st.lists(scalars, max_size=2) | st.dictionaries(st.text(max_size=2), scalars)


@settings(max_examples=1500)
@given(st.data(), st.sampled_from(list(OPERATIONS.values())))
def test_any_json_is_either_valid_or_a_named_bad_argument(data, operation):
    names = st.sampled_from([*operation.options, "ram", "other"])
    arguments = data.draw(st.dictionaries(names, values, max_size=3))
    try:
        assert isinstance(validated(operation, arguments, "UTC"), operation)
    except BadArgument as error:
        assert error.argument in (*arguments, *operation.options, "ram_bytes")


def test_a_route_gives_the_commands_notes_in_a_header(lived, jobs):
    reply = lived.web.post("/api/ingest?dry_run=true", content=jobs([1]) + "{\n")
    assert reply.json()[0]["rejected"] == 1
    assert json.loads(reply.headers["Gridtide-Notes"])[0].startswith("upload:2: ")

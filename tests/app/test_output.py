import csv
import io
import json
import logging
import os
import pty
import subprocess
import tty
from contextlib import suppress

from pipeline.cli.output import ROWS_AT_ONCE, Output, print_table, show
from pipeline.cli.process import log_as_a_command
from testbed.sites import GRIDTIDE


def test_json_is_one_array_however_many_rows_stream_through(capsysbinary):
    for count in (0, 1, 2 * ROWS_AT_ONCE + 1):
        show(({"n": n} for n in range(count)), Output.json)
        assert json.loads(capsysbinary.readouterr().out) == [{"n": n} for n in range(count)]


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers(capsys):
    show([{"a": "=1+1", "b": " @cmd", "c": -60, "d": None}], Output.csv)
    assert list(csv.reader(capsys.readouterr().out.splitlines()))[1] == [
        "'=1+1",
        "' @cmd",
        "-60",
        "",
    ]


def test_a_name_cannot_steer_the_terminal(capsys):
    print_table([{"name": "a\x1b[2J\nb"}], "UTC")
    assert capsys.readouterr().out == "NAME\na\\x1b[2J\\x0ab\n"


def test_a_clients_error_is_logged_on_one_line_and_not_ten_times_a_second(capsys, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    log_as_a_command()
    for _ in range(3):
        logging.getLogger("aiokafka.conn").error("node %d is away", 1, exc_info=OSError("reset"))
    assert capsys.readouterr().err == "gridtide: aiokafka.conn: node 1 is away: reset\n"


NAME = "é\x1b[2J\x9b2J\x7f\r\x07"


def on_terminal(site, *arguments):
    screen, terminal = pty.openpty()
    tty.setraw(terminal)
    ends = {"stdout": terminal, "stderr": terminal}
    with subprocess.Popen([GRIDTIDE, *arguments], cwd=site.folder, env=site.env, **ends):
        os.close(terminal)
        shown = b""
        with os.fdopen(screen, "rb", buffering=0) as file, suppress(OSError):
            while piece := file.read(65_536):
                shown += piece
    return shown.decode().replace("\r\n", "\n")


def test_no_form_passes_controls_to_a_terminal_and_pipes_get_the_name_itself(site):
    job = {"cluster": "a", "job_id": "1", "ended_ms": 1_700_000_000_000, "name": NAME}
    site.ingest("-", stdin=json.dumps(job, ensure_ascii=False))
    for command in ("jobs -o csv", "log export - --topics accounting.jobs"):
        shown = on_terminal(site, *command.split())
        assert "2J" in shown
        assert shown.replace("\n", "").isprintable(), command
    for command in ("jobs -o json", "tail accounting.jobs --from-start --no-follow"):
        text = site.run(*command.split()).stdout.strip()
        assert text.isprintable()
        assert json.loads(text.strip("[]"))["name"] == NAME


def test_csv_in_a_pipe_keeps_every_character(capsys):
    show([{"name": NAME}], Output.csv)
    assert list(csv.reader(io.StringIO(capsys.readouterr().out, newline="")))[1] == [NAME]


def test_a_logged_message_cannot_steer_the_terminal(capsys, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    log_as_a_command()
    logging.error("%s", "\x1b[2J\x9b")
    assert capsys.readouterr().err == "gridtide: \\x1b[2J\\x9b\n"

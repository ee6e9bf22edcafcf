import csv
import json
import logging

from pipeline.cli.output import ROWS_AT_ONCE, Output, print_table, show
from pipeline.cli.process import log_as_a_command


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

"""What the loggers write to stderr."""

import json
import logging
from datetime import UTC, datetime

REPEAT_AFTER_S = 60
CLIENT_LOGGERS = ("aiokafka", "mqtt")


class _Brief(logging.Filter):
    """In an outage the clients of Kafka and MQTT repeat an error ten times a second."""

    def __init__(self) -> None:
        self._said: dict[tuple[str, object], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        if not any(
            name.startswith(CLIENT_LOGGERS) for name in (record.name, type(error).__module__)
        ):
            return True
        kind = record.pathname, record.lineno
        if record.created - self._said.get(kind, 0) < REPEAT_AFTER_S:
            return False
        self._said[kind] = record.created
        text = record.getMessage().partition("\n")[0]
        record.msg, record.args = "%s: %s%s", (record.name, text, f": {error}" if error else "")
        record.exc_info = record.exc_text = None
        return True


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def log_as_a_command() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_Brief())
    logging.basicConfig(format="gridtide: %(message)s", handlers=[handler])
    for name in CLIENT_LOGGERS:
        logging.getLogger(name).setLevel(logging.ERROR)


def log_as_a_service(style: str) -> None:
    """Date each line, and say what is going on as well as what went wrong."""
    text = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    for handler in logging.getLogger().handlers:
        handler.setFormatter(JsonLines() if style == "json" else text)
    for package in ("pipeline", "streams"):
        logging.getLogger(package).setLevel(logging.INFO)

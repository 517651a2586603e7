"""Formats the log as text or as JSON."""

import enum
import json
import logging
from datetime import UTC, datetime

from demaq.cli.output.terminal import without_controls


class LogStyle(enum.StrEnum):
    """The formats of the log."""

    TEXT = "text"
    JSON = "json"


class LogFormatter(logging.Formatter):
    """Indents the further lines of an entry, so that only an entry starts at the margin."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return without_controls(super().format(record)).replace("\n", "\n  ")


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def set_up_logging(style: LogStyle) -> None:
    """Sets the format, and the level INFO, for a command that keeps running."""
    logging.getLogger("demaq").setLevel(logging.INFO)
    if style is LogStyle.JSON:
        for handler in logging.getLogger().handlers:
            handler.setFormatter(_JsonFormatter())

"""Prints text that may come from a message, so that it cannot steer a terminal or forge a line of the log."""

import logging
import re

import typer

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
"""All but tab and line feed."""


def echo(text: str, *, err: bool = False, nl: bool = True) -> None:
    typer.echo(_replaced(text), err=err, nl=nl)


def echo_xml(xml: str) -> None:
    """Each control character becomes a character reference, so the XML keeps its values."""
    typer.echo(_CONTROLS.sub(lambda control: f"&#x{ord(control[0]):X};", xml))


def echo_json(encoded: bytes) -> None:
    """JSON allows the controls above U+001F in a string as they are."""
    typer.echo(_CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", encoded.decode()))


class LogFormatter(logging.Formatter):
    """Indents the further lines of an entry, so that only an entry starts at the margin."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return _replaced(super().format(record)).replace("\n", "\n  ")


def _replaced(text: str) -> str:
    return _CONTROLS.sub("\ufffd", text)

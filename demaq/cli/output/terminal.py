"""Prints text that may come from a message, so that it cannot steer a terminal or forge a line of the log."""

import re

import typer

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_INVISIBLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
"""The controls, with those that break a line or turn its direction."""


def echo(text: str, *, err: bool = False, nl: bool = True) -> None:
    typer.echo(without_controls(text), err=err, nl=nl)


def echo_xml(xml: str) -> None:
    """Each control character becomes a character reference, so the XML keeps its values."""
    typer.echo(_CONTROLS.sub(lambda control: f"&#x{ord(control[0]):X};", xml))


def echo_json(encoded: bytes) -> None:
    typer.echo(escaped_json(encoded))


def escaped_json(encoded: bytes) -> str:
    """Escapes the controls above U+001F, which JSON allows in a string as they are."""
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", encoded.decode())


def escaped(text: str, *, keeps_layout: bool = False) -> str:
    """Writes each control character as Python does, but for tab and line feed if it `keeps_layout`."""
    controls = _CONTROLS if keeps_layout else _INVISIBLE
    return controls.sub(lambda control: control[0].encode("unicode_escape").decode(), text)


def without_controls(text: str) -> str:
    """Replaces each control character but tab and line feed."""
    return _CONTROLS.sub("\ufffd", text)

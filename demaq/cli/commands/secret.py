"""`demaq secret`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from demaq.cli.output.terminal import echo
from dqlang.errors import Error
from topology.interfaces.callers.hashes import MAX_SECRET_BYTES, hash_chosen, new_secret
from topology.interfaces.callers.lists import addition, caller_line, require_name


def secret(
    name: Annotated[str | None, typer.Argument(help="The caller. Without one, the last line is the bare hash.")] = None,
    stdin: Annotated[bool, typer.Option("--stdin", help="Hash the secret on standard input, and make none.")] = False,
    file: Annotated[
        Path | None, typer.Option("--append", metavar="FILE", help="Add the line to this list, and do not print it.")
    ] = None,
) -> None:
    """Make a caller's secret. Prints the secret, and then the line with its hash for the list of callers."""
    try:
        if name is not None or file:
            require_name(name or "")
    except ValueError as problem:
        raise Error(f"a caller {problem}") from None
    made, hash = (None, hash_chosen(_given_secret().encode())) if stdin else new_secret()
    line = caller_line(name, hash) if name else hash
    if file:
        _append(line, file)
    if made:
        echo(made)
    if not file:
        echo(line)
        if made and sys.stdout.isatty():
            echo("Give the first line to the caller; it is kept nowhere. The second is for the list.", err=True)


def _append(line: str, file: Path) -> None:
    try:
        with file.open("a+b") as stream:
            stream.seek(0)
            stream.write(addition(stream.read(), line))
    except OSError as error:
        raise Error(f"cannot add to {file}: {error.strerror}") from None


def _given_secret() -> str:
    """A line's end is no part of the secret, and neither is the byte order mark that PowerShell adds."""
    if sys.stdin.isatty():
        return str(typer.prompt("Secret", hide_input=True, confirmation_prompt=True, err=True))
    content = sys.stdin.buffer.read(MAX_SECRET_BYTES + 1)
    if len(content) > MAX_SECRET_BYTES:
        raise Error(f"a secret has at most {MAX_SECRET_BYTES:,} bytes")
    try:
        lines = content.decode(json.detect_encoding(content)).strip("\r\n").splitlines()
    except UnicodeDecodeError:
        raise Error("the secret is not in UTF-8") from None
    if len(lines) != 1 or not lines[0].strip():
        raise Error("standard input must hold one line, which is the secret")
    return lines[0]

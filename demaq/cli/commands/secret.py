"""`demaq secret`."""

import json
import sys
from typing import Annotated

import typer

from demaq.cli.output.terminal import echo
from dqlang.errors import Error
from topology.interfaces.callers.hashes import MAX_SECRET_BYTES, hash_chosen, new_secret
from topology.interfaces.callers.lists import caller_line, require_name


def secret(
    name: Annotated[str | None, typer.Argument(help="The caller. Without one, the last line is the bare hash.")] = None,
    stdin: Annotated[bool, typer.Option("--stdin", help="Hash the secret on standard input, and make none.")] = False,
) -> None:
    """Make a caller's secret. Prints the secret, and then the line with its hash for the list of callers."""
    try:
        if name is not None:
            require_name(name)
    except ValueError as problem:
        raise Error(f"a caller {problem}") from None
    if stdin:
        hash = hash_chosen(_given_secret().encode())
    else:
        made, hash = new_secret()
        echo(made)
    echo(caller_line(name, hash) if name else hash)
    if sys.stdout.isatty() and not stdin:
        echo("Give the first line to the caller; it is kept nowhere. The second is for the list of callers.", err=True)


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

"""The options that choose a data folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from dqlang.errors import Error

_HELP = "The folder to keep data in."
DataFolder = Annotated[Path | None, typer.Option("--data", metavar="DIR", show_default="a temporary one", help=_HELP)]
OwnDataFolder = Annotated[
    Path | None, typer.Option("--data", metavar="DIR", show_default=".demaq/APP, beside APP.dq", help=_HELP)
]
Temporary = Annotated[bool, typer.Option("--temporary", help="For a trial: keep no data when the command ends.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what a start would discard, and run nothing.")]


def default_folder(app: Path) -> Path:
    return app.parent / ".demaq" / app.stem


def chosen_folder(app: Path, data: Path | None, temporary: bool, *, is_kept: bool = True) -> Path | None:
    """`None` stands for a temporary one. Without either option, the data go to the default folder if `is_kept`."""
    if data and temporary:
        raise typer.BadParameter("cannot be used with --data", param_hint="--temporary")
    return data or (default_folder(app) if is_kept and not temporary else None)


@contextmanager
def data_folder(data: Path | None, app: Path | None = None) -> Iterator[Path]:
    if data is None:
        with TemporaryDirectory(prefix="demaq-") as temporary:
            yield Path(temporary)
        return
    if app and data == default_folder(app):
        _make_private(data.parent)
    yield data


def _make_private(folder: Path) -> None:
    """Keeps messages out of other users' reach, and out of the repository that the source is in."""
    try:
        if not folder.is_dir():
            folder.mkdir(0o700, exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise Error(f"cannot keep data in {folder}: {error.strerror}; give --data DIR, or --temporary") from None

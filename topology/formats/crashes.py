"""The file by which a process learns how the last one ended; see `workers.engine.crashes`.

It is one line of JSON without a version, since a process that cannot read it merely starts counting anew.
"""

import msgspec


class CrashRecord(msgspec.Struct):
    """A crash record names the step that is running, and the steps in which earlier processes have died."""

    deaths: dict[str, list[str]] = {}
    """For each suspect message, the steps in which processes have died."""
    running: tuple[str, str] | None = None
    """A message and its step: a rule's name, or one of the steps before the rules."""
    has_failed: bool = False
    """Whether an exception has ended the process. Other tasks may have run on, but `deaths` already counts it."""

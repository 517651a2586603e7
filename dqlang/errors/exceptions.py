"""The exceptions that reach users."""

from collections.abc import Sequence

from dqlang.errors.findings import Finding
from dqlang.errors.spans import Position

W3C_ERRORS = "http://www.w3.org/2005/xqt-errors"


class Error(Exception):
    """The base of every error that Demaq reports to its user."""

    @property
    def messages(self) -> list[str]:
        """One message for each error that it stands for."""
        return [str(self)]


class XQueryError(Error):
    """A static or dynamic error in a query or a `.dq` file. `code` is the local name, such as `XPTY0004`."""

    def __init__(
        self,
        code: str,
        description: str,
        position: Position | None = None,
        *,
        namespace: str = W3C_ERRORS,
        prefix: str = "err",
        value: Sequence[object] = (),
    ) -> None:
        super().__init__(code, description)
        self.code = code
        self.description = description
        self.position = position
        self.namespace = namespace
        self.prefix = prefix
        self.value = value
        self.is_catchable = True
        self.further: Sequence[XQueryError] = ()
        """The other static errors that were found in the same run."""
        self.is_truncated = False
        """Whether that run stopped before it had found all."""

    @property
    def messages(self) -> list[str]:
        text = f"{self.code}: {self.description}"
        stopped = [f"stopped after {len(self.further) + 1} errors"] * self.is_truncated
        return [self.position.annotate(text) if self.position else text, *map(str, self.further), *stopped]

    def __str__(self) -> str:
        return "\n".join(self.messages)


class ProcessorUnavailable(Error):
    """An XSLT processor cannot be started. That is the machine's fault, so the message waits and no rule fails."""


class InvalidMessage(Error):
    """A message that its queue refuses. `code` says why, as it would in an error message."""

    raw_type: str | None = None
    """If a format could not decode the message, the content type that came with it. That may be empty."""

    def __init__(
        self, code: str, description: str, position: Position | None = None, findings: Sequence[Finding] = ()
    ) -> None:
        super().__init__(code, description)
        self.code = code
        self.description = description
        self.position = position
        self.findings = findings
        """The first of the findings for which rule sets have refused it."""

    def __str__(self) -> str:
        return self.description

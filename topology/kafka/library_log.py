"""The log of librdkafka, without what would only bury a message or alarm its reader."""

import logging
import re

_ROUTINE = (
    "CONFWARN",  # One file configures all kinds of client.
    "GETPID",  # A takeover is repeated until the predecessor's transaction has ended. One that fails raises an error.
)
_QUIET_SECONDS = 30
_INCIDENTAL = re.compile(r"#(?:consumer|producer)-\d+|\(after \d+ms.*")


class _Repeats(logging.Filter):
    """Each client reports a broker that it cannot reach many times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._since = 0.0
        self._seen: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno <= logging.DEBUG:
            return True
        if record.created - self._since > _QUIET_SECONDS:
            self._since, self._seen = record.created, set()
        gist = _INCIDENTAL.sub("", record.getMessage())
        is_new = gist not in self._seen
        self._seen.add(gist)
        return is_new


library_log = logging.getLogger("demaq.librdkafka")
library_log.addFilter(lambda record: not record.getMessage().startswith(_ROUTINE))
library_log.addFilter(_Repeats())

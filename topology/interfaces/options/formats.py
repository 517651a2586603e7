"""The options that say in which format messages travel."""

from typing import Annotated

from topology.interfaces import option_types as types
from topology.interfaces.description import Options

_FORMAT = types.one_of({name: name for name in ("xml",)})


class FormatOptions(Options):
    """The options of any queue whose messages may travel in another format than XML."""

    format: Annotated[str, _FORMAT] = "xml"


class ResponseFormatOptions(FormatOptions):
    """The options of such a queue whose messages also have replies or answers."""

    response_format: Annotated[str | None, _FORMAT] = None

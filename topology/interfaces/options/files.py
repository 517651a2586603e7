"""The options of `file` queues."""

from topology.interfaces import option_types as types
from topology.interfaces.options.formats import FormatOptions


class FileOutOptions(FormatOptions):
    """The options of an outgoing `file` queue."""

    folder: types.Folder


class FileInOptions(FormatOptions):
    """The options of an incoming `file` queue."""

    folder: types.Folder
    pattern: types.Text = "*.[xX][mM][lL]"

"""A dismissal closes an error without a retry. It is stored as a retry mark with a name of its own.

So it lasts as long as such a mark does, and does not keep a later retry from running.
"""

_SUFFIX = "-dismissed"


def dismissal_of(error_id: str) -> str:
    return error_id + _SUFFIX


def marked_error(mark: str) -> str:
    """The id of the error that a retry mark of either kind is about."""
    return mark.removesuffix(_SUFFIX)

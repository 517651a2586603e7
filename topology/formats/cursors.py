"""A position in an input topic, as the data folder of an embedded application stores it in JSON."""

import msgspec


class Cursor(msgspec.Struct, frozen=True, omit_defaults=True):
    """A cursor is a reader's position in one partition."""

    offset: int
    """The next offset to read."""
    topic_id: str = ""
    """Empty if it is unknown which topic of that name the offset refers to."""
    timestamp: int = 0
    """The timestamp of the last record that was read, in milliseconds."""
    unsure_below: int = 0
    """Records below this offset may have been taken before the cursor was kept, and are recognized by their ids."""

    def is_stale(self, topic_id: str) -> bool:
        return self.topic_id not in ("", topic_id)

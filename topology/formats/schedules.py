"""The stored form of schedules: their definitions, and how far each has fired. Times are microseconds since 1970."""

import msgspec


class ScheduleDefinition(msgspec.Struct, frozen=True):
    """A schedule's definition is its statement with the settings evaluated."""

    cron: str
    zone: str
    queue: str

    def __str__(self) -> str:
        return f'cron "{self.cron}" zone "{self.zone}" into {self.queue}'


class SchedulePeriod(msgspec.Struct, array_like=True, frozen=True):
    """A period is the time in which one definition holds, as far as its ticks are still owed."""

    definition: ScheduleDefinition
    start: int
    """The occurrences after this time are owed."""
    end: int | None = None
    """When the schedule was changed or removed. An occurrence at this time still counts."""


class ScheduleState(msgspec.Struct, array_like=True, frozen=True):
    """A schedule's state outlives the schedule, so that one of the same name never repeats a tick."""

    periods: tuple[SchedulePeriod, ...] = ()
    """In order. Each has an occurrence left, and only the last may be without an end."""
    last_due: int | None = None
    """The occurrence of the latest tick."""
    next_due: int | None = None
    """The first occurrence in the periods."""

    @property
    def definition(self) -> ScheduleDefinition | None:
        """The present definition, unless the schedule has been removed."""
        return self.periods[-1].definition if self.periods and self.periods[-1].end is None else None

"""A shortcut for the most frequent reads: a row by its id, and a filter that is one equality with a plain value.

It gives the answer that `TableReads` would, without a parser, a job or a coroutine, which take longer than the look-up.
It leaves all else to `TableReads`: refusals, waits, scans, and results of more than a few rows.
"""

import re
from itertools import islice

from demaq.gateways.odata.protocol.exchange import OBSERVED_HEADER, VERSION_HEADER, ODataAnswer, ODataRequest
from demaq.gateways.odata.protocol.model import EntityModel, EntitySet
from demaq.gateways.odata.protocol.negotiation import representation
from demaq.gateways.odata.protocol.payloads import JsonRows, json_rows
from demaq.gateways.odata.reading.snapshots import SnapshotSource
from dqlang.errors import Error
from dqlang.tables.schema import ColumnType
from dqlang.tables.spelling import integer_cell
from workers.tables.snapshot import TableSnapshot

_MAX_ROWS = 15
_SPACE, _QUOTE = r"(?:%20|\+)", "(?:'|%27)"
_EQUALITY = re.compile(
    rf"(?:\$|%24)filter=(\w+){_SPACE}eq{_SPACE}(?:{_QUOTE}([-.:@\w]+){_QUOTE}|([0-9]{{1,18}}))", re.ASCII
)
_BY_ID = re.compile(r"(\w+)\('([-\w]+)'\)", re.ASCII)
_NUMBERS = (ColumnType.INTEGER, ColumnType.DECIMAL)


class PlainLookUps:
    """Answers the plain look-ups of one service."""

    def __init__(self, model: EntityModel, snapshots: SnapshotSource) -> None:
        self._snapshots = snapshots
        self._sets = model.sets_by_name
        self._positions = {
            (entities.name, entities.property_names[position], column.type in _NUMBERS): position
            for entities in model.sets
            for position, column in enumerate(entities.columns)
            if column.type is ColumnType.STRING or column.type in _NUMBERS
        }

    def answer(self, request: ODataRequest) -> ODataAnswer | None:
        """Gives `None` if the GET is no plain look-up, or cannot be answered at once."""
        match = _EQUALITY.fullmatch(request.query) if request.query else _BY_ID.fullmatch(request.path)
        entities = self._sets.get(request.path if request.query else match[1]) if match else None
        if not (match and entities) or request.preferences.page_size or OBSERVED_HEADER in request.headers:
            return None
        try:
            form = representation(request.headers.get("Accept", ""), None)
            if form.is_csv or (lease := self._snapshots.at_once(request.preferences.is_stale)) is None:
                return None
            try:
                if lease.snapshot.entry(entities.table).columns != entities.columns:
                    return None
                read = self._by_equality if request.query else self._by_id
                body = read(lease.snapshot, entities, match, json_rows(entities, None, form, request.root))
            finally:
                lease.release()
        except Error:
            return None
        if body is None:
            return None
        answer = ODataAnswer(200, {"Content-Type": form.content_type, VERSION_HEADER: lease.version_text}, body)
        if request.preferences.is_stale:
            answer.apply_preference("stale")
        return answer

    def _by_equality(
        self, snapshot: TableSnapshot, entities: EntitySet, match: re.Match[str], writer: JsonRows
    ) -> bytes | None:
        name, text, number = match.groups()
        if (position := self._positions.get((entities.name, name, text is None))) is None:
            return None
        if not (where := snapshot.indexed(entities.table, {position: text or integer_cell(int(number))})):
            return None
        rows = list(islice(snapshot.rows(entities.table, where), _MAX_ROWS + 1))
        if len(rows) > _MAX_ROWS:
            return None
        return writer.collection(map(writer.member, filter(entities.admits, rows)), None, None)

    def _by_id(
        self, snapshot: TableSnapshot, entities: EntitySet, match: re.Match[str], writer: JsonRows
    ) -> bytes | None:
        locator = entities.row_ids.locate(match[2])
        if not (locator and locator.is_whole and entities.admits(row := locator.start)):
            return None
        return writer.entity(row) if snapshot.contains(entities.table, row) else None

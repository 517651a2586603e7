"""Processes a `$batch`. All its writes are one step, and all its reads are of one version.

That version is the one before the writes if every read stands before the first write, and otherwise includes them.
If a batch has writes, a request that fails before they are applied refuses all. With an idempotency key, only
a bad request does, and not a row that is missing.
"""

import asyncio
from contextlib import aclosing
from urllib.parse import unquote, urlsplit

from demaq.gateways.concurrency.threads import in_thread
from demaq.gateways.content.media_types import media_type
from demaq.gateways.odata.batches import json_format, multipart_format
from demaq.gateways.odata.batches.multipart_format import MULTIPART
from demaq.gateways.odata.batches.parts import BatchRequest
from demaq.gateways.odata.protocol.errors import bad_query, quoted
from demaq.gateways.odata.protocol.exchange import (
    KEY_HEADER,
    OBSERVED_HEADER,
    VERSION_HEADER,
    ODataAnswer,
    ODataRequest,
)
from demaq.gateways.odata.protocol.negotiation import JSON, preferences
from demaq.gateways.odata.protocol.urls import query_options
from demaq.gateways.odata.reading.reads import CheckedRead
from demaq.gateways.odata.reading.snapshots import SnapshotLease
from demaq.gateways.odata.resources import ServiceResources
from demaq.gateways.odata.writes import CheckedWrite, MissingRow
from demaq.gateways.web.refusals import Refusal
from topology.formats.tables import Version
from topology.messages.validator import TOO_LARGE
from topology.units import MEBIBYTE

MAX_READS = 1000
MAX_READ_BYTES = 64 * MEBIBYTE
"""The limit on the answers to all reads of a batch."""
MAX_READ_URL_CHARACTERS = MEBIBYTE
"""The limit on their URLs. A parsed expression takes far more memory than its text."""


def require_batch_type(request: ODataRequest) -> None:
    if media_type(request.headers).name not in (JSON, MULTIPART):
        raise Refusal(415, f"a $batch has the Content-Type {MULTIPART} or {JSON}")


class CheckedBatch:
    """A checked batch has checked each of its requests, and can be processed once."""

    def __init__(self, resources: ServiceResources, request: ODataRequest) -> None:
        """Any thread may call it. Raises `Refusal` if the batch as a whole is bad."""
        query_options(request.query, ())
        self._resources = resources
        self._request = request
        self._snapshots = resources.reads.snapshots
        self._is_json = media_type(request.headers).name == JSON
        if self._is_json:
            self._parts = json_format.read_requests(request.body)
        else:
            self._parts = multipart_format.read_requests(request.headers["Content-Type"], request.body)
        self._root_path = unquote(urlsplit(request.root).path)
        self._at_least = self._snapshots.observed(request)
        self._reads: dict[BatchRequest, CheckedRead] = {}
        self._writes: dict[BatchRequest, CheckedWrite] = {}
        self._references: dict[str, CheckedWrite | None] = {}
        """By `$` and the id of each request so far."""
        self._reads_come_first = True
        self._room = MAX_READ_BYTES
        self._version: str | None = None
        self._is_stale = False
        self._check_all()
        self._observed = self._common_observed()

    async def process(self) -> ODataAnswer:
        if all(part.is_read for part in self._parts):
            await self._read(None)
        else:
            await self._write_and_read()
        answer = await in_thread(self._formatted)
        if self._version:
            answer.headers[VERSION_HEADER] = self._version
        if self._is_stale:
            answer.apply_preference("stale")
        if self._request.preferences.continues_on_error and not self._writes:
            answer.apply_preference("odata.continue-on-error")
        return answer

    def _check_all(self) -> None:
        reads = [part for part in self._parts if part.is_read]
        if len(reads) > MAX_READS or sum(len(part.url) for part in reads) > MAX_READ_URL_CHARACTERS:
            problem = (
                f"a $batch has at most {MAX_READS:,} reads, whose URLs have {MAX_READ_URL_CHARACTERS:,} characters"
            )
            raise Refusal(413, problem, TOO_LARGE)
        size, ids = 0, set()
        for part in self._parts:
            id = part.id, None if self._is_json else part.group  # Some clients number each change set anew.
            if part.id is not None and id in ids:
                raise Refusal(400, f"two requests have the id {quoted(part.id)}")
            ids.add(id)
            try:
                request = self._inner_request(part)
                checked = self._resources.check(request, self._resources.resolve(request))
            except Refusal as refusal:
                checked = ODataAnswer.refusing(refusal)
            if isinstance(checked, CheckedWrite):
                self._writes[part] = checked
                self._resources.writes.require_size(size := size + checked.size)
            elif isinstance(checked, CheckedRead):
                self._reads[part] = checked
                self._reads_come_first = not self._writes
            else:
                part.answer = checked
                self._counted(checked.body)
            if part.id is not None:
                self._references[f"${part.id}"] = self._writes.get(part)
            if part.has_failed and not part.is_read:
                return

    def _inner_request(self, part: BatchRequest) -> ODataRequest:
        """The host of an absolute URL is ignored, since a proxy may know the service by another."""
        if KEY_HEADER in part.headers:
            raise Refusal(400, f"an {KEY_HEADER} belongs on the $batch, since its writes are one step")
        path, _, query = part.url.partition("?")
        if path.lower().startswith(("http://", "https://")):
            path = "/" + "".join(path.split("/", 3)[3:])
        path = f"{unquote(path)}/".removeprefix(self._root_path).strip("/")
        first, slash, rest = path.partition("/")
        if first not in ("$metadata", "$batch") and (created := self._references.get(first)):
            path = f"{created.entities.name}('{created.row_id}'){slash}{rest}"
        wishes = preferences(part.headers.get("Prefer", ""))
        outer = self._request
        return ODataRequest(part.method, outer.root, path, query, part.headers, wishes, outer.is_abandoned, part.body)

    def _common_observed(self) -> Version | None:
        removals = (write.request for write in self._writes.values() if not write.writer)
        versions = {self._snapshots.observed(request) or self._at_least for request in removals}
        if len(versions) > 1:
            raise Refusal(400, f"all DELETEs of a $batch must have the same {OBSERVED_HEADER}, since they are one step")
        return versions.pop() if versions else self._at_least

    async def _write_and_read(self) -> None:
        is_refused = self._first_failure() is not None
        if self._reads_come_first and not is_refused:
            await self._read(None)
            # A repetition may fail to read what it has removed itself, and must not be told that it has done nothing.
            is_refused = self._first_failure() is not None and KEY_HEADER not in self._request.headers
        if not is_refused:
            model, writes = self._resources.model, list(self._writes.values())
            try:
                version = await self._resources.writes.apply(model, self._request, writes, self._observed)
            except MissingRow as missing:
                part = next(part for part, write in self._writes.items() if write is missing.write)
                part.answer = ODataAnswer.refusing(missing)
            else:
                await in_thread(self._answer_writes, self._snapshots.text_of(version))
                if not self._reads_come_first:
                    await self._read(version)
                return
        await in_thread(self._refuse_all)

    def _first_failure(self) -> BatchRequest | None:
        return next((part for part in self._parts if part.has_failed), None)

    def _answer_writes(self, version: str) -> None:
        self._version = version
        for part, write in self._writes.items():
            part.answer = write.answer(version)

    def _refuse_all(self) -> None:
        cause = self._first_failure()
        assert cause
        name = f"number {self._parts.index(cause) + 1}" if cause.id is None else quoted(cause.id)
        skipped = ODataAnswer.refusing(Refusal(424, f"nothing has been changed, since the request {name} has failed"))
        for part in (part for part in self._parts if part is not cause):
            part.answer, part.is_skipped = skipped, True

    async def _read(self, written: Version | None) -> None:
        """`written` is the version of the batch's writes, if the reads are to see them."""
        if not self._reads:
            return
        try:
            lease = await self._lease(written)
        except Refusal as refusal:
            if written is None:
                raise
            for part in self._reads:  # The caller must still learn that its writes are applied.
                part.answer = ODataAnswer.refusing(refusal)
            return
        try:
            self._version = lease.version_text
            await self._read_all(lease)
        finally:
            lease.release()

    async def _lease(self, written: Version | None) -> SnapshotLease:
        reads = list(self._reads.values())
        linked = {read.cursor and read.cursor.version for read in reads}
        if len(linked) > 1 or (written and linked != {None}):
            raise bad_query("the reads of a $batch are of one version, so next links go only with others of theirs")
        needed = [version for version in (written, self._at_least, *(read.at_least for read in reads)) if version]
        at_least = Version(*map(max, zip(*needed, strict=True))) if needed else None
        may_be_stale = self._request.preferences.is_stale or all(read.request.preferences.is_stale for read in reads)
        self._is_stale = may_be_stale and not written
        return await self._resources.reads.lease(reads, self._is_stale, at_least)

    async def _read_all(self, lease: SnapshotLease) -> None:
        goes_on = self._is_json or self._request.preferences.continues_on_error or bool(self._writes)
        failed: set[str | None] = set()
        for part in self._parts:
            if read := self._reads.get(part):
                await asyncio.sleep(0)  # Look-ups never leave the event loop, and there may be many.
                try:
                    if not failed.isdisjoint(part.depends_on):
                        raise Refusal(424, "a request on which this one depends has failed")
                    part.answer = await self._whole(await self._resources.reads.answer(read, lease), part)
                except Refusal as refusal:
                    part.answer = ODataAnswer.refusing(refusal)
            if part.has_failed:
                if not goes_on:
                    return
                failed |= {part.id, part.group}

    async def _whole(self, answer: ODataAnswer, part: BatchRequest) -> ODataAnswer:
        """Reads the stream of an answer to its end, within the limit for all reads."""
        if answer.stream is None:
            pieces = [self._counted(answer.body)]
        else:
            async with aclosing(answer.stream):
                pieces = [self._counted(answer.body), *[self._counted(piece) async for piece in answer.stream]]
        return ODataAnswer(answer.status, answer.headers, b"" if part.method == "HEAD" else b"".join(pieces))

    def _counted(self, piece: bytes) -> bytes:
        self._room -= len(piece)
        if self._room < 0:
            raise Refusal(413, f"the reads of a $batch have answers of at most {MAX_READ_BYTES:,} bytes", TOO_LARGE)
        return piece

    def _formatted(self) -> ODataAnswer:
        if self._is_json:
            return json_format.write_answers(self._parts)
        has_changed_rows = any(part.answer and not part.has_failed for part in self._writes)
        wants_all = self._request.preferences.continues_on_error or has_changed_rows
        return multipart_format.write_answers(self._parts, wants_all)

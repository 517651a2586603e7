"""The resources of one service, and the methods that each of them takes."""

from functools import cached_property

from demaq.gateways.odata.protocol.errors import not_supported, quoted, wrong_method
from demaq.gateways.odata.protocol.exchange import VERSION_HEADER, ODataAnswer, ODataRequest
from demaq.gateways.odata.protocol.metadata import metadata_document, service_document
from demaq.gateways.odata.protocol.model import EntityModel
from demaq.gateways.odata.protocol.negotiation import representation
from demaq.gateways.odata.protocol.urls import ODataResource, ResourceKind, query_options, resolve_path
from demaq.gateways.odata.reading.look_ups import PlainLookUps
from demaq.gateways.odata.reading.reads import CheckedRead, TableReads
from demaq.gateways.odata.writes import CheckedWrite, TableWrites, check_delete, check_post
from demaq.gateways.web.refusals import Refusal

CheckedRequest = CheckedRead | CheckedWrite | ODataAnswer
"""The request for a document is answered as it is checked."""

_READING = ("GET", "HEAD")
_WRITING = {ResourceKind.COLLECTION: "POST", ResourceKind.ROW: "DELETE"}
_XML = "application/xml"


class ServiceResources:
    """Checks and answers one caller's requests to one service, other than `$batch`. Its methods raise `Refusal`."""

    def __init__(self, model: EntityModel, reads: TableReads, writes: TableWrites) -> None:
        self.model = model
        self.reads = reads
        self.writes = writes
        self._look_ups = PlainLookUps(model, reads.snapshots)

    @cached_property
    def _metadata(self) -> bytes:
        return metadata_document(self.model)

    def look_up(self, request: ODataRequest) -> ODataAnswer | None:
        """Answers a plain look-up at once. Any other request is to be resolved, checked and answered."""
        _require_protocol(request)
        return self._look_ups.answer(request) if request.method == "GET" else None

    def resolve(self, request: ODataRequest) -> ODataResource:
        """Checks all that needs no body: the protocol's version, the path and the method."""
        _require_protocol(request)
        kind, entities, _ = resource = resolve_path(self.model, request.path)
        if kind is ResourceKind.BATCH:
            if request.method != "POST":
                raise wrong_method("$batch takes POST", "POST")
        elif request.method not in _READING:
            writing = _WRITING.get(kind) if entities and entities.is_writable else None
            if request.method != writing:
                allowed = ", ".join(filter(None, (*_READING, writing)))
                advice = "; to change a row, DELETE it and POST the new one in a $batch" if writing else ""
                raise wrong_method(f"{quoted('/' + request.path)} takes only {allowed}{advice}", allowed)
        return resource

    def check(self, request: ODataRequest, resource: ODataResource) -> CheckedRequest:
        """Any thread may call it."""
        if resource.entities is None:
            return self._document(request, resource.kind)
        if request.method in _READING:
            return self.reads.check(request, resource)
        if resource.kind is ResourceKind.ROW:
            return check_delete(request, resource.entities, resource.row_id)
        write = check_post(request, resource.entities)
        self.writes.require_size(write.size)
        return write

    async def answer(self, checked: CheckedRequest) -> ODataAnswer:
        if isinstance(checked, ODataAnswer):
            return checked
        request = checked.request
        if isinstance(checked, CheckedWrite):
            observed = self.reads.snapshots.observed(request)
            version = await self.writes.apply(self.model, request, [checked], observed)
            return checked.answer(self.reads.snapshots.text_of(version))
        is_stale = request.preferences.is_stale
        lease = await self.reads.lease([checked], is_stale, checked.at_least)
        try:
            answer = await self.reads.answer(checked, lease)
        except Refusal as refusal:
            refusal.headers[VERSION_HEADER] = lease.version_text
            raise
        finally:
            lease.release()
        if is_stale:
            answer.apply_preference("stale")
        return answer

    def _document(self, request: ODataRequest, kind: ResourceKind) -> ODataAnswer:
        if kind is ResourceKind.BATCH:
            raise Refusal(400, "a $batch cannot hold another")
        format = query_options(request.query, ["$format"]).get("$format")
        if kind is ResourceKind.METADATA:
            if format is not None and format.lower() not in ("xml", _XML):
                raise not_supported(f"$metadata in the $format {quoted(format)}")
            return ODataAnswer(200, {"Content-Type": _XML}, self._metadata)
        form = representation(request.headers.get("Accept", ""), format, offers_csv=False)
        context = None if form.metadata == "none" else f"{request.root}$metadata"
        return ODataAnswer(200, {"Content-Type": form.content_type}, service_document(self.model, context))


def _require_protocol(request: ODataRequest) -> None:
    headers = request.headers
    if headers.get("OData-Version", "4.0").partition(";")[0] not in ("4.0", "4.01"):
        raise Refusal(400, "the OData-Version of a request must be 4.0 or 4.01")
    if headers.get("OData-MaxVersion", "4.0").startswith(("1.", "2.", "3.")):
        raise Refusal(406, "this service speaks OData 4.0, which OData-MaxVersion rules out")

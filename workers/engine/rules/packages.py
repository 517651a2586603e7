"""Packages: a message that travels with slices, and the history that its rules see.

<qs:package>
  <qs:trigger>{qs:pack(MESSAGE)}</qs:trigger>
  <qs:slice slicing="NAME" key="KEY">{qs:pack(MESSAGES)}</qs:slice> …
</qs:package>
"""

import base64
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from dqlang import ast, host
from dqlang.context import Evaluation
from dqlang.errors import InvalidMessage, XQueryError
from dqlang.functions.packing import Packed, unpacked
from dqlang.runtime.summaries import State, Summary
from dqlang.xdm import documents
from topology.formats.messages import Message, Package
from workers.store.history import History

BAD_PACKAGE = "DQMS0006"
NOT_PACKED = "DQDY0005"

_PACKAGE, _TRIGGER, _SLICE = (f"{{{ast.QS}}}{name}" for name in ("package", "trigger", "slice"))


def unpack(message: Message, slicings: Iterable[str]) -> tuple[Message, Package]:
    """The message in a package, and the slices that came with it. Of two slices with one key, the first counts."""
    package = documents.parse(message.body)
    slices: Package = {slicing: {} for slicing in slicings}
    try:
        [trigger] = unpacked(base64.b64decode(package.findtext(_TRIGGER, "") if package.tag == _PACKAGE else ""))
        for part in package.iterchildren(_SLICE):
            unpacked(content := base64.b64decode(part.text or ""))
            slices[part.attrib["slicing"]].setdefault(part.attrib["key"], content)
    except (ValueError, KeyError):
        problem = f"it is no qs:package with one packed qs:trigger and only slices of {', '.join(slices)}"
        raise InvalidMessage(BAD_PACKAGE, problem) from None
    properties = {"queue": trigger.queue, **trigger.properties}
    inner = replace(
        message, id=trigger.id, body=trigger.body, properties=properties, keys=trigger.keys, time=trigger.time
    )
    return inner, slices


class PackedHistory:
    """A task's history, in which some slicings are replaced by the slices that came with the trigger."""

    def __init__(self, trigger: Message, package: Package, local: History) -> None:
        self.queue, self.dynamic_queue, self.indexed = local.queue, local.dynamic_queue, local.indexed
        self._local = local
        messages: dict[str, Packed] = {}
        self._slices: dict[str, dict[str, list[host.HostMessage]]] = {}
        for slicing, slices in package.items():
            self._slices[slicing] = {
                key: [
                    trigger if one.id == trigger.id else messages.setdefault(one.id, one) for one in unpacked(content)
                ]
                for key, content in slices.items()
            }
        self._renumber(messages.values(), trigger.seqno)
        self._by_seqno: dict[int, host.HostMessage] = {message.seqno: message for message in messages.values()}
        self._by_seqno[trigger.seqno] = trigger

    def summary(self, summary: Summary, key: str, ev: Evaluation) -> State:
        if summary.name not in self._slices:
            return self._local.summary(summary, key, ev)
        return summary.over(self.slice(summary.name, key), ev)

    def with_seqnos(self, seqnos: Iterable[int]) -> list[host.HostMessage]:
        found = (self._by_seqno.get(seqno) or self._local.find(seqno) for seqno in dict.fromkeys(seqnos))
        return [message for message in found if message]

    def slice(self, slicing: str, key: str) -> Sequence[host.HostMessage]:
        if slicing not in self._slices:
            return self._local.slice(slicing, key)
        if key and key not in self._slices[slicing]:
            raise XQueryError(NOT_PACKED, f'the slice "{key}" of {slicing} was not packed with the message')
        return self._slices[slicing].get(key, [])

    def _renumber(self, messages: Iterable[Packed], below: int) -> None:
        """Seqnos from different tasks may be equal, but here they tell messages apart. The trigger stays the newest."""
        for message in sorted(messages, key=lambda message: -message.seqno):
            below = min(message.seqno, below - 1)
            while self._local.find(below):
                below -= 1
            message.seqno = below

"""Gives old messages their keys and their tasks in the new layout."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator

from lxml import etree
from msgspec.structs import replace

from dqlang.context import Evaluation
from dqlang.errors import InvalidMessage, XQueryError
from topology.formats.plan import Address, Plan
from topology.formats.records import Message
from topology.messages.copies import copies_of
from topology.messages.failures import Failures
from topology.messages.retries import failed_message
from topology.messages.routing import Router
from topology.messages.validator import Validator
from topology.model.application import DYNAMIC
from topology.model.compiled import CompiledApplication

_log = logging.getLogger("demaq.change")


class Placer:
    """Changes the messages that it is given. No schema and no limit is checked again: they have been accepted."""

    def __init__(self, compiled: CompiledApplication, plan: Plan, changed: Collection[str]) -> None:
        """The user has `changed` these slicings. In any other, a new key is a new spelling of the old one."""
        self._changed = changed
        self._queues = compiled.application.queues
        self._keys = compiled.code.keys
        self._router = Router(compiled, plan)
        self._application = compiled.application
        self._validator = Validator(compiled)
        self._failures = Failures(compiled.application, self._validator)
        self._mirrors = {
            task: [other for other in plan.addresses() if other.group == task.group and other != task]
            for task in {Address(placement.group, placement.partition) for placement in plan.placements.values()}
        }
        self._keyless: Counter[tuple[str, str, str]] = Counter()

    def place_admitted(self, message: Message) -> Address:
        """For a message that has had its turn. Where its key fails, it is in no slice.

        It does not come back into a slice that it has left, as it would stand there without those that are gone.
        """
        self._rekey_failed(message)
        was_left = message.left
        cuts = {*message.former_cuts, *((name, key) for name, key in message.keys.items() if name in was_left)}
        root = self._rekey(message, self._keyless)
        keys = message.keys.items()
        message.left = tuple(
            name for name, key in keys if (name, key) in cuts or (name in was_left and name not in self._changed)
        )
        message.former_cuts = tuple(sorted(cuts - keys))
        return self._router.address(message, root)

    def place_waiting(self, message: Message) -> tuple[Address, Message]:
        """For a message whose turn is still to come. If its key fails, the error that holds it takes its place."""
        if message.packed:  # Its keys name the slices in its package.
            return self._router.address(message), message
        if original := self._queues[message.queue].original:
            self._rekey(source := replace(message, queue=original), self._keyless)
            message.keys = source.keys
            message.left = tuple(name for name in source.keys if name not in self._queues[message.queue].slicings)
            return self._router.address(message), message
        if message.silent:
            return self.place_admitted(message), message
        self._rekey_failed(message)
        message.keys = message.dynamic_key()
        try:
            self._validator.assign_keys(message)
        except InvalidMessage as refusal:
            message = self._failures.report(message, refusal).message
        return self._router.address(message), message

    def with_followers(self, task: Address, message: Message) -> Iterator[tuple[Address, Message]]:
        """A stored message, and then its mirrors and its copies."""
        yield task, message
        if self._queues[message.queue].is_broadcast:
            yield from ((other, replace(message, is_mirror=True, failed=None)) for other in self._mirrors[task])
        for copy in copies_of(message, self._application):
            if self._queues[copy.queue].keeps_history:
                yield from self.with_followers(self._router.address(copy), copy)

    def place_dynamic_queue(self, name: str) -> Address:
        return self._router.address(Message("", DYNAMIC, b"", {"queue": name}, {DYNAMIC: name}, "0", 0))

    def warn_of_failed_keys(self) -> None:
        for (slicing, queue, code), number in self._keyless.items():
            _log.warning("the key of %s fails with %s for %d of %s; they are in no slice", slicing, code, number, queue)

    def _rekey_failed(self, error: Message) -> None:
        """`history` and `retry --key` find an error by the keys of the message that failed in its turn."""
        kept = error.failed
        if kept is None or not kept.seqno or kept.packed is not None or kept.queue not in self._queues:
            return
        if (failed := failed_message(error)) and failed.body:
            failed.queue = self._queues[kept.queue].original or kept.queue
            self._rekey(failed, Counter())
            kept.keys = failed.keys

    def _rekey(self, message: Message, keyless: Counter[tuple[str, str, str]]) -> etree._Element | None:
        message.keys = message.dynamic_key()
        members = (message.queue, *self._queues[message.queue].copies)
        slicings = [(slicing, member) for member in members for slicing in self._queues[member].slicings]
        evaluation = Evaluation(message, None, message.sent)
        for slicing, member in slicings:
            try:
                if (key := self._keys[slicing, member](evaluation)) is not None:
                    message.keys[slicing] = key
            except XQueryError as error:
                keyless[slicing, message.queue, error.code] += 1
        return evaluation.root() if slicings else None

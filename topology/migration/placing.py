"""Gives old messages their keys and their tasks in the new layout."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from dqlang.context import Evaluation
from dqlang.errors import InvalidMessage, XQueryError
from dqlang.xdm.shapes import Content
from topology.formats.commands import AdmitCommand, Command, EnqueueEntry, MessageCommand, RetryRule
from topology.formats.messages import FailedRule, Message
from topology.formats.plan import Address, Plan
from topology.messages.copies import copies_of, mirror_of
from topology.messages.failures import Failures
from topology.messages.retries import failed_message, failed_step, with_failed_message
from topology.messages.routing import Router
from topology.messages.validator import Validator
from topology.model.compiled import CompiledApplication

_log = logging.getLogger("demaq.change")


class Placer:
    """A placer gives messages new keys and tasks. No schema and no limit is checked again: they have been accepted."""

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

    def place_admitted(self, message: Message) -> tuple[Address, Message]:
        """Places a message that has been admitted. Where its key fails, it is in no slice.

        It does not come back into a slice that it was cut from, as it would stand there without those that are gone.
        """
        was_cut = message.cut_from
        cuts = {*message.former_cuts, *((name, key) for name, key in message.keys.items() if name in was_cut)}
        message, content = self._rekeyed(self._with_rekeyed_failure(message), self._keyless)
        keys = message.keys.items()
        cut_from = tuple(
            name for name, key in keys if (name, key) in cuts or (name in was_cut and name not in self._changed)
        )
        message = replace(message, cut_from=cut_from, former_cuts=tuple(sorted(cuts - keys)))
        return self._router.address(message, content), message

    def place_waiting(self, command: Command) -> tuple[Address, Command]:
        """Places a command that has not been applied. If its message's key fails, the error takes its place."""
        if isinstance(command, EnqueueEntry):  # It gets its keys when it is applied.
            return self._router.route(command)
        if not isinstance(command, MessageCommand) or (
            isinstance(command, AdmitCommand | RetryRule) and command.package
        ):
            return self._router.route(command)  # The keys of an unpacked message name the slices in its package.
        message = command.message
        if original := self._queues[message.queue].original:
            source, _ = self._rekeyed(replace(message, queue=original), self._keyless)
            return self._router.route(replace(command, message=replace(message, keys=source.keys, cut_from=())))
        if message.is_silent:
            task, message = self.place_admitted(message)
            return task, replace(command, message=message)
        command = replace(command, message=replace(self._with_rekeyed_failure(message), keys=message.dynamic_key()))
        try:
            self._validator.assign_keys(command.message)
        except InvalidMessage as refusal:
            return self._router.route(self._failures.report_step(failed_step(command), refusal))
        return self._router.route(command)

    def with_mirrors_and_copies(self, task: Address, message: Message) -> Iterator[tuple[Address, Message]]:
        """Yields a stored message, and then its mirrors and its copies."""
        yield task, message
        if self._queues[message.queue].is_broadcast:
            yield from ((other, mirror_of(message)) for other in self._mirrors[task])
        for copy in copies_of(message, self._application):
            if self._queues[copy.queue].keeps_history:
                yield from self.with_mirrors_and_copies(self._router.address(copy), copy)

    def place_dynamic_queue(self, name: str) -> Address:
        return self._router.dynamic_queue(name)

    def warn_of_failed_keys(self) -> None:
        for (slicing, queue, code), number in self._keyless.items():
            _log.warning("the key of %s fails with %s for %d of %s; they are in no slice", slicing, code, number, queue)

    def _with_rekeyed_failure(self, error: Message) -> Message:
        """`history` and `retry --key` find an error by the keys of the admitted message that failed."""
        step, failed = error.failed_step, failed_message(error)
        if not (step and failed and failed.seqno and failed.body and failed.queue in self._queues):
            return error
        if isinstance(step, FailedRule) and step.package:
            return error
        rekeyed, _ = self._rekeyed(
            replace(failed, queue=self._queues[failed.queue].original or failed.queue), Counter()
        )
        return with_failed_message(error, replace(step.message, keys=rekeyed.keys))

    def _rekeyed(self, message: Message, keyless: Counter[tuple[str, str, str]]) -> tuple[Message, Content | None]:
        message = replace(message, keys=message.dynamic_key())
        members = (message.queue, *self._queues[message.queue].copies)
        slicings = [(slicing, member) for member in members for slicing in self._queues[member].slicings]
        evaluation = Evaluation(message, None, message.sent)
        for slicing, member in slicings:
            try:
                if (key := self._keys[slicing, member](evaluation)) is not None:
                    message.keys[slicing] = key
            except XQueryError as error:
                keyless[slicing, message.queue, error.code] += 1
        return message, evaluation.content

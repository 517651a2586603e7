"""Says what a rename means for the topics that are named after a queue."""

from collections.abc import Container, Iterator

from topology.kafka.deployment import Deployment
from topology.messages.renaming import Renaming
from topology.migration.change import Change
from topology.model.compiled import CompiledApplication
from topology.plans.topics import Topics


def renamed_topics(old: Deployment, new: Deployment, renaming: Renaming) -> dict[str, str]:
    """For each topic that a renamed queue may get, the one whose settings it takes over."""
    kinds = (Topics.history, Topics.outbox, Topics.default_output)
    return {kind(new.topics, to): kind(old.topics, name) for name, to in renaming.queues.items() for kind in kinds}


def rename_notes(
    topics: Topics, change: Change, compiled: CompiledApplication, existing: Container[str]
) -> Iterator[str]:
    """Tells the operator which producers and consumers have to move."""
    inputs, outputs = topics.inputs(compiled), topics.outputs(compiled)
    for old, new in sorted(change.renaming.queues.items()):
        if (topic := change.new.renames.inputs.get(old)) and topic != inputs.get(new):
            yield f"{new} also reads {topic}, for as long as it is declared `formerly {old}`"
        if (topic := topics.default_output(old)) in existing and outputs.get(new) == topics.default_output(new):
            yield (
                f"{new} writes to {outputs[new]}, and {topic} only keeps what it has; move its consumers, "
                f'or declare {new} with `interface "kafka" topic "{topic}"`'
            )

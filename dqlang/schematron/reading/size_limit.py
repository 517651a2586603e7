"""The limits on the size of a rule set, which includes and abstract patterns can multiply."""

from dqlang.errors import Error, Position
from dqlang.schematron.reading.sources import RuleSetElement

MAX_ELEMENTS = 200_000
MAX_TEXT = 20_000_000
"""The characters of all attributes and texts."""
MAX_REFERENCE_DEPTH = 50
"""The files, or the abstract rules, in a chain in which each names the next."""
MAX_VARIABLES = 300
"""The `xsl:variable` children of one element. Each nests the expressions behind it."""


class RuleSetTooLarge(Error):
    """An error that ends the reading of a rule set at once, where other errors end only a part of it."""

    def __init__(self, excess: str, position: Position) -> None:
        super().__init__(f"the rule set has more than {excess} once its includes and abstract parts are expanded")
        self.position = position


class SizeLimit:
    """A size limit counts what one pass over a rule set produces."""

    def __init__(self) -> None:
        self._elements = 0
        self._characters = 0

    def count_element(self, element: RuleSetElement) -> None:
        """Counts an element without its children."""
        self._elements += 1
        if self._elements > MAX_ELEMENTS:
            raise RuleSetTooLarge(f"{MAX_ELEMENTS:,} elements", element.position)
        texts = (*element.attributes.values(), *(part for part in element.content if isinstance(part, str)))
        self.count_text(sum(map(len, texts)), element.position)

    def count_text(self, characters: int, position: Position) -> None:
        self._characters += characters
        if self._characters > MAX_TEXT:
            raise RuleSetTooLarge(f"{MAX_TEXT:,} characters", position)


def check_chain(
    chain: tuple[RuleSetElement, ...], target: RuleSetElement, reference: RuleSetElement, name: str
) -> None:
    """Refuses a reference to an element that is being expanded, and one at the end of too long a chain."""
    if any(target is one for one in chain):
        raise reference.error(f"{reference} leads in a circle back to {name}")
    if len(chain) > MAX_REFERENCE_DEPTH:
        raise reference.error(f"{reference} is nested deeper than {MAX_REFERENCE_DEPTH} levels")

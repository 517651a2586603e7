"""A message with placeholders, compiled to a format string so that making one builds no tree."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from xml.sax.saxutils import escape

from lxml import etree

from demaq.tools.load.values import RandomSource, ValueGenerator
from dqlang.errors import Error, suggestion
from dqlang.xdm import documents

MOST_REPETITIONS = 1_000_000

_END = "<?repeat end?>"
"""Put behind each repeated element, so that the serialized message shows where that ends."""
_INSTRUCTION = re.compile(r"<\?repeat(?=[\s?]).*?\?>", re.DOTALL)
_TOKEN = re.compile("(" + _INSTRUCTION.pattern + r'|\{\{|\}\}|\{[^{}<>"]*\}|[{}])', re.DOTALL)
_REPEAT = re.compile(r"<\?repeat\s+(\d{1,18})(?:\s+(\d{1,18}))?\s*\?>")
_ESCAPES = {'"': "&quot;", "\n": "&#10;", "\r": "&#13;", "\t": "&#9;"}


def as_markup(text: str) -> str:
    """Escapes the text so that it reads back the same, both in an element and in an attribute."""
    return escape(text, _ESCAPES)


@dataclass
class MessageTemplate:
    """A message, or an element that is repeated in one. Each of its values is drawn once and holds all through it."""

    least: int = 1
    most: int = 1
    text: str = ""
    """A format string. Its numbered fields stand for the repeated parts, and its named ones for the values."""
    values: dict[str, ValueGenerator] = field(default_factory=dict)
    parts: list["MessageTemplate"] = field(default_factory=list)

    @property
    def repetitions(self) -> int:
        """The most repeated elements that one filling can hold."""
        return sum(part.most * (1 + part.repetitions) for part in self.parts)

    def fill(self, randomness: RandomSource, given: Mapping[str, str]) -> str:
        drawn = dict(given)
        for name, value in self.values.items():
            if name not in drawn:
                drawn[name] = value.draw(randomness)
        return self.text.format(*[part.repeat(randomness, drawn) for part in self.parts], **drawn)

    def repeat(self, randomness: RandomSource, given: Mapping[str, str]) -> str:
        return "".join([self.fill(randomness, given) for _ in range(randomness.random.randint(self.least, self.most))])


def compile_template(message: etree._Element, values: Mapping[str, ValueGenerator]) -> MessageTemplate:
    own = documents.parse(etree.tostring(message, with_tail=False))
    etree.strip_tags(own, etree.Comment)
    _drop_indentation(own)
    _close_repeats(own)
    template = _parse(MessageTemplate(), iter(_TOKEN.split(etree.tostring(own, encoding="unicode"))), values)
    if template.repetitions > MOST_REPETITIONS:
        raise Error(f"the message could have more than {MOST_REPETITIONS:,} repeated elements")
    return template


def _drop_indentation(message: etree._Element) -> None:
    for element in message.iter("*"):
        if len(element) and not "".join([element.text or "", *(child.tail or "" for child in element)]).strip(
            " \t\r\n"
        ):
            element.text = None
            for child in element:
                child.tail = None


def _close_repeats(message: etree._Element) -> None:
    for instruction in message.xpath("//processing-instruction('repeat')"):
        _repetition(str(instruction))  # Refuses one that could be taken for an end.
        repeated = instruction.getnext()
        if repeated is None or not isinstance(repeated.tag, str):
            raise Error("<?repeat?> must stand before the element to repeat")
        end = etree.ProcessingInstruction("repeat", "end")
        end.tail, repeated.tail = repeated.tail, None
        repeated.addnext(end)


def _parse(template: MessageTemplate, tokens: Iterator[str], values: Mapping[str, ValueGenerator]) -> MessageTemplate:
    for token in tokens:
        if token == _END:
            break
        if _INSTRUCTION.match(token):
            template.text += f"{{{len(template.parts)}}}"
            template.parts.append(_parse(_repetition(token), tokens, values))
            continue
        if token in ("{", "}"):
            raise Error(f"a single {token} is no placeholder; write {token * 2} for the character")
        if token.startswith("{") and token != "{{":
            name = token[1:-1]
            if name not in values:
                raise Error(f"no value is named {name}{suggestion(name, values)}")
            template.values[name] = values[name]
        template.text += token
    return template


def _repetition(instruction: str) -> MessageTemplate:
    if bounds := _REPEAT.fullmatch(instruction):
        least, most = int(bounds[1]), int(bounds[2] or bounds[1])
        if least <= most:
            return MessageTemplate(least, most)
    raise Error(f"expected <?repeat COUNT?> or <?repeat LEAST MOST?>, not {instruction}")

"""Cuts an element out of its envelope without changing its canonical form, on which a signature rests.

lxml declares all namespaces in scope on an element that it serializes, and its own clean-up knows neither prefixes in
values nor the difference between an element's declarations and inherited ones. So this module works on lxml's output,
in which `<` and `>` always are markup, except in comments and processing instructions.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import takewhile
from typing import cast

from lxml import etree

_TOKEN = re.compile(
    r"<!--.*?-->|<\?.*?\?>|(?P<end></)[^>]*>|<(?P<name>[^\s/>]+)(?P<attributes>[^>]*)>|(?P<text>[^<]+)", re.DOTALL
)
_ATTRIBUTE = re.compile(r' ([^ =]+)="([^"]*)"')
_QNAME = re.compile(r"(?<![\w.-])(?<![\w.-]:)([\w.-]++):(?:\*|[^\W\d][\w.-]*+(?!:))")
"""Finds the prefix in `t:price`, `t:item[3]` and `/t:a/child::t:b`, and none in `urn:isbn:1`."""
_FEW = 20
_WHOLE_QNAME = re.compile(r"\s*[\w.-]+:[\w.-]+\s*")

_PrefixFinder = Callable[[str], Iterable[str]]


def standalone(element: etree._Element, framing: Collection[str] = (), *, reads_values: bool = True) -> bytes:
    """The element in UTF-8, with its own namespace declarations and the inherited ones that it uses.

    A prefix in a value counts as a use. For the `framing` namespaces, it counts only if the whole value is a name.
    Without `reads_values`, it counts only in `xsi:type` and in a signature's `PrefixList`.
    """
    text = etree.tostring(element, encoding="unicode", with_tail=False)
    scope = {prefix or "": uri for prefix, uri in element.nsmap.items()}
    inherited = scope.keys() - _declared_on(element)
    strict = {prefix for prefix in inherited if scope[prefix] in framing}
    in_value = partial(_in_value, strict=strict) if reads_values else lambda _: ()
    unused = inherited - _used(text, inherited, in_value) if inherited else set()
    if scope.get("") == "":
        unused.add("")
    end = text.index(">")
    start_tag = _ATTRIBUTE.sub(lambda found: "" if _declares(found[1]) in unused else found[0], text[:end])
    return (start_tag + text[end:]).encode()


def redeclared(markup: bytes, prefix: str, uri: str) -> bytes:
    """An element that lxml has serialized, with this binding of a prefix in place of any that its start tag has."""
    end = markup.index(b">")
    start_tag = _ATTRIBUTE.sub(lambda found: "" if _declares(found[1]) == prefix else found[0], markup[:end].decode())
    name, *rest = re.split(r"(?=[ /])", start_tag, maxsplit=1)
    return f'{name} xmlns{prefix and ":"}{prefix}="{uri}"{"".join(rest)}'.encode() + markup[end:]


def _declared_on(element: etree._Element) -> set[str]:
    events = takewhile(lambda event: event[0] == "start-ns", etree.iterwalk(element, ("start-ns", "start")))
    return {cast(tuple[str, str], binding)[0] for _, binding in events}


def _declares(attribute: str) -> str | None:
    """The prefix that an attribute of this name declares, which is empty for the default namespace."""
    first, _, prefix = attribute.partition(":")
    return prefix if first == "xmlns" else None


def _used(text: str, prefixes: set[str], in_value: _PrefixFinder) -> set[str]:
    """Those of the prefixes that the markup uses at a place where no descendant has declared them again."""
    wanted = prefixes
    if len(prefixes) <= _FEW and "PrefixList" not in text:  # A search is much faster than the walk.
        wanted = {prefix for prefix in prefixes if not prefix or _is_mentioned(prefix, text)}
    missing = set(wanted)
    visible: list[set[str]] = []
    for token in _TOKEN.finditer(text):
        if not missing:
            break
        if token["end"]:
            visible.pop()
        elif value := token["text"]:
            missing -= visible[-1].intersection(in_value(value))
        elif name := token["name"]:
            attributes = _ATTRIBUTE.findall(token["attributes"])
            declared = {_declares(attribute) for attribute, _ in attributes} - {None}
            here = (visible[-1] - declared if declared else visible[-1]) if visible else wanted
            missing -= here.intersection(_in_tag(name, attributes, in_value))
            if not token["attributes"].endswith("/"):
                visible.append(here)
    return wanted - missing


def _is_mentioned(prefix: str, text: str) -> bool:
    literal = re.escape(f"{prefix}:")
    return bool(re.search(rf"{literal}(?<!\w{literal})", text))


def _in_tag(name: str, attributes: list[tuple[str, str]], in_value: _PrefixFinder) -> Iterator[str]:
    yield name.rpartition(":")[0]
    for attribute, value in attributes:
        if _declares(attribute) is not None:
            continue
        prefix, _, local = attribute.rpartition(":")
        if prefix:
            yield prefix
        if prefix and local == "type":  # Without a prefix, `xsi:type` names a type of the default namespace.
            yield value.strip().rpartition(":")[0]
        if attribute == "PrefixList" and name.endswith("InclusiveNamespaces"):  # Exclusive C14N signs these too.
            yield from (listed.removeprefix("#default") for listed in value.split())
        yield from in_value(value)


def _in_value(value: str, strict: set[str]) -> set[str]:
    if ":" not in value:
        return set()
    found = set(_QNAME.findall(value))
    return found if _WHOLE_QNAME.fullmatch(value) else found - strict

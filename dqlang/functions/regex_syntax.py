"""Translates the regular expressions of XPath (Functions and Operators 5.6.1) for the `regex` package."""

import functools
from dataclasses import dataclass

import regex

from dqlang.errors import XQueryError
from dqlang.xdm.characters import NAME_PART, NAME_START

MAX_EXPANDED_SIZE = 100_000
"""The engine unrolls the mandatory part of a counted repetition, so `(a{1000}){1000}` is a million atoms."""

_CLASS_MEMBERS = {
    "s": r" \t\n\r",
    "d": r"\p{Nd}",
    "w": r"\p{L}\p{M}\p{N}\p{S}",
    "i": f":{NAME_START}",
    "c": f":{NAME_PART}",
}
_MULTI_CHARACTER_ESCAPES = {
    **{letter: f"[{members}]" for letter, members in _CLASS_MEMBERS.items()},
    **{letter.upper(): f"[^{members}]" for letter, members in _CLASS_MEMBERS.items()},
}
_SINGLE_CHARACTER_ESCAPES = {
    "n": "\n",
    "r": "\r",
    "t": "\t",
    **{character: character for character in r"\|.?*+(){}-[]^$"},
}
_CATEGORY = regex.compile(r"L[ultmo]?|M[nce]?|N[dlo]?|P[cdseifo]?|Z[slp]?|S[mcko]?|C[cfon]?")
_BLOCK = regex.compile(r"Is([A-Za-z0-9-]+)")
_PROPERTY = regex.compile(r"\{([^}]*)\}")
_QUANTIFIER = regex.compile(r"(?:[?*+]|\{([0-9]{1,18})(?:,([0-9]{1,18})?)?\})(\??)")
_SPACE_OR_ESCAPE_OR_BRACKET = regex.compile(r"\\[ \t\n\r]*[^ \t\n\r]|[ \t\n\r\[\]]")
_PRIVATE_USE = r"\ue000-\uf8ff\U000f0000-\U0010ffff"
_LARGEST_COUNT = 2**31 - 1
_LONG_TEXT = 128 * 1024
_STEP = "(?:|(?!))"
"""Matches the empty string. The engine looks at its timeout every few hundred steps, and backs out of a whole
repetition in one step unless this follows it. In a long text it would run far past the timeout."""


@dataclass(frozen=True, slots=True)
class Expression:
    """A translated regular expression."""

    pattern: regex.Pattern[str]
    parents: tuple[int, ...]
    """For each group, the number of the group that encloses it. Group 0 is the whole match."""
    matches_empty: bool


def translate(pattern: str, flags: str, text: str) -> Expression:
    """Compiles a pattern. `text` is the string that it will be matched against."""
    return _translated(pattern, flags, _STEP if len(text) > _LONG_TEXT else "")


@functools.lru_cache(maxsize=512)
def _translated(pattern: str, flags: str, after_repetition: str) -> Expression:
    if flags.strip("smixq"):
        raise XQueryError("FORX0001", f"{flags!r} is not a combination of the flags s, m, i, x and q")
    parents = [0]
    if "q" in flags:
        source = "".join(map(_literal, pattern))
    else:
        translator = _Translator(_without_spaces(pattern) if "x" in flags else pattern, flags, after_repetition)
        source, parents = translator.whole(), translator.parents
    try:
        # Version 1 has nested sets; its full case folding, by which ß matches SS, is turned off.
        compiled = regex.compile(f"(?-f:{source})", regex.V1 | (regex.I if "i" in flags else 0), cache_pattern=False)
    except regex.error as error:
        raise XQueryError("FORX0002", f"invalid regular expression {pattern!r}: {error}") from None
    return Expression(compiled, tuple(parents), compiled.search("") is not None)


def _without_spaces(pattern: str) -> str:
    """The `x` flag: white space counts only inside a character class."""
    depth = 0

    def keep(match: regex.Match[str]) -> str:
        nonlocal depth
        depth += {"[": 1, "]": -1}.get(match[0], 0)
        return match[0] if depth > 0 else "".join(match[0].split())

    return _SPACE_OR_ESCAPE_OR_BRACKET.sub(keep, pattern)


def _literal(character: str) -> str:
    return character if character.isalnum() else f"\\U{ord(character):08x}"


class _Translator:
    """A recursive descent over the grammar of XML Schema 1.1, appendix G, with the additions of XPath."""

    def __init__(self, pattern: str, flags: str, after_repetition: str) -> None:
        self.parents = [0]
        self._pattern = pattern
        self._flags = flags
        self._after_repetition = after_repetition
        self._at = 0
        self._open_groups = [0]
        self._size = 0

    def whole(self) -> str:
        source = self._branches()
        if self._peek():
            raise self._invalid("a ')' closes no group")
        return source

    def _invalid(self, reason: str) -> XQueryError:
        return XQueryError("FORX0002", f"invalid regular expression {self._pattern!r}: {reason}")

    def _peek(self, length: int = 1) -> str:
        return self._pattern[self._at : self._at + length]

    def _take(self) -> str:
        character = self._peek()
        if not character:
            raise self._invalid("it ends too soon")
        self._at += 1
        return character

    def _skip(self, text: str) -> bool:
        found = self._pattern.startswith(text, self._at)
        self._at += len(text) * found
        return found

    def _branches(self) -> str:
        parts = []
        while self._peek() not in ("", ")"):
            parts.append("|" if self._skip("|") else self._piece())
        return "".join(parts)

    def _piece(self) -> str:
        size_before = self._size
        self._size += 1
        source = self._atom()
        if quantifier := _QUANTIFIER.match(self._pattern, self._at):
            self._at = quantifier.end()
            least, most, lazy = int(quantifier[1] or 1), quantifier[2], quantifier[3]
            if most and int(most) < least:
                raise self._invalid(f"the counts in {quantifier[0]} are out of order")
            self._size += (self._size - size_before) * max(least - 1, 0)
            source += f"{{{least},}}{lazy}" if most and int(most) > _LARGEST_COUNT else quantifier[0]
            source += self._after_repetition
        if self._size > MAX_EXPANDED_SIZE:
            raise XQueryError("DQLM0003", f"a regular expression expands to more than {MAX_EXPANDED_SIZE:,} atoms")
        return source

    def _atom(self) -> str:
        match character := self._take():
            case "(":
                return self._group()
            case "[":
                return self._character_class()
            case ".":
                return "(?s:.)" if "s" in self._flags else r"[^\n\r]"
            case "^":
                return r"(?:\A|(?<=\n)(?!\Z))" if "m" in self._flags else r"(?:\A)"
            case "$":
                return r"(?:(?=\n)|(?<!\n)\Z)" if "m" in self._flags else r"(?:\Z)"
            case "\\" if "1" <= self._peek() <= "9":
                return self._back_reference()
            case "\\":
                escaped = self._escape()
                return _literal(escaped) if len(escaped) == 1 else f"(?-i:{escaped})"
            case "?" | "*" | "+" | "{" | "}" | "]":
                raise self._invalid(f"{character!r} at position {self._at} must be escaped")
        return _literal(character)

    def _group(self) -> str:
        if self._skip("?:"):
            source = f"(?:{self._branches()})"
        else:
            self.parents.append(self._open_groups[-1])
            self._open_groups.append(len(self.parents) - 1)
            source = f"({self._branches()})"
            self._open_groups.pop()
        if not self._skip(")"):
            raise self._invalid("a '(' is not closed")
        return source

    def _back_reference(self) -> str:
        number = int(self._take())
        while "0" <= self._peek() <= "9" and number * 10 + int(self._peek()) < len(self.parents):
            number = number * 10 + int(self._take())
        if number >= len(self.parents) or number in self._open_groups:
            raise self._invalid(f"\\{number} refers to no group that is closed before it")
        return rf"(?:(?({number})\g<{number}>))"  # A group that took no part matches the empty string.

    def _escape(self) -> str:
        """Reads an escape: the one character that it stands for, or a set in brackets."""
        letter = self._take()
        if letter in "pP":
            return f"[{'^' * (letter == 'P')}{self._property()}]"
        if meaning := _SINGLE_CHARACTER_ESCAPES.get(letter) or _MULTI_CHARACTER_ESCAPES.get(letter):
            return meaning
        raise self._invalid(f"\\{letter} is not an escape")

    def _property(self) -> str:
        if braces := _PROPERTY.match(self._pattern, self._at):
            self._at = braces.end()
            if _CATEGORY.fullmatch(braces[1]):
                return rf"\p{{gc={braces[1]}}}"
            if block := _BLOCK.fullmatch(braces[1]):
                return _PRIVATE_USE if block[1] == "PrivateUse" else rf"\p{{Block={block[1]}}}"
        raise self._invalid(r"\p needs a Unicode category or block in braces")

    def _character_class(self) -> str:
        negated = self._skip("^")
        characters: list[str] = []
        sets: list[str] = []
        while self._peek() != "]" and self._peek(2) != "-[":
            self._class_member(characters, sets)
        if not characters and not sets:
            raise self._invalid("a character class is empty")
        if sets and "i" in self._flags:  # The flag extends characters and ranges, but no escape such as \p{Lu}.
            source = f"(?:(?-i:[{''.join(sets)}])" + (f"|[{''.join(characters)}])" if characters else ")")
            source = f"(?:(?!{source})(?s:.))" if negated else source
        else:
            source = f"[{'^' * negated}{''.join(characters + sets)}]"
        if self._skip("-["):
            source = f"(?:(?!{self._character_class()}){source})"
        if not self._skip("]"):
            raise self._invalid("a subtraction must end its character class")
        return source

    def _class_member(self, characters: list[str], sets: list[str]) -> None:
        bare_hyphen = self._peek() == "-"
        first = self._class_character()
        if len(first) > 1:
            sets.append(first)
        elif self._peek() == "-" and self._peek(2) not in ("-]", "-[") and self._peek(3) != "--[":
            self._take()
            bare_hyphen |= self._peek() == "-"
            last = self._class_character()
            if bare_hyphen or len(last) > 1 or last < first:
                raise self._invalid(
                    f"the range that ends at position {self._at} is not from a character to a later one"
                )
            characters.append(f"{_literal(first)}-{_literal(last)}")
        else:
            characters.append(_literal(first))

    def _class_character(self) -> str:
        character = self._take()
        if character == "[":
            raise self._invalid(f"'[' at position {self._at} must be escaped")
        return self._escape() if character == "\\" else character

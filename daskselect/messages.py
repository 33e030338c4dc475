"""The wording of errors and notes. Options are data, which each interface spells its own way."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

LONGEST_VALUE = 60  # characters; enough to recognise a value without flooding a terminal
LISTED_COLUMNS = 12
LISTED_NAMES = 20
JOINERS = "\u200c\u200d"  # invisible, but part of ordinary spelling in Persian and in emoji

WEB = "http://", "https://"
# A password may hold a slash or an at sign. Digits between a colon and a slash are a port.
LOGIN = re.compile(r"(?<=://)(?:[^/@\s]*:(?!\d+/)[^@]*)?[^/]*@")
QUERY = re.compile(r"\?[^/]*=.*")  # off the web, a question mark alone is a wildcard
URL = re.compile(r"\w+://[^\s'\"]+")


class Option(NamedTuple):
    """A keyword, with the value to give it. `...` stands for one of the user's choice."""

    name: str
    value: Any = None

    def __str__(self) -> str:
        if self.value is None:
            return self.name
        return f"{self.name}={'...' if self.value is ... else repr(self.value)}"


class Either(NamedTuple):
    """Advice whose words differ between Python and the command."""

    python: str
    command: str | Option

    def __str__(self) -> str:
        return self.python


class Message(str):
    """Text that keeps its parts. Pass it to an exception or a warning as any other text.

    Examples
    --------
    >>> message = Message("Leave it out with ", Option("exclude", ["id"]), ".")
    >>> print(message)
    Leave it out with exclude=['id'].
    >>> message.spelled(lambda option: f"--{option.name} {option.value[0]}")
    'Leave it out with --exclude id.'
    """

    parts: tuple[str | Option | Either, ...]

    def __new__(cls, *parts: str | Option | Either) -> Message:
        flat = [each for part in parts for each in getattr(part, "parts", [part])]
        message = super().__new__(cls, "".join(map(str, flat)))
        message.parts = tuple(flat)
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.parts, vars(self)

    def spelled(self, spell: Callable[[Any], str]) -> str:
        """The text, with each `Option` and `Either` as `spell` writes it."""
        return "".join(part if isinstance(part, str) else spell(part) for part in self.parts)


SPELLING: ContextVar[Callable[[Message], str]] = ContextVar("spelling", default=str)
"""How a report writes a message. The command sets its own way."""


def message_of(error: BaseException) -> Message:
    """The error's text, with its options if it was given any."""
    given = error.args[0] if len(error.args) == 1 else None
    return given if isinstance(given, Message) else Message(str(error))


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], limit: int = LISTED_NAMES) -> str:
    """Join names as "a, b and c", or as "a, b and 7 more"."""
    more = len(names) - limit
    parts = [*names[:limit], f"{more:,} more"] if more > 1 else names
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def printable(text: str) -> str:
    """Show control characters as escapes, so that a name cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(c if _is_harmless(c) else repr(c)[1:-1] for c in text)


def _is_harmless(character: str) -> bool:
    is_space = unicodedata.category(character) == "Zs"
    return character.isprintable() or is_space or character in JOINERS


def hide_credentials(message: str) -> str:
    """The message, without the logins and signed queries of the URLs in it."""
    return URL.sub(lambda found: without_credentials(found[0]), message)


def without_credentials(url: str) -> str:
    if "://" not in url:
        return url
    url = LOGIN.sub("", url)
    return url.partition("?")[0] if any(map(url.__contains__, WEB)) else QUERY.sub("", url)


def shown(value: str) -> str:
    """A user's value in quotes, cut short if it is long."""
    return repr(value if len(value) <= LONGEST_VALUE else value[:LONGEST_VALUE] + "...")


def describe_counts(counts: Mapping[str, int]) -> str:
    """Such as `'age' (3), 'pay' (1)`, the largest first."""
    listed = [f"{name!r} ({n:,})" for name, n in Counter(counts).most_common(LISTED_COLUMNS)]
    more = len(counts) - len(listed)
    return ", ".join(listed) + (f" and {more:,} more columns" if more else "")


def refusal(*parts: str | Option | Either) -> ValueError:
    """The error for bad input, in words that keep their options."""
    return ValueError(Message(*parts))


def or_exclude(name: str) -> Message:
    """The end of a sentence of advice on a column."""
    return Message(", or leave it out with ", Option("exclude", [name]), ".")


def must_be(option: str, expected: str, value: object) -> ValueError:
    return refusal(Option(option), " must be ", expected, f"; got {value!r}.")


def as_known(name: str, known: Collection[str]) -> str:
    """The one known name that differs from this only in case. Failing that, the name itself.

    >>> as_known("price", ["Price"]), as_known("price", ["Price", "PRICE"])
    ('Price', 'price')
    """
    if name in known:
        return name
    alike = [each for each in known if each.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else name


def find_names(names: str | Iterable[str], known: Sequence[str], option: str) -> list[int]:
    """The position of each name among the known ones, or an error with the nearest."""
    position = {name: number for number, name in enumerate(known)}
    wanted = list(dict.fromkeys([names] if isinstance(names, str) else names))
    for name in wanted:
        if name not in position:
            folded = {each.casefold(): each for each in known}
            close = [folded[m] for m in difflib.get_close_matches(str(name).casefold(), folded)]
            listed = ", ".join(map(repr, close or known[:20]))
            more = ", ..." if len(known) > 20 else "."
            hint = f"Did you mean {listed}?" if close else f"The names are {listed}{more}"
            raise refusal(Option(option), f": there is no column named {name!r}. {hint}")
    return [position[name] for name in wanted]

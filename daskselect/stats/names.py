"""Look names up, and suggest the nearest to a mistyped one."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence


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
            raise ValueError(f"{option}: there is no column named {name!r}. {hint}")
    return [position[name] for name in wanted]

"""How the training rows were read, so that new rows are read alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from .terms.categories import is_number


@dataclass(frozen=True)
class Conventions:
    na_values: Sequence[str] = field(default_factory=list)  # numbers are in Python's notation too
    decimal_comma: bool = False  # then 1.234 in a new file may mean 1234
    from_text: bool = False  # a text file, in which `NA` may mean missing
    # For each column of labels, whether it held text. If it held numbers, 1.10 is the label 1.1.
    is_text: Mapping[str, bool] = field(default_factory=dict)
    time_zones: Mapping[str, str] = field(default_factory=dict)  # of dates whose type had one

    def to_json(self) -> dict[str, Any]:
        """Zones are written only if there are any, so that earlier readers open the other files."""
        return {name: each for name, each in asdict(self).items() if each or name != "time_zones"}

    def require_same_zones(self, other: Conventions, problem: str) -> None:
        for name, zone in self.time_zones.items():
            if other.time_zones.get(name, zone) != zone:
                zones = f"{name!r} is in the time zones {zone} and {other.time_zones[name]}"
                raise ValueError(f"{problem}: {zones}. Convert it to the first, and scan again.")

    def renamed(self, names: Mapping[str, str]) -> Conventions:
        return replace(self, time_zones={names.get(k, k): v for k, v in self.time_zones.items()})

    @property
    def na_numbers(self) -> list[float]:
        return sorted({float(code) for code in self.na_values if is_number(code)})

    def __add__(self, other: Conventions) -> Conventions:
        return Conventions(
            sorted({*self.na_values, *other.na_values}),
            self.decimal_comma or other.decimal_comma,
            self.from_text or other.from_text,
            {**other.is_text, **self.is_text} | {k: v for k, v in other.is_text.items() if v},
            {**other.time_zones, **self.time_zones},
        )

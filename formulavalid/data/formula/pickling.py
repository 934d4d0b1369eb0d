"""patsy's transforms and contrasts refuse to be pickled, though they hold only plain values."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class _Portable:
    value: Any

    def __reduce__(self) -> tuple[object, ...]:
        return _rebuild, (type(self.value), vars(self.value))


def _rebuild(kind: Any, state: dict[str, Any]) -> Any:
    value = kind.__new__(kind)
    vars(value).update(state)
    return value


def portable(value: Any) -> Any:
    """Something that pickles, and loads as a copy of `value`."""
    return _Portable(value) if type(value).__module__.startswith("patsy") else value

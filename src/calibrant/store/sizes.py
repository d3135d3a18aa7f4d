"""The named sizes of one stored object, which its fields and its parts must agree on."""

import math
from collections.abc import Callable, Mapping

# A number, a name, a sum of products such as "2 * labels + 1", or "_" for any size.
type Size = int | str


class Misfit(ValueError):
    """Stored data is not as it was declared."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Misfit(complaint)


class Sizes(dict[str, int]):
    """A name gets its value where it is first met. Rules wait until their names have values."""

    def __init__(self) -> None:
        super().__init__()
        self._waiting: list[Callable[[], bool]] = []
        self._parts: list[Sizes] = []

    def match(self, size: Size, found: int, what: str = "a size") -> None:
        """Insist that `size` is `found`."""
        if size != "_":
            self._try(lambda: self._matched(size, int(found), what))

    def when_known(self, size: Size, check: Callable[[int], None]) -> None:
        def rule() -> bool:
            if (value := _value(size, self)) is not None:
                check(value)
            return value is not None

        self._try(rule)

    def share(self, part: Sizes, name: str, size: Size, place: str) -> None:
        """Insist that a part's `name` is this object's `size`. Either may learn from the other."""

        def rule() -> bool:
            if name in part:
                return self._matched(size, part[name], f"the number of {name} in {place}")
            if (value := _value(size, self)) is not None:
                part[name] = value
            return value is not None

        self._parts.append(part)
        self._try(rule)

    def settle(self) -> bool:
        """Apply every rule that can be applied by now, and return whether there was one."""
        moved = False
        while True:
            before = len(self._waiting)
            self._waiting = [rule for rule in self._waiting if not rule()]
            if not sum(part.settle() for part in self._parts) and len(self._waiting) == before:
                return moved
            moved = True

    def _try(self, rule: Callable[[], bool]) -> None:
        if not rule():
            self._waiting.append(rule)

    def _matched(self, size: Size, found: int, what: str) -> bool:
        unknown = _names(size) - self.keys()
        if len(unknown) > 1:
            return False
        for name in unknown:
            at_0, at_1 = (_total(size, self | {name: guess}) for guess in (0, 1))
            if at_0 == at_1:
                return False
            self[name] = max(0, (found - at_0) // (at_1 - at_0))
        expected = _total(size, self)
        told = f"{size} = {expected}" if isinstance(size, str) else size
        require(found == expected, f"{what} is {found}, not {told}")
        return True


def _terms(size: Size) -> list[list[str]]:
    text = str(size).replace(" ", "").replace("-", "+-1*")
    return [term.split("*") for term in text.split("+") if term]


def _names(size: Size) -> set[str]:
    return {factor for term in _terms(size) for factor in term if factor.isidentifier()}


def _total(size: Size, known: Mapping[str, int]) -> int:
    return sum(math.prod(int(known.get(name, name)) for name in term) for term in _terms(size))


def _value(size: Size, known: Mapping[str, int]) -> int | None:
    return _total(size, known) if _names(size) <= known.keys() else None

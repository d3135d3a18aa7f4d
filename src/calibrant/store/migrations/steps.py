"""How a step of migration says which nodes it changes."""

from collections.abc import Callable

from calibrant.store.tree import Node

type Step = Callable[[Node], None]


class Steps(list[Step]):
    """Functions that change a node in place: its fields, its parts, or its `type`."""

    def of(self, *types: str) -> Callable[[Step], Step]:
        """Add a step for the nodes of these types."""
        return self._adding(lambda node: node.type in types)

    def having(self, *fields: str) -> Callable[[Step], Step]:
        """Add a step for all nodes with these fields, such as the heirs of a base class."""
        return self._adding(lambda node: all(name in node for name in fields))

    def _adding(self, applies: Callable[[Node], bool]) -> Callable[[Step], Step]:
        def add(step: Step) -> Step:
            self.append(lambda node: step(node) if applies(node) else None)
            return step

        return add

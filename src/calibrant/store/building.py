"""From plain data to objects, each checked against its class's declaration on the way."""

from typing import Any

from calibrant.store.fields import Declaration, Place
from calibrant.store.registry import class_named
from calibrant.store.sizes import Misfit, Sizes
from calibrant.store.tree import Node, with_children


class UnknownType(Exception):
    """No class is registered under this name."""


def declaration_of(cls: type) -> Declaration | None:
    """Return a class's fields with those of its bases, or None if it declares none itself."""
    found = [vars(base).get("stored") for base in cls.__mro__]
    if not isinstance(found[0], Declaration):
        return None
    declared = [own for own in reversed(found) if isinstance(own, Declaration)]
    return Declaration(item for own in declared for item in own.items())


def build(tree: Any) -> Any:
    """Return the objects that a tree stands for. Parts are built before their owners."""
    sizes_by_id: dict[int, Sizes] = {}
    alive = []  # An id is unique only while its object lives.

    def built(value: Any) -> Any:
        if not isinstance(value, Node):
            return with_children(value, built)
        if (cls := class_named(value.type)) is None:
            raise UnknownType(value.type)
        place = Place(value.type, Sizes(), sizes_by_id)
        notes = _users_notes(cls, value) if value is tree else {}
        state = {name: part for name, part in value.items() if name not in notes}
        instance = _restore(cls, with_children(state, built), place)
        vars(instance).update(notes)
        sizes_by_id[id(instance)] = place.sizes
        alive.append(instance)
        return instance

    return built(tree)


def _users_notes(cls: type, model: Node) -> dict[str, Any]:
    """Return attributes that a user gave the model. A part of ours under another name is none."""
    if (declaration := declaration_of(cls)) is None:
        return {}
    unknown = [name for name in model if name not in declaration and not hasattr(cls, name)]
    return {name: model[name] for name in unknown if not isinstance(model[name], Node)}


def _restore(cls: type, state: dict[str, Any], place: Place) -> Any:
    if (declaration := declaration_of(cls)) is not None:
        declaration.check(state, place)
        place.sizes.settle()
    instance: Any = object.__new__(cls)
    if hasattr(instance, "__setstate__"):
        instance.__setstate__(state)
    else:
        vars(instance).update(state)
    if declaration is not None and hasattr(instance, "check_stored"):
        try:
            instance.check_stored(place.sizes)
        except Misfit as error:
            raise Misfit(f"{place.path}: {error}") from error
        place.sizes.settle()
    return instance

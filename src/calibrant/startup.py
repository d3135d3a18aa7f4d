"""Keep short runs short: most of their time goes to imports, and to tearing those down again."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from traceback import walk_stack
from types import ModuleType
from typing import Any


@contextmanager
def postponing(*names: str) -> Iterator[None]:
    """Meanwhile, importing one of these modules is put off until something in it is used."""
    wanted = [name for name in names if name not in sys.modules and find_spec(name)]
    stand_ins = [_Postponed(name) for name in wanted]
    sys.modules.update(zip(wanted, stand_ins, strict=True))
    try:
        yield
    finally:
        for stand_in in stand_ins:
            _withdraw(stand_in)


class _Postponed(ModuleType):
    def __getattr__(self, name: str) -> Any:
        _withdraw(self)
        return getattr(import_module(self.__name__), name)


def _withdraw(stand_in: ModuleType) -> None:
    if sys.modules.get(stand_in.__name__) is stand_in:
        del sys.modules[stand_in.__name__]


def spare_modules_from_collection() -> None:
    """What an import makes lives to the end, so searching it for garbage only costs time.

    This is for a process of our own: it changes the collector for good.
    """
    gc.callbacks.append(_freeze_if_importing)
    atexit.register(_skip_the_last_collection)


def _skip_the_last_collection() -> None:
    # Triton, which torch loads to train, would print each object that is left over as a leak.
    if "triton" in sys.modules:
        gc.unfreeze()
    else:
        gc.freeze()


def _freeze_if_importing(phase: str, _: object) -> None:
    callers = (frame.f_code.co_name for frame, _ in walk_stack(sys._getframe()))
    if phase == "start" and "_find_and_load" in callers:
        gc.freeze()

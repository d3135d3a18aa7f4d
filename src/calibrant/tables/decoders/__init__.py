"""Run the readers of binary formats in a child process, since a damaged file can crash them.

Each is a script that imports nothing of ours, so that it starts quickly. It gets a file's path or
its bytes, and sends back plain values. An exception among them says why it gave up.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from calibrant.errors import DataError
from calibrant.files import open_bytes, plain_name


def decode(script: str, path: str, what: str, fix: str, *arguments: Any) -> Iterator[Any]:
    """Yield what the script's `decode(source, *arguments)` yields for a file of the kind `what`."""
    with open_bytes(path) as file:
        source = path if plain_name(path) == Path(path) else file.read()
    folder = Path(__file__).parent
    with subprocess.Popen(
        [sys.executable, "-P", folder / "child.py", folder / f"{script}.py"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    ) as child:
        assert child.stdin and child.stdout
        reason = "it is damaged, or too large"
        try:
            with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
                with child.stdin:
                    pickle.dump((source, *arguments), child.stdin)
                while not isinstance(value := pickle.load(child.stdout), Exception):
                    yield value
                if isinstance(value, StopIteration):
                    return
                reason = str(value)
        finally:
            child.kill()
    raise DataError(f"{path}: cannot read it as {what} ({reason}). {fix}")

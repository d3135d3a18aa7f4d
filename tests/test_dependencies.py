"""What the source imports and what pyproject.toml declares are the same."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# These are imported only to answer in kind to a caller who passed a DataFrame.
CALLERS_OWN = {"pandas", "polars"}
# transformers needs torchvision for photos, and joblib reaches Dask by name.
USED_THROUGH_OTHERS = {"torchvision", "dask"}
# The server's libraries load these: two for speed, PostgreSQL's driver, and a reader of uploads.
USED_THROUGH_OTHERS |= {"httptools", "uvloop", "psycopg", "python-multipart"}


def names(requirements):
    return {re.match(r"[\w-]+", line)[0].lower().replace("_", "-") for line in requirements}


def imported_modules():
    for file in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_all_that_is_imported_is_declared_and_nothing_else():
    extras = PROJECT["optional-dependencies"]
    declared = names(PROJECT["dependencies"]).union(
        *(names(extras[extra]) for extra in extras if extra != "dev")
    )
    providers = packages_distributions()
    modules = set(imported_modules()) - set(sys.stdlib_module_names) - CALLERS_OWN - {"calibrant"}
    imported = set().union(*(names(providers.get(module, [module])) for module in modules))
    assert imported - declared == set()
    assert declared - imported - USED_THROUGH_OTHERS == set()

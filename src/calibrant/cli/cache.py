"""`calibrant cache`."""

from datetime import datetime
from typing import Annotated

import typer

from calibrant.cli.output import print_json, print_table, printable, say

app = typer.Typer(
    help="Show or clear the embeddings, maps and detections that are kept on disk.",
    no_args_is_help=True,
)


@app.command()
def show(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Show where the cache is, and how much of it each network takes."""
    from calibrant.pretrained.cache import Cache

    cache = Cache()
    usage = cache.usage()
    size = sum(part.size for part in usage)
    if as_json:
        whole = {"folder": str(cache.folder), "size": size, "limit": cache.limit}
        print_json(whole | {"networks": [part._asdict() for part in usage]})
        return
    print(printable(f"{cache.folder} holds {_bytes(size)}. Its limit is {_bytes(cache.limit)}."))
    rows = [
        (network, kind, f"{entries:,}", _bytes(size), f"{datetime.fromtimestamp(used):%Y-%m-%d}")
        for kind, network, entries, size, used in usage
    ]
    if rows:
        print_table(("network", "kind", "entries", "size", "last used"), rows)


@app.command()
def clear() -> None:
    """Delete all that no running job needs. It is computed again when it is wanted."""
    from calibrant.pretrained.cache import Cache

    left = Cache().clear()
    say(f"Cleared all but {_bytes(left)}, which running jobs need." if left else "Cleared.")


def _bytes(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"

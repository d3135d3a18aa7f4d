"""Print the command reference: python tools/command_reference.py > docs/commands.md"""

from collections import Counter

import typer.main

from calibrant.cli.app import app

OPENING = """# Commands

This page is generated from `--help`. Defaults are in brackets, and options that several
commands share are [explained at the end](#shared-options).
A mistake in your input exits with status 2."""


def commands(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


def parameters(command, kind):
    return [parameter for parameter in command.params if parameter.param_type_name == kind]


def flag(option):
    return "/".join(option.opts + option.secondary_opts)


def explained(option):
    has_default = not option.is_flag and option.default is not None
    default = f" (`{option.default}`)" if has_default else ""
    return f"- `{flag(option)}`{default}: {option.help}"


def section(name, command, shared):
    usage = [given.metavar or given.name.upper() for given in parameters(command, "argument")]
    options = parameters(command, "option")
    usage += [f"{flag(option)} {option.metavar or 'N'}" for option in options if option.required]
    own = [explained(option) for option in options if explained(option) not in shared]
    others = [f"`{flag(option)}`" for option in options if explained(option) in shared]
    parts = [f"## {' '.join([name, *usage])}", command.help, "\n".join(own)]
    return "\n\n".join(filter(None, [*parts, others and f"Shared: {', '.join(others)}."]))


def shared_options(commands):
    """Explain once the commonest meaning of each option that several commands have."""
    options = [option for command in commands for option in parameters(command, "option")]
    uses = Counter((flag(option), explained(option)) for option in options)
    commonest = {name: line for (name, line), count in reversed(uses.most_common()) if count > 1}
    return sorted(line for name, line in commonest.items() if name != "--out")


def reference():
    found = dict(commands(typer.main.get_command(app)))
    shared = shared_options(found.values())
    sections = [section(name, command, shared) for name, command in found.items()]
    return "\n\n".join([OPENING, *sections, "## Shared options", "\n".join(shared)]) + "\n"


if __name__ == "__main__":
    print(reference(), end="")

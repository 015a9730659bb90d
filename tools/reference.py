#!/usr/bin/env python3
"""Writes docs/flags.md from the program's table of flags, and docs/python-reference.md from the package's docstrings.

    tools/reference.py [--check]

With --check it writes nothing, and fails if either page is out of date. It needs `tools/build --tests`, and that
build's Python.
"""

import dataclasses
import importlib
import inspect
import json
import os
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("TACIT_BUILD", ROOT / "build")).resolve()
NOTICE = "<!-- tools/reference.py writes this page. Change the {}, and run it again. -->"


class Flag(NamedTuple):
    usage: str
    help: str


def wrapped(text: str, bullet: str = "") -> str:
    return textwrap.fill(bullet + text, 120, subsequent_indent=" " * len(bullet), break_on_hyphens=False)


def flag_of(flag: dict[str, Any]) -> Flag:
    usage = flag["name"] if flag["positional"] else f"--{flag['name']}"
    return Flag(f"{usage} {flag['value']}".strip(), flag["help"])


def listing(flags: list[Flag]) -> str:
    return "\n".join(wrapped(f"`{usage}`: {words}.", "- ") for usage, words in flags)


def flags_page() -> Iterator[str]:
    commands = json.loads(subprocess.check_output([BUILD / "bin/tacit", "completion", "--json"]))
    flags = {command["name"]: [flag_of(flag) for flag in command["flags"]] for command in commands}

    def common_to(*names: str) -> list[Flag]:
        return [flag for flag in flags[names[0]] if all(flag in flags[name] for name in names)]

    running = common_to("moco", "embed")
    training = [flag for flag in common_to("moco", "paws", "identity", "probe") if flag not in running]
    groups = {"Devices, loading and output": running, "Training": training}

    yield "# Flags"
    yield NOTICE.format("commands' settings")
    yield wrapped(
        "This page lists every flag of every command, as `tacit COMMAND --help` shows it. A value in brackets is the "
        "default. A flag's name is also its key in a [config file](runs.md), its setting in [C++](cpp.md) and, with "
        "underscores for dashes, its keyword in [Python](python.md). Every command also takes `--config FILE`. A name "
        "without dashes is given in that place, with no flag. The first two sections have the flags that many "
        "commands share."
    )
    for title, shared in groups.items():
        yield from (f"## {title}", listing(shared))
    for command in commands:
        yield from (f"## tacit {command['name']}", wrapped(f"{command['summary']}."))
        yield f"```text\n{textwrap.dedent(command['examples'])}\n```"
        own = flags[command["name"]]
        for title, shared in groups.items():
            if set(shared) <= set(own):
                own = [flag for flag in own if flag not in shared]
                yield f"It takes the flags under [{title}](#{re.sub(r'[^a-z]+', '-', title.lower())})."
        if own:
            yield listing(own)


def annotation(hint: Any) -> str:
    """The package's aliases are spelt out by then, so those that are long get their names back."""
    images = importlib.import_module("tacit._images")
    for alias, name in ((images.Images, "Images"), (images.Image, "Image"), (images.StrPath, "StrPath")):
        if hint == alias:
            return name
    text = hint.__name__ if type(hint) is type else str(hint)
    text = re.sub(r"numpy\.ndarray\[.*?numpy\.dtype\[(.*?)\]\]", r"NDArray[\1]", text)
    return re.sub(r"\b(?:collections\.abc|pathlib(?:\._local)?|typing|numpy|tacit\.\w+)\.", "", text)


def signature(name: str, function: Any) -> str:
    whole, parts = inspect.signature(function), []
    for parameter in whole.parameters.values():
        if parameter.kind == parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        part = "**" * (parameter.kind == parameter.VAR_KEYWORD) + parameter.name
        if parameter.annotation not in (parameter.empty, object):
            part += f": {annotation(parameter.annotation)}"
        parts.append(part if parameter.default is parameter.empty else f"{part} = {parameter.default!r}")
    returned = "" if whole.return_annotation in (None, whole.empty) else f" -> {annotation(whole.return_annotation)}"
    text = f"{name}({', '.join(part for part in parts if part != 'self')}){returned}"
    return "```text\n" + textwrap.fill(text, 120, subsequent_indent="    ") + "\n```"


def docstring(name: str, thing: Any) -> str:
    if not thing.__doc__ or thing.__doc__.startswith(f"{name.rpartition('.')[2]}("):  # A dataclass makes one up.
        raise SystemExit(f"{name} has no docstring.")
    return inspect.cleandoc(thing.__doc__)


def described(name: str, thing: Any) -> Iterator[str]:
    yield f"### {name}"
    if inspect.isfunction(thing):
        yield signature(name, thing)
    elif "__init__" in vars(thing) and not dataclasses.is_dataclass(thing):
        yield signature(name, thing.__init__)
    yield docstring(name, thing)
    if dataclasses.is_dataclass(thing):
        yield "\n".join(
            f"- `{field.name}: {annotation(field.type)}"
            + ("`" if field.default is dataclasses.MISSING else f" = {field.default!r}`")
            for field in dataclasses.fields(thing)
        )
    for member, value in vars(thing).items() if inspect.isclass(thing) else ():
        if not member.startswith("_") and (inspect.isfunction(value) or isinstance(value, property)):
            yield signature(f"{thing.__name__}.{member}", value) if callable(value) else f"`{thing.__name__}.{member}`"
            yield docstring(f"{name}.{member}", value)


def python_page() -> Iterator[str]:
    sys.path.insert(0, str(BUILD / "python"))
    package, losses = (importlib.import_module(name) for name in ("tacit", "tacit.torch"))
    yield "# Python reference"
    yield NOTICE.format("package's docstrings")
    yield wrapped(
        "This page lists every name of the Python package, which [Python](python.md) introduces. `**settings` are a "
        "command's [flags](flags.md), with underscores for dashes. `StrPath` is a string or a path. An `Image` is a "
        "path, a PIL image, an array or a tensor, and `Images` is one of those or an iterable of them."
    )
    for title, module, wanted in (
        ("Functions", package, inspect.isfunction),
        ("Classes", package, inspect.isclass),
        ("Losses for PyTorch", losses, callable),
    ):
        yield f"## {title}"
        for name in module.__all__:
            if wanted(getattr(module, name)):
                yield from described(f"{module.__name__}.{name}", getattr(module, name))


def main() -> int:
    stale = []
    for name, parts in (("flags.md", flags_page()), ("python-reference.md", python_page())):
        page, text = ROOT / "docs" / name, "\n\n".join(parts) + "\n"
        if "--check" not in sys.argv:
            page.write_text(text)
        elif not page.exists() or page.read_text() != text:
            stale.append(f"docs/{name} is out of date. Run tools/reference.py.")
    print("\n".join(stale), end="\n" * bool(stale), file=sys.stderr)
    return 1 if stale else 0


if __name__ == "__main__":
    sys.exit(main())

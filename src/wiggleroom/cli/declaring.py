"""Builds a command's flags from a class of options."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated

import typer
from typer.models import OptionInfo

from wiggleroom.options.declaring import Flag, flag_name, flags_of

_TYPES = {"text": str | None, "repeated": list[str] | None, "whole": int | None, "switch": bool, "negated": bool}


def option(help: str, metavar: str | None = None, *names: str, panel: str | None = None) -> OptionInfo:
    info: OptionInfo = typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False)
    return info


def switch(name: str, help: str) -> OptionInfo:
    return option(help, None, name)


ResultFolder = Annotated[
    str, typer.Argument(metavar="RESULT", help="The folder that an audit wrote.", show_default=False)
]
AsJson = Annotated[bool, switch("--json", "Print only the summary, as JSON.")]
Moved = Annotated[str | None, option("Where the audited data is now, if it has moved.", "PATH", "--data")]
NoReport = Annotated[bool, switch("--no-report", "Leave out report.html.")]


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each field of its parameter `options`, and call it with those filled in."""
    own = dict(inspect.signature(command).parameters)
    options = own.pop("options").annotation
    flags = dict(flags_of(options))
    derived = [_parameter(name, flag) for name, flag in flags.items()]
    arguments = [parameter for parameter in own.values() if parameter.default is parameter.empty]
    extras = [
        parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own.values() if parameter not in arguments
    ]

    @functools.wraps(command)
    def call(**given: object) -> None:
        typed = {name: given.pop(name) for name in flags}
        chosen = {name: not value if flags[name].kind == "negated" else value for name, value in typed.items()}
        command(options=options(**{name: value for name, value in chosen.items() if value is not None}), **given)

    parameters = [*arguments, *extras, *derived]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


def _parameter(name: str, flag: Flag) -> inspect.Parameter:
    typed_as = flag_name(f"no_{name}" if flag.kind == "negated" else name)
    kind = _TYPES[flag.kind]
    annotation = Annotated[kind, option(flag.help, flag.metavar, typed_as, panel=flag.panel)]  # type: ignore[valid-type]
    default = False if kind is bool else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)

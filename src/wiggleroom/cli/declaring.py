"""Builds a command's flags from a class of options."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, get_args

import typer
from typer.models import OptionInfo

from wiggleroom.options.declaring import COMMON, OUTPUT, RUNNING, Flag, flag_name, flags_of

_NO_VALUE = " "  # With no metavar, Typer writes <bool> after a switch, as if it took a value.
_TYPES = {"text": str | None, "repeated": list[str] | None, "whole": int | None, "switch": bool, "negated": bool}


def option(help: str, metavar: str | None = None, *names: str, panel: str = COMMON) -> OptionInfo:
    info: OptionInfo = typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False)
    return info


def switch(name: str, help: str, panel: str = OUTPUT) -> OptionInfo:
    return option(help, _NO_VALUE, name, panel=panel)


ResultFolder = Annotated[
    str, typer.Argument(metavar="RESULT", help="The folder that an audit wrote.", show_default=False)
]
AsJson = Annotated[bool, switch("--json", "Print only the summary, as JSON.")]
Moved = Annotated[
    str | None, option("Where the audited data is now, if it has moved.", "PATH", "--data", panel=RUNNING)
]
Details = Annotated[bool, switch("--details", "Also print the full figures, marked exact, bound or estimate.", COMMON)]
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

    parameters = [*arguments, *sorted([*extras, *derived], key=_place)]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


def _place(parameter: inspect.Parameter) -> tuple[int, bool]:
    """Typer lists the groups in the order of their first flags. --details comes last in its own."""
    panel = get_args(parameter.annotation)[1].rich_help_panel
    return {COMMON: 0, OUTPUT: 2, RUNNING: 3}.get(panel, 1), parameter.name == "details"


def _parameter(name: str, flag: Flag) -> inspect.Parameter:
    typed_as = flag_name(f"no_{name}" if flag.kind == "negated" else name)
    kind = _TYPES[flag.kind]
    annotation = Annotated[kind, option(flag.help, flag.metavar or _NO_VALUE, typed_as, panel=flag.panel)]  # type: ignore[valid-type]
    default = False if kind is bool else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)

"""How an option is declared, and how a function gets a class of options as its keywords.

An option is a field of a frozen dataclass. If its annotation holds a `Flag`, the command has it too.
"""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Annotated, Concatenate, Literal, ParamSpec, Protocol, TypeAlias, TypeVar, get_args, overload

from wiggleroom._core.errors import InputError, listing

P = ParamSpec("P")
Options = TypeVar("Options")
Options_co = TypeVar("Options_co", covariant=True)
First = TypeVar("First")
Second = TypeVar("Second")
Returned = TypeVar("Returned")

# The groups of --help. A command's own groups stand between the first and the last two, in the order of their flags.
COMMON = "Options"  # Typer puts --help in the group of this name, and lists that first.
OUTPUT = "Output"
RUNNING = "Running"
PathLike: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Sequence[str]
Radius: TypeAlias = str | tuple[str, float | str | Fraction]
Radii: TypeAlias = Radius | Sequence[Radius]


@dataclasses.dataclass(frozen=True)
class Flag:
    """How an option is typed on the command line. A negated one is a switch, `--no-NAME`, that turns it off."""

    help: str
    metavar: str | None = None
    kind: Literal["text", "repeated", "whole", "switch", "negated"] = "text"
    panel: str = COMMON  # its group in --help


def flags_of(options: type) -> Iterator[tuple[str, Flag]]:
    for field in dataclasses.fields(options):
        for extra in get_args(field.type):
            if isinstance(extra, Flag):
                yield field.name, extra


def flag_name(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


class _Decorator(Protocol[P, Options_co]):
    @overload
    def __call__(
        self, function: Callable[[First, Options_co], Returned]
    ) -> Callable[Concatenate[First, P], Returned]: ...

    @overload
    def __call__(
        self, function: Callable[[First, Second, Options_co], Returned]
    ) -> Callable[Concatenate[First, Second, P], Returned]: ...


def keywords_of(options: Callable[P, Options]) -> _Decorator[P, Options]:
    """Replace a function's last parameter by the fields of `options`. A keyword given as None takes its default."""

    def decorate(function: Callable[..., object]) -> Callable[..., object]:
        own = inspect.signature(function)
        leading = list(own.parameters.values())[:-1]
        fields = inspect.signature(options).parameters
        bare = [field.replace(annotation=field.empty) for field in fields.values()]
        unknown = inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)  # These get a message of ours.
        signature = own.replace(parameters=[*leading, *bare, unknown])

        @functools.wraps(function)
        def call(*arguments: object, **keywords: object) -> object:
            given = signature.bind(*arguments, **keywords).arguments
            if stray := given.pop("options", None):
                raise _UnknownOptionError(f"Unknown option {listing(stray)}. The options are {listing(fields, 99)}.")
            first = [given.pop(parameter.name) for parameter in leading]
            chosen = {name: value for name, value in given.items() if value is not None}
            return function(*first, options(**chosen))  # type: ignore[call-arg]

        call.__signature__ = signature  # type: ignore[attr-defined]
        return call

    return decorate  # type: ignore[return-value]


class _UnknownOptionError(InputError, TypeError):
    """Bad input to us, and to Python a wrong call."""


Quiet = Annotated[bool, Flag("Print no progress, notes or summary in words.", kind="switch", panel=OUTPUT)]
Threads = Annotated[
    int | None, Flag("How many threads to use; by default one for each core.", "N", "whole", panel=RUNNING)
]
Memory = Annotated[
    int | str | None,
    Flag("Working memory beyond the data, such as 2G; by default half of what is free.", "SIZE", panel=RUNNING),
]
Require = Annotated[
    Names,
    Flag(
        "Exit with 1 unless a summary key passes, as 'l2.min_distance>=1'. Repeatable.",
        "GATE",
        "repeated",
        panel=OUTPUT,
    ),
]
Device = Annotated[object, Flag("The PyTorch device, such as cuda.", "NAME", panel=RUNNING)]
Seed = Annotated[int, Flag("The seed of every random choice; by default 0.", "N", "whole", panel=RUNNING)]

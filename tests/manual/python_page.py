"""The reference of public names, from their signatures and docstrings."""

import importlib
import inspect
import textwrap

from tests.compatibility.surface import MODULES, RETURNED, parameters

_OPENING = """# Python

```python
import wiggleroom as wr

result = wr.audit("digits", epsilon="l2:0.5")  # or wr.audit(x, y), or anything that the command reads
print(result)  # the verdict; a notebook shows it too
result.summary["hull"]["min_distance"]
result.samples.nlargest(5, "doubt")
x, y, rows = wr.cleaned(result, duplicates=True, suspects=5)
result.save("digits-audit")
wr.write_report(result, "report.html")
```

The names below are the public interface. Other modules, and names that start with an underscore, may change. A keyword
that is not explained here is the [command's option](commands.md) of that name. This page is written from the docstrings
by `python -m tests.reference`.
"""


def public_names():
    """Each module's names and their values. One that two modules export stands under the first."""
    seen = set()
    for module in map(importlib.import_module, MODULES):
        values = {name: getattr(module, name) for name in module.__all__}
        yield module.__name__, {name: value for name, value in values.items() if id(value) not in seen}, values
        seen.update(map(id, values.values()))


def members(owner):
    """The methods and properties that we define, and not those that scikit-learn adds."""
    found = {
        name: getattr(value, "fget", None) or getattr(value, "__func__", value) for name, value in vars(owner).items()
    }
    return {name: value for name, value in found.items() if inspect.isfunction(value) and not name.startswith("_")}


def python_page():
    text = _OPENING
    for module, own, exported in public_names():
        text += f"\n## {module}\n"
        if others := [f"`{name}`" for name in exported if name not in own]:
            text += f"\nIt also exports {', '.join(others)}, as above.\n"
        text += "".join(f"\n### {name}\n\n{_entry(name, value)}" for name, value in own.items())
    return text


def _entry(name, value):
    if not callable(value):
        return _wrapped(", ".join(f"`{item}`" for item in value)) + "\n"
    text = f"{inspect.getdoc(value)}\n"
    if inspect.isclass(value) and issubclass(value, Exception):
        return text + "\nIt is a subclass of " + " and ".join(f"`{base.__name__}`" for base in value.__bases__) + ".\n"
    if name not in RETURNED:
        text = f"```python\n{_wrapped(_call(name, value), '    ')}\n```\n\n{text}"
    if inspect.isclass(value) and (found := members(value)):
        text += "\n| member | meaning |\n| --- | --- |\n"
        for member, function in found.items():
            shown = member if isinstance(vars(value)[member], property) else _call(member, function)
            text += f"| `{shown}` | {' '.join(inspect.getdoc(function).split())} |\n"
    return text


def _call(name, function):
    """A function that names all its keywords takes `**options` only to refuse them."""
    left_out = {"self", "cls", *(["**options"] if hasattr(function, "__wrapped__") else [])}
    return f"{name}({', '.join(part for part in parameters(function) if part not in left_out)})"


def _wrapped(text, indent=""):
    return textwrap.fill(text, 110, subsequent_indent=indent, break_on_hyphens=False)

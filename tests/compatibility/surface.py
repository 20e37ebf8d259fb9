"""Lists the public surface: names, signatures, flags, columns and summary keys.

At a release, `python -m tests.compatibility.surface` records it in released.json.
"""

import dataclasses
import importlib
import inspect
import json
from pathlib import Path

import numpy as np
import typer

import wiggleroom as wr

RELEASED = Path(__file__).with_name("released.json")
MODULES = ("wiggleroom", "wiggleroom.perception", "wiggleroom.models", "wiggleroom.studies")
# These are only ever returned, so how they are constructed is no promise.
RETURNED = {"AuditResult", "CriticalPoints", "Dataset"}


def parameters(function):
    """Each parameter as `name`, `name=default` or `**name`. Those after a `*` are keywords only."""
    signature = inspect.signature(function)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    listed = []
    for parameter in bare:
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in listed:
            listed.append("*")
        listed.append(str(parameter))
    return listed


def members(owner):
    fields = [field.name for field in dataclasses.fields(owner)] if dataclasses.is_dataclass(owner) else []
    inherited = set(dir(Exception)) | set(dir(tuple))
    return sorted(name for name in {*dir(owner), *fields} - inherited if not name.startswith("_"))


def python_names():
    """Every public name, with its parameters if it can be called."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            path = f"{module.__name__}.{name}"
            is_error = inspect.isclass(value) and issubclass(value, Exception)
            found[path] = parameters(value) if callable(value) and not is_error and name not in RETURNED else None
            for member in members(value) if inspect.isclass(value) else ():
                part = getattr(value, member, None)
                found[f"{path}.{member}"] = parameters(part) if inspect.isroutine(part) else None
    return found


def flags():
    """For each command, its arguments and its options. `...` marks a repeatable one, and `=` one with a value."""
    from wiggleroom.cli.app import app

    def described(option):
        if option.param_type_name == "argument":
            return option.metavar
        return option.opts[0] + ("" if option.is_flag else "=") + ("..." if option.multiple else "")

    commands = typer.main.get_command(app).commands
    return {name: sorted(map(described, command.params)) for name, command in commands.items()}


def keys(node, prefix=""):
    """The dotted path of every value. The entries of a list count as one, N."""
    if isinstance(node, dict) and node:
        return {key for name, child in node.items() for key in keys(child, f"{prefix}{name}.")}
    if isinstance(node, list) and node and isinstance(node[0], dict):
        return {key for child in node for key in keys(child, f"{prefix}N.")}
    return {prefix.removesuffix(".")}


def images(count, seed):
    """Two classes of tiny images that overlap, so that there are critical points."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    pixels = random.normal(100 + 30 * labels[:, None, None], 50, (count, 1, 1)) + random.normal(0, 4, (count, 8, 8))
    return pixels.clip(0, 255).astype(np.uint8), labels


def everything(studies=("twins", "critical", "radius")):
    """A result with every part, conflicting duplicates, a held-out set, a probe and the studies."""
    import torch

    x, y = images(60, 0)
    x[1] = x[0]
    held, held_labels = images(12, 1)
    held[2] = x[4]
    result = wr.audit(x, y, against=(held, held_labels), epsilon="l2:0.2", exclude=[59], quiet=True)
    linear = torch.nn.Linear(64, 2)
    with torch.no_grad():
        linear.weight.copy_(torch.tensor([[-1.0], [1.0]]).expand(2, 64))
        linear.bias.copy_(torch.tensor([29.0, -29.0]))
    model = torch.nn.Sequential(torch.nn.Flatten(), linear)
    wr.models.probe(result, {"linear": model}, epsilon="linf:8/255", force=True, quiet=True)
    for name in studies:
        wr.studies.study(name, result, epochs=1, runs=1, width=2, attack_steps=1, epsilon="l2:0.2", quiet=True)
    return result


def outputs(result):
    drops = wr.clean(result, duplicates=True, epsilon="l2:0.2", quiet=True)
    tables = {
        "samples": result.samples,
        "against": result.against,
        "suspects": result.suspects,
        "probe": result.probes["linear"],
        "clean": drops,
    }
    points = result.critical_points("nearest")
    return {
        **{f"columns of {name}": list(table.columns) for name, table in tables.items()},
        "summary keys": sorted(keys(result.summary)),
        "clean keys": sorted(keys(drops.attrs)),
        "figures": sorted(wr.figures(result)),
        "critical points": sorted(name for name in dir(points) if not name.startswith("_")),
    }


if __name__ == "__main__":
    surface = {"python": python_names(), "flags": flags(), "outputs": outputs(everything())}
    RELEASED.write_text(json.dumps(surface, indent=1) + "\n")

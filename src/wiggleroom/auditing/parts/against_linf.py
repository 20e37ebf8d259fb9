"""Each held-out sample's nearest training samples in L∞: of its own class, and of another."""

from wiggleroom._core.runner import Runner
from wiggleroom.auditing.estimate import chebyshev_cost
from wiggleroom.auditing.part import Audit, Output, Part
from wiggleroom.auditing.parts.against import HeldOutSeparation
from wiggleroom.auditing.stacking import held_out_nearest, stacked
from wiggleroom.geometry.classes import Nearest
from wiggleroom.geometry.linf import chebyshev


class HeldOutLinf(HeldOutSeparation):
    place = "against.linf"


def _compute(audit: Audit, runner: Runner) -> Output:
    both = stacked(audit)

    def search(prefix: str, own: bool) -> Nearest:
        seeds = both.seeds(held_out_nearest(audit, f"{prefix}l2").neighbor)
        step = runner.step(f"{prefix}linf", "Held-out L∞")
        found, _ = chebyshev.search(both.values, both.classes, step, seeds=seeds, own=own)
        return both.held_out_part(Nearest(found.distance / both.scale, found.neighbor))

    own = search("own_", own=True)
    other = search("", own=False)
    columns = both.columns()
    columns.add_nearest("own_linf", own)
    columns.add_nearest("linf", other)
    return Output(sections=[HeldOutLinf.of(own, other, both)], held_out_columns=columns)


PART = Part(
    name="against_linf",
    compute=_compute,
    sections=(HeldOutLinf,),
    selectable=False,
    joins=lambda audit: audit.held_out is not None and audit.has("linf"),
    needs=("against",),
    cost=lambda audit: chebyshev_cost(audit, len(audit.held_out or ())),
)

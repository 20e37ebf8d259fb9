import io
from pathlib import Path
from types import SimpleNamespace

import pytest

from wiggleroom.studies.outcome import exported

torch = pytest.importorskip("torch")


class Branching(torch.nn.Module):
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))


def test_the_branches_of_a_saved_network_name_no_file_and_still_run():
    experiment = SimpleNamespace(network=lambda _: Branching(), train=SimpleNamespace(x=torch.zeros(3, 4)))
    saved = exported(experiment)
    assert Path(__file__).name.encode() not in saved
    network = torch.export.load(io.BytesIO(saved)).module()
    for x in (torch.ones(5, 4), -torch.ones(5, 4)):
        torch.testing.assert_close(network(x), Branching()(x))

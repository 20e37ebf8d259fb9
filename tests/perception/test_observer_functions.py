import numpy as np
import pytest

from wiggleroom.perception.observer import Observer, chain_link, from_table, gaps, tabulated


@pytest.mark.parametrize("lattice", [False, True])
def test_a_table_rebuilds_a_custom_observer(lattice):
    observer = Observer(lambda x: 30.5 * x, "linear", lattice=lattice)
    rebuilt = from_table(observer.name, tabulated(observer), lattice)
    assert (rebuilt.name, rebuilt.lattice) == (observer.name, lattice)
    assert rebuilt.steps(0, 1) == observer.steps(0, 1)
    assert tabulated(Observer.weber(lattice=lattice)) is None


def test_gaps_and_links_agree_with_steps_and_chains():
    observer = Observer.weber()
    x = np.array([0.1, 0.5])
    y = np.array([0.3, 0.5])
    count = observer.steps(x, y)
    assert np.floor(gaps(observer, x, y)).tolist() == [count - 1, 0]
    np.testing.assert_array_equal(chain_link(observer, x, y, 3, count), observer.chain(x, y)[3])

import numpy as np
import pandas as pd
import pytest

import wiggleroom as wr


def with_a_rare_class(shift, common=1, seed=0):
    """Common classes that lie far apart, and 30 samples of the last class, `shift` away from the first."""
    random = np.random.default_rng(seed)
    y = np.append(np.full(30, common), np.arange(1470) % common)
    x = random.normal(size=(1500, 8))
    x[:, 3] += 12 * (y % common)
    x[:30, :3] += shift
    return x, y


def doubt_of(x, y):
    return wr.audit(x, y, only="labels", quiet=True).samples["doubt"].to_numpy()


@pytest.mark.parametrize(("shift", "common"), [(0, 1), (1.3, 1), (0.3, 3)])
def test_a_rare_class_that_overlaps_is_not_a_mistake(shift, common):
    doubt = doubt_of(*with_a_rare_class(shift, common))
    assert np.sum(doubt[:30] > 0.5) <= 3 and doubt.sum() < 10


def test_rare_positives_of_a_real_table_are_not_mistakes(real_data):
    table = pd.read_csv(real_data / "tables/bank.csv.gz")
    yes, no = (table[table["deposit"] == label].select_dtypes("number") for label in ("yes", "no"))
    for seed in (20, 21, 22):
        x = pd.concat([yes.sample(40, random_state=seed), no.sample(1960, random_state=seed)]).to_numpy(float)
        assert np.sum(doubt_of(x, np.arange(2000) < 40)[:40] > 0.5) <= 4


@pytest.mark.parametrize(("into", "out_of", "common"), [(1, 0, 1), (0, 2, 1), (8, 2, 1), (60, 0, 1), (12, 2, 4)])
def test_flips_into_and_out_of_a_rare_class_that_stands_apart_are_found(into, out_of, common):
    x, y = with_a_rare_class(5, common)
    given = y.copy()
    given[np.flatnonzero(y == 0)[:into]] = common
    given[:out_of] = 0
    doubted = doubt_of(x, given) > 0.5
    assert doubted[given != y].mean() > 0.95 and not doubted[given == y].any()


def test_a_rare_class_that_overlaps_one_class_does_not_excuse_flips_from_others():
    x, y = with_a_rare_class(0.5, common=3)
    given = y.copy()
    given[[31, 32, 34, 35]] = 3
    doubt = doubt_of(x, given)
    assert (doubt[given != y] > 0.9).all() and np.sum(doubt[given == y] > 0.5) <= 3

import _thread
import signal
import threading

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph

import wiggleroom as wr
from tests.cases import blobs
from wiggleroom.geometry.conflicts import flow
from wiggleroom.geometry.conflicts.independent import adjacency


def scipy_flow(graph, weights):
    """The value, and the copies that the source still reaches."""
    count = len(weights)
    source, sink = 2 * count, 2 * count + 1
    network = np.zeros((sink + 1, sink + 1), np.int32)
    network[:count, count:source] = graph.toarray() * 2**30
    network[source, :count] = network[count:source, sink] = weights
    found = csgraph.maximum_flow(sparse.csr_array(network), source, sink)
    reached = csgraph.breadth_first_order(network > found.flow.toarray(), source, return_predecessors=False)
    return found.flow_value, np.isin(np.arange(source), reached).reshape(2, count)


@pytest.mark.parametrize("seed", range(40))
def test_the_flow_and_its_cut_are_those_of_scipy(seed):
    random = np.random.default_rng(seed)
    count = random.integers(2, 120)
    edges = random.integers(0, count, (2, count * (seed % 5) * (seed % 3 + 1) // 3))
    graph = adjacency(count, edges[:, edges[0] != edges[1]])
    weights = random.integers(1, (2, 5, 10**6)[seed % 3], count, np.int32)
    found = flow.maximum_flow(graph.indptr, graph.indices, weights)
    value, reached = scipy_flow(graph, weights)
    assert found.value == value
    np.testing.assert_array_equal(found.reached, reached)


@pytest.fixture
def heeding_ctrl_c():
    """A process that a shell starts in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_neither_waits_for_the_flow_nor_leaves_it_running(heeding_ctrl_c, monkeypatch):
    """The first phase ends only after the audit has, and no second one may start."""
    audit_ended, phases = threading.Event(), []

    def endless_phase(*_):
        phases.append(threading.current_thread())
        if len(phases) == 1:
            _thread.interrupt_main()
        assert audit_ended.wait(60) and len(phases) == 1

    monkeypatch.setattr(flow, "_block", endless_phase)
    with pytest.raises(KeyboardInterrupt):
        wr.audit(*blobs(), only="linf", epsilon="l2:9")
    (worker,) = phases
    assert worker is not threading.current_thread() and worker.is_alive()
    audit_ended.set()
    worker.join()
    assert len(phases) == 1

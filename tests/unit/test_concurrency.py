"""Threads that share a model or a state, and forks while another thread makes a first call."""

import multiprocessing
import pickle
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

import ngramd
from ngramd import kenlm
from ngramd.models.ngram import model as ngram_model

THREAD_COUNT = 4
CHILD_TIMEOUT_S = 30
TEXT = "the ferry leaves the harbor zeppelin"
OPERATIONS = [
    lambda model: model.log_probability(TEXT),
    lambda model: model.log_probability(TEXT, context="the baker", eos=True),
    lambda model: model.log_probabilities([TEXT, "the baker", TEXT + " at dawn"]).tolist(),
    lambda model: model.perplexity([TEXT]),
    lambda model: model.explain(TEXT),
    lambda model: model.rank([TEXT, "the ferry leaves the harbour"]),
    lambda model: model.decode([["the", "a"], ["ferry", "fairy"], ["leaves"]]),
    lambda model: model.next("the ferry"),
    lambda model: model.generate(seed=1, temperature=0.7),
    lambda model: model.correct("the fery leaves"),
    lambda model: model.complete("the", prefix="f"),
]

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")


@pytest.fixture
def frequent_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def run_in_threads(function):
    """Return the result of `function(index)` in THREAD_COUNT threads that start together."""
    barrier = threading.Barrier(THREAD_COUNT)

    def run_thread(index):
        barrier.wait()
        return function(index)

    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        return list(executor.map(run_thread, range(THREAD_COUNT)))


def run_in_forked_child(function):
    """Return the exit code of a forked process that calls `function`, or None after a timeout."""
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(CHILD_TIMEOUT_S)
    exit_code = child.exitcode
    child.kill()
    return exit_code


@pytest.mark.usefixtures("frequent_thread_switches")
def test_threads_share_a_kenlm_state(trigram_model):
    model, start = kenlm.Model(trigram_model.path), kenlm.State()

    def score_first_word(_):
        scores, out_state = set(), kenlm.State()
        for _ in range(10_000):
            model.BeginSentenceWrite(start)
            scores.add(model.BaseScore(start, "the", out_state))
        return scores

    assert run_in_threads(score_first_word) == [{model.score("the", eos=False)}] * THREAD_COUNT


@pytest.mark.parametrize("items", [[1 << 40, -1, 0], [3, 1 << 40, 0], [3, 0], []])
def test_unpickled_kenlm_state_out_of_range_is_refused(trigram_model, items):
    model, state = kenlm.Model(trigram_model.path), kenlm.State()
    model.BeginSentenceWrite(state)
    fingerprint, valid_items = pickle.loads(pickle.dumps(state.__getstate__()))
    state.__setstate__((fingerprint, type(valid_items)("q", items)))
    with pytest.raises(ValueError, match="states must"):
        model.BaseScore(state, "the", kenlm.State())


@pytest.mark.usefixtures("frequent_thread_switches")
@pytest.mark.parametrize("is_mixed", [False, True])
def test_threads_share_a_model_from_its_first_call(trigram_model, tmp_path, is_mixed):
    other_path = shutil.copyfile(trigram_model.path, tmp_path / "other.ngram")

    def load_model():
        model = ngramd.load(trigram_model.path)
        return ngramd.mix([model, ngramd.load(other_path)], [1, 2]) if is_mixed else model

    def run_operations(thread_index):
        for index in np.random.default_rng(thread_index).permutation(10 * len(OPERATIONS)):
            assert OPERATIONS[index % len(OPERATIONS)](model) == expected[index % len(OPERATIONS)]

    expected = [operation(load_model()) for operation in OPERATIONS]
    for _ in range(3):
        model = load_model()
        run_in_threads(run_operations)


def test_fork_waits_for_a_thread_that_is_compiling():
    is_locked = threading.Event()

    def hold_compiler_lock():
        with global_compiler_lock:
            is_locked.set()
            threading.Event().wait(0.3)

    threading.Thread(target=hold_compiler_lock).start()
    is_locked.wait()
    assert run_in_forked_child(global_compiler_lock.acquire) == 0


def test_child_finishes_a_first_call_that_another_thread_has_begun(trigram_model, monkeypatch):
    expected, model = trigram_model.next("the"), ngramd.load(trigram_model.path)
    has_begun, may_finish = threading.Event(), threading.Event()
    build_distributions = ngram_model.BackoffDistributions

    def build_slowly(*arguments):
        if not has_begun.is_set():
            has_begun.set()
            may_finish.wait()
        return build_distributions(*arguments)

    def check_prediction():
        assert model.next("the") == expected

    monkeypatch.setattr(ngram_model, "BackoffDistributions", build_slowly)
    with ThreadPoolExecutor() as executor:
        first_call = executor.submit(check_prediction)
        has_begun.wait()
        exit_code = run_in_forked_child(check_prediction)
        may_finish.set()
        first_call.result()
    assert exit_code == 0


def test_lock_is_released_and_repaired_in_a_forked_child():
    from ngramd.common.locking import ForkSafeLock

    repairs = []
    lock = ForkSafeLock(lambda: repairs.append(1))

    def acquire_lock():
        with lock:
            assert repairs == [1]

    with lock:
        assert run_in_forked_child(acquire_lock) == 0
    assert repairs == []

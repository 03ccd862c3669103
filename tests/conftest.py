import fcntl
import gc
import itertools
import lzma
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import ngramd
from ngramd.jit.build import IS_CHECKED_BUILD

pytest_plugins = ["tests.servers"]

BROWSER_TESTS = "tests/slow/browser/"

# The first example of a test may compile kernels.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=HealthCheck,
    max_examples=30 if IS_CHECKED_BUILD else 100,  # its kernels are several times slower
)
settings.load_profile("seeded")

# At the default of 700 allocations, the garbage collector takes a tenth of the tests' time.
gc.set_threshold(10_000)


def pytest_collection_finish():
    gc.freeze()  # so that no collection traverses the imported modules and the test items


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Keep the browser's test files in one worker, because they share servers and a browser."""
    from xdist.scheduler import LoadFileScheduling

    class Scheduling(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return (
                BROWSER_TESTS if nodeid.startswith(BROWSER_TESTS) else super()._split_scope(nodeid)
            )

    return Scheduling(config, log) if config.getvalue("dist") == "loadfile" else None


@pytest.fixture(scope="session")
def fixtures_directory():
    return Path(__file__).parent / "cases"


@pytest.fixture(scope="session")
def data():
    """Real corpora and ARPA files, which are not part of the repository."""
    if not os.environ.get("NGRAMD_TEST_DATA"):
        pytest.skip("set NGRAMD_TEST_DATA to the directory of real corpora and ARPA files")
    return Path(os.environ["NGRAMD_TEST_DATA"])


@pytest.fixture(scope="session")
def arpa_model(fixtures_directory, tmp_path_factory):
    target = tmp_path_factory.mktemp("models") / "boat.ngram"
    return ngramd.convert(fixtures_directory / "arpa/clean.arpa", target, bits=32)


@pytest.fixture(scope="session")
def trigram_model(fixtures_directory, tmp_path_factory):
    output = tmp_path_factory.mktemp("models") / "harbour.ngram"
    return ngramd.train(fixtures_directory / "corpus/clean.txt", output, order=3, bits=32)


@pytest.fixture(scope="session")
def shared_directory(tmp_path_factory):
    """A directory that the examples of a property test may share."""
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture
def train(tmp_path):
    """A function that trains a model on `corpus`, by default without quantization."""
    numbers = itertools.count()

    def train_model(corpus, **options):
        output = tmp_path / f"model{next(numbers)}.ngram"
        return ngramd.train(corpus, output, **{"bits": 32, **options})

    return train_model


@pytest.fixture(scope="session")
def large_model(data, tmp_path_factory):
    """The 5-gram of the books. The first pytest-xdist worker to need it trains it for all."""
    directory = tmp_path_factory.getbasetemp()
    directory = directory.parent if "PYTEST_XDIST_WORKER" in os.environ else directory
    path = directory / "books.ngram"
    with (directory / "books.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            ngramd.train(data / "books/train.txt.xz", path, bits=32)
    return ngramd.load(path)


@pytest.fixture(scope="session")
def heldout(data):
    return lzma.decompress((data / "books/heldout.txt.xz").read_bytes()).decode().splitlines()

"""`ngramd compile` leaves no kernel to compile."""

import subprocess
import sys

import pytest

# Each program exits with an error at the first kernel that is not in the cache.
PROLOGUE = """
import sys, ngramd
from ngramd.common.compile_events import listen_for_compilation
guard = listen_for_compilation(lambda: sys.exit("a kernel was compiled"))
guard.__enter__()
"""
TRAIN_AND_SERVE = """
from ngramd.compilation.warm_up import warm_up_model
model = ngramd.train(sys.argv[1], sys.argv[2], order=3, tokenizer="words", case="lower")
warm_up_model(model)
print(model.correct("The ferrry leaves.").text)
"""
# It prints each kernel that no workload calls, whatever earlier runs have left in the cache.
LIST_UNUSED_KERNELS = """
import importlib, importlib.util, inspect, pathlib, pkgutil, tempfile
from numba.core.dispatcher import Dispatcher
from ngramd.api.parsing import check_structure
from ngramd.compilation.workloads import WORKLOADS
from ngramd.jit.cache import KernelCache
from ngramd.schema.limits import Limits

for workload in WORKLOADS.values():
    with tempfile.TemporaryDirectory() as directory:
        workload(pathlib.Path(directory))
check_structure(b"{}", Limits())

dispatchers = set()
for module in pkgutil.walk_packages(ngramd.__path__, "ngramd."):
    if "ngramd.jit" in pathlib.Path(importlib.util.find_spec(module.name).origin).read_text():
        values = vars(importlib.import_module(module.name)).values()
        dispatchers |= {value for value in values if isinstance(value, Dispatcher)}
used = [dispatcher for dispatcher in dispatchers if dispatcher.overloads]
assert len(used) > 50
for caller in used:  # a callee's machine code is part of its caller's
    for name in caller.py_func.__code__.co_names:
        callee = caller.py_func.__globals__.get(name)
        if isinstance(callee, Dispatcher) and callee not in used:
            used.append(callee)
for dispatcher in dispatchers.difference(used):
    if isinstance(dispatcher._cache, KernelCache):
        print(dispatcher.__module__, dispatcher.__name__)
"""

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module", autouse=True)
def compile_kernels():
    subprocess.run([sys.executable, "-m", "ngramd", "compile"], check=True)


def run_program(source, *arguments):
    return subprocess.check_output([sys.executable, "-c", PROLOGUE + source, *arguments], text=True)


def test_no_kernel_is_left_for_training_or_serving(fixtures_directory, tmp_path):
    arguments = fixtures_directory / "corpus/clean.txt", tmp_path / "model.ngram"
    assert run_program(TRAIN_AND_SERVE, *arguments) == "The ferry leaves.\n"


def test_workloads_call_every_kernel():
    assert run_program(LIST_UNUSED_KERNELS) == ""

import os
import subprocess
import sys

import pytest

PROGRAM = """
from ngramd.common.compile_events import listen_for_compilation
from package.caller import compute
with listen_for_compilation(lambda: print("compiled")):
    print(compute(1))
"""
CALLEE = '''
from ngramd.jit import inline
OFFSET = {offset}
@inline
def add_offset(value):
    """{docstring}"""
    return value + OFFSET
'''


@pytest.fixture
def run_kernel(tmp_path):
    """A function that runs a kernel whose callee is in another file, in a new process."""
    (package := tmp_path / "package").mkdir()
    (package / "caller.py").write_text(
        "from ngramd.jit import kernel\nfrom .callee import add_offset\n"
        "@kernel\ndef compute(value):\n    return add_offset(value)\n"
    )

    def run_program(offset, docstring=""):
        (package / "callee.py").write_text(CALLEE.format(offset=offset, docstring=docstring))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", PROGRAM]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    return run_program


def test_kernel_recompiles_for_changed_constant_or_empty_file_but_not_docstring(
    run_kernel, tmp_path
):
    assert run_kernel(10) == ["compiled", "11"]
    assert run_kernel(10, docstring="Another.") == ["11"]
    assert run_kernel(20) == ["compiled", "21"]
    for path in (tmp_path / "cache").iterdir():
        path.write_bytes(b"")
    assert run_kernel(20) == ["compiled", "21"]

import subprocess
import sys

import pytest

PROGRAM = """
import sys, ngramd
from ngramd.common.compile_events import listen_for_compilation
with listen_for_compilation(lambda: sys.exit("a kernel was compiled")):
    model = ngramd.train(sys.argv[1], sys.argv[2], order=3, tokenizer="words", case="lower")
    model.warm_up()
    print(model.correct("The ferrry leaves.").text)
"""


@pytest.mark.timeout(600)
def test_compile_command_leaves_no_kernel_for_training_or_serving(fixtures_directory, tmp_path):
    subprocess.run([sys.executable, "-m", "ngramd", "compile"], check=True)
    arguments = [fixtures_directory / "corpus/clean.txt", tmp_path / "model.ngram"]
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, *arguments], text=True)
    assert output == "The ferry leaves.\n"

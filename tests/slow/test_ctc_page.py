"""The programs in docs/ctc.md, as they are written there."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.emissions import LABELS, make_emissions

PAGE = Path(__file__).parents[2] / "docs/ctc.md"


def test_programs_of_ctc_page_decode_stream_in_library_and_over_http(arpa_model, serve, tmp_path):
    shutil.copy(arpa_model.path, tmp_path / "books.ngram")
    (tmp_path / "labels.json").write_text(json.dumps(LABELS))
    np.save(tmp_path / "000.npy", make_emissions("the {gb}oat__ drifts_ slowly ____" * 3))
    server = serve(tmp_path / "books.ngram")
    text = PAGE.read_text().partition("## 3. Call it from a program")[2]
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    program = "\n".join([*blocks, "print(*words)"]).replace("http://localhost:8000", server.url)

    process = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=False
    )

    assert process.returncode == 0, process.stderr
    assert process.stdout.splitlines()[-1] == " ".join(["the boat drifts slowly"] * 3)

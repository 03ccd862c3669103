"""Compiling lmplz and build_binary, which PyPI's kenlm has as source but does not install."""

import shutil
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.processes import run_command
from benchmarks.report import log_progress

TOOLS = ("lmplz", "build_binary")
DEBIAN_PACKAGES = (
    "g++ cmake libboost-program-options-dev libboost-system-dev libboost-thread-dev "
    "libboost-test-dev zlib1g-dev libbz2-dev liblzma-dev"
)


def build_tools(work_directory: Path, job_count: int) -> Path:
    """Return the directory of TOOLS, compiled in `work_directory` from the installed release."""
    release = version("kenlm")
    source = work_directory / f"kenlm-{release}"
    build, log = source / "build", work_directory / "kenlm-build.log"
    if not all((build / "bin" / tool).exists() for tool in TOOLS):
        log_progress(f"Compiling KenLM's tools. On Debian this requires: {DEBIAN_PACKAGES}")
        download = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", "kenlm"]
        run_command([*download, "--dest", work_directory, f"kenlm=={release}"], log)
        shutil.unpack_archive(work_directory / f"kenlm-{release}.tar.gz", work_directory)
        run_command(["cmake", "-S", source, "-B", build, "-DCMAKE_BUILD_TYPE=Release"], log)
        run_command(["cmake", "--build", build, "--parallel", job_count, "--target", *TOOLS], log)
    return build / "bin"

"""The entry point of a process that runs workloads: a name, a directory and model files."""

import sys
from pathlib import Path

from ngramd.compilation.processes import ALL_WORKLOADS, MODELS_WORKLOAD
from ngramd.compilation.workloads import WORKLOADS, run_model_workload


def run_remaining_workloads(shared_directory: Path) -> None:
    """Run each workload whose subdirectory of `shared_directory` no other process has created."""
    for workload_name, run_workload in WORKLOADS.items():
        workload_directory = shared_directory / workload_name
        try:
            workload_directory.mkdir()
        except FileExistsError:
            continue
        run_workload(workload_directory)


name, directory, *model_paths = sys.argv[1:]
if name == MODELS_WORKLOAD:
    run_model_workload(model_paths)
elif name == ALL_WORKLOADS:
    run_remaining_workloads(Path(directory))
else:
    WORKLOADS[name](Path(directory))

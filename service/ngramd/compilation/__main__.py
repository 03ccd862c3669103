"""The entry point of a process that runs one workload: its name, a directory and model files."""

import sys
from pathlib import Path

from ngramd.compilation.processes import MODELS_WORKLOAD
from ngramd.compilation.workloads import WORKLOADS, run_model_workload

name, directory, *model_paths = sys.argv[1:]
if name == MODELS_WORKLOAD:
    run_model_workload(model_paths)
else:
    WORKLOADS[name](Path(directory))

import subprocess
import sys
from pathlib import Path

# The schema cannot express that a model must exist or that text excludes texts, so 4xx is valid.
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance,negative_data_rejection"
)
SETTINGS = "checks.negative_data_rejection.expected-statuses = [400, 404, 413, 422]"


def test_responses_conform_to_the_openapi_document(serve, trigram_model, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    server, document = (
        serve(trigram_model.stored.file.path),
        Path(__file__).parents[3] / "openapi.yaml",
    )
    command = [sys.executable, "-m", "schemathesis.cli", "run", document, "--url", server.url]
    command += ["--checks", CHECKS, "--phases", "examples,fuzzing", "--max-examples", "20"]
    command += ["--seed", "1", "--generation-database", "none"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0 and "generated" in run.stdout, run.stdout + run.stderr

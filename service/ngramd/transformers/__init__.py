"""Using a model inside Hugging Face Transformers: in `generate`, and in the speech pipeline."""

from importlib.util import find_spec

for _package in ("transformers", "torch"):
    if find_spec(_package) is None:
        raise ModuleNotFoundError(
            f"ngramd.transformers requires the package {_package}. "
            'Run: pip install "ngramd[transformers]".',
            name=_package,
        )

from ngramd.transformers.ctc_decoder import PipelineCtcDecoder, create_ctc_decoder  # noqa: E402
from ngramd.transformers.logits_processor import NgramLogitsProcessor  # noqa: E402

__all__ = ["NgramLogitsProcessor", "PipelineCtcDecoder", "create_ctc_decoder"]

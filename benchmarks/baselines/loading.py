"""Loading a KenLM model."""

from pathlib import Path

import kenlm


def load_kenlm(path: Path, *, huge_pages: bool = True) -> kenlm.Model:
    """Return the model at `path`: mapped, or copied into huge pages, which avoid TLB misses."""
    config = kenlm.Config()
    config.load_method = kenlm.LoadMethod.READ if huge_pages else kenlm.LoadMethod.POPULATE_OR_READ
    config.show_progress = False
    return kenlm.Model(str(path), config)

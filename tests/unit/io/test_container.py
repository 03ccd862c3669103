import gzip
import pickle
import struct

import numpy as np
import pytest
import xxhash

import ngramd
from ngramd.io.atomic import atomic_write
from ngramd.io.container import MAGIC, PREAMBLE, ModelFile, write_container


def get_load_error(path, content):
    path.write_bytes(content)
    with pytest.raises(ngramd.ModelFormatError) as caught:
        ngramd.load(path)
    return str(caught.value)


def test_load_rejects_flipped_bits_and_truncation_at_any_offset(arpa_model, tmp_path):
    content = arpa_model.stored.file.path.read_bytes()
    for offset in [*range(2 * PREAMBLE.size), *range(2 * PREAMBLE.size, len(content), 13), -1]:
        flipped = bytearray(content)
        flipped[offset] ^= 1 << offset % 8
        assert "bad.ngram" in get_load_error(tmp_path / "bad.ngram", flipped)
        assert "bad.ngram" in get_load_error(tmp_path / "bad.ngram", content[:offset])


def test_load_error_names_the_file_type_and_remedy(arpa_model, fixtures_directory, tmp_path):
    original, arpa = (
        arpa_model.stored.file.path.read_bytes(),
        (fixtures_directory / "arpa/clean.arpa").read_bytes(),
    )
    path = tmp_path / "model.bin"
    assert f"holds 500 bytes but its header lists {len(original):,}" in get_load_error(
        path, original[:500]
    )
    assert "Upgrade" in get_load_error(path, original[:8] + struct.pack("<Q", 99) + original[16:])
    assert "ARPA file. Convert it first: ngramd convert" in get_load_error(path, arpa)
    assert "ARPA file" in get_load_error(path, gzip.compress(arpa))
    assert "Decompress" in get_load_error(path, gzip.compress(original))
    assert "KenLM binary" in get_load_error(
        path, b"mmap lm http://kheafield.com/code format version 5\n"
    )
    assert "ngramd train" in get_load_error(path, b"some text\n")


def test_get_array_returns_aligned_read_only_section_of_checked_shape(tmp_path):
    write_container(tmp_path / "f", {"x": 1}, {"a": np.ones(3, np.uint8), "b": np.eye(2)})
    file = ModelFile(tmp_path / "f")
    section = file.get_array("b", np.float64, None, 2)
    assert section.tolist() == [[1, 0], [0, 1]] and file.metadata == {"x": 1}
    assert section.ctypes.data % 64 == 0 and not section.flags.writeable
    with pytest.raises(ngramd.ModelFormatError, match="section b"):
        file.get_array("b", np.float64, 3, 2)


@pytest.mark.parametrize(
    "change", [(b'"offset":128', b'"offset":' + b"9" * 30), (b'"max"', b'"x"')]
)
def test_load_rejects_invalid_header_with_valid_checksum(arpa_model, tmp_path, change):
    original = arpa_model.stored.file.path.read_bytes()
    end = PREAMBLE.size + PREAMBLE.unpack_from(original)[3]
    header = original[PREAMBLE.size : end].replace(*change)
    body = header + bytes(-(PREAMBLE.size + len(header)) % 64) + original[end + -end % 64 :]
    sizes = PREAMBLE.size + len(body), len(header)
    content = PREAMBLE.pack(MAGIC, 1, *sizes, xxhash.xxh3_128_digest(body)) + body
    assert "checksum" not in get_load_error(tmp_path / "bad.ngram", content)


def test_interrupted_atomic_write_preserves_the_old_file(tmp_path):
    (tmp_path / "model").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "model") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model": "old"}


def test_retraining_preserves_permissions_and_the_loaded_model(tmp_path):
    old = ngramd.train(["a b"], tmp_path / "m.ngram")
    expected = old.log_probability("a b")
    (tmp_path / "m.ngram").chmod(0o600)
    ngramd.train(["c d"], tmp_path / "m.ngram")
    assert (tmp_path / "m.ngram").stat().st_mode & 0o777 == 0o600
    assert old.log_probability("a b") == expected and old.stored.file.is_intact()


def test_pickled_model_has_the_same_info(arpa_model):
    assert pickle.loads(pickle.dumps(arpa_model)).info == arpa_model.info

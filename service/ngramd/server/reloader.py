"""Reloading a served model when its path refers to a different valid file."""

import gc
import logging
import math
import mmap
import struct
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Literal, NamedTuple, NoReturn, TypeAlias

from ngramd.api.errors import describe_failure
from ngramd.api.registry import ModelRegistry, ServedModel
from ngramd.errors import NgramdError
from ngramd.io.container import DEBOUNCE_S, ModelFile
from ngramd.model import Model
from ngramd.models.base import LanguageModel
from ngramd.models.loader import read_model

SwapResult: TypeAlias = Literal["swapped", "refused"]
SwapCallback: TypeAlias = Callable[[str, SwapResult], None]
FileSignature: TypeAlias = tuple[int, ...]

log = logging.getLogger(__name__)


class VerifiedFile(NamedTuple):
    file: ModelFile
    signature: FileSignature
    opened_at: float  # a value of `time.monotonic`, which all processes share


class LatestVersion:
    """The fingerprint of the most recent file that any worker has served, in shared memory."""

    _LAYOUT = struct.Struct("d32s")

    def __init__(self, fingerprint: str) -> None:
        self._memory = mmap.mmap(-1, self._LAYOUT.size)
        self._memory[:] = self._LAYOUT.pack(-math.inf, fingerprint.encode())

    @property
    def is_reloaded(self) -> bool:
        """Whether any worker has served another file than the one that the master loaded."""
        return math.isfinite(self._LAYOUT.unpack(self._memory)[0])

    def update_fingerprint(self, fingerprint: str, opened_at: float) -> None:
        if opened_at > self._LAYOUT.unpack(self._memory)[0]:
            self._memory[:] = self._LAYOUT.pack(opened_at, fingerprint.encode())

    def has_fingerprint(self, fingerprint: str) -> bool:
        return fingerprint.encode() in self._LAYOUT.unpack(self._memory)


class RetiredModels:
    """The models that are no longer served, until their memory and their files are released."""

    def __init__(self) -> None:
        self._references: list[tuple[weakref.ref[ServedModel], weakref.ref[LanguageModel]]] = []

    def add_model(self, served: ServedModel | None) -> None:
        if served is not None:
            self._references.append((weakref.ref(served), weakref.ref(served.model.language_model)))

    def collect_cycles(self) -> None:
        """Collect each model that no request uses, but that a reference cycle keeps mapped."""
        for references in self._references.copy():
            get_served, get_language_model = references
            if get_served() is not None:
                continue
            self._references.remove(references)
            if get_language_model() is not None:
                gc.collect()
            if get_language_model() is not None:  # it was loaded before the fork
                gc.unfreeze()
                gc.collect()
                gc.freeze()


def get_file_signature(path: Path) -> FileSignature:
    """Return a value that changes with any write, rename or chmod of `path`; () if missing."""
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return ()


class ModelReloader:
    """A reloader of changed model files. Each process polls the model paths independently.

    `signatures` has each path's signature from before the model was loaded, so that a change
    during loading is not missed. `prepare_model` is called for a new model before it is served.
    """

    def __init__(
        self,
        registry: ModelRegistry,
        signatures: dict[Path, FileSignature],
        prepare_model: Callable[[ServedModel], None],
    ) -> None:
        self._registry, self._signatures = registry, signatures
        self._prepare_model = prepare_model
        self._retired_models = RetiredModels()
        self._verified_files: dict[Path, VerifiedFile] = {}  # not yet served
        self._unverified_paths: set[Path] = set()  # whose current file is not the one being served
        self._latest_versions = {
            path: LatestVersion(registry.get_model(path.stem).fingerprint) for path in signatures
        }

    def verify_changed_files(self) -> dict[Path, Exception]:
        """Verify the checksum of each file that has changed, and return the errors by path.

        The master process only verifies: reading a truncated file's memory map raises SIGBUS.
        """
        errors = {}
        for path, previous_signature in self._signatures.items():
            if (signature := get_file_signature(path)) == previous_signature:
                continue
            time.sleep(DEBOUNCE_S)
            if get_file_signature(path) != signature:  # a copy is in progress
                continue
            opened_at = time.monotonic()
            try:
                file = ModelFile(path, volatile=True)
                self._verified_files[path] = VerifiedFile(file, signature, opened_at)
            except Exception as error:
                errors[path] = error
                self._unverified_paths.add(path)
                if isinstance(error, OSError) and not isinstance(error, PermissionError):
                    continue  # an I/O error may be transient, so the next poll retries
            self._signatures[path] = signature
        return errors

    def close_replaced_models(self) -> None:
        """In the master, close each model that a worker has replaced, which frees its file."""
        for path, latest in self._latest_versions.items():
            if latest.is_reloaded:
                self._retired_models.add_model(self._registry.close_model(path.stem))
        self._retired_models.collect_cycles()

    def start_polling(self, interval_s: float, on_swap: SwapCallback) -> None:
        """Reload changed models now, and then every `interval_s` on a daemon thread.

        `on_swap` is called with the model name and the result for each changed file.
        """
        for path, signature in self._signatures.items():
            if get_file_signature(path) != signature or path in self._verified_files:
                self._unverified_paths.add(path)
        self._reload_models(on_swap)
        Thread(
            target=self._poll_paths, args=[interval_s, on_swap], name="reloader", daemon=True
        ).start()

    def _poll_paths(self, interval_s: float, on_swap: SwapCallback) -> NoReturn:
        while True:
            time.sleep(interval_s)
            self._reload_models(on_swap)
            self._retired_models.collect_cycles()

    def _reload_models(self, on_swap: SwapCallback) -> None:
        """Load each changed file, and call `on_swap` with its model name and the result.

        A model is disabled if another worker serves a newer file that this one has not loaded.
        """
        errors = self.verify_changed_files()
        while self._verified_files:
            path, (file, signature, opened_at) = self._verified_files.popitem()
            try:
                self._swap_model(file)
            except Exception as error:  # no file content may stop the polling
                errors[path] = error
                self._unverified_paths.add(path)
                continue
            self._latest_versions[path].update_fingerprint(file.fingerprint, opened_at)
            if signature == get_file_signature(path):
                self._unverified_paths.discard(path)
            details = {"model": path.stem, "fingerprint": file.fingerprint}
            log.info("Serving the new file.", extra=details)
            on_swap(path.stem, "swapped")
        for path, failure in errors.items():
            is_expected = isinstance(failure, NgramdError | OSError)
            reason = str(failure) if is_expected else describe_failure(failure)
            log.error("The new file is rejected: %s", reason, extra={"model": path.stem})
            on_swap(path.stem, "refused")
        paths = {path.stem: path for path in self._signatures}
        for served in self._registry:
            path = paths[served.name]
            is_latest = self._latest_versions[path].has_fingerprint(served.fingerprint)
            served.is_superseded = path in self._unverified_paths and not is_latest
            with suppress(OSError):
                served.file.is_intact()  # so that a request seldom has to verify the checksum

    def _swap_model(self, file: ModelFile) -> None:
        if not file.is_intact():
            raise file.make_corruption_error("it was overwritten after it was verified")
        served = self._registry.wrap_model(Model(read_model(file)))
        self._prepare_model(served)
        self._retired_models.add_model(self._registry.replace_model(served))

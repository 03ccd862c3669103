"""Loading the served models' kernels: before the fork if they are cached, else behind requests.

With an incomplete cache, the master compiles only the kernels of scoring. One other process
compiles the rest while the workers serve, and each worker then loads them from the cache.
"""

import logging
from contextlib import nullcontext
from threading import Thread
from typing import NoReturn

from ngramd.api.errors import describe_failure
from ngramd.api.json_input import check_structure
from ngramd.api.registry import ModelRegistry, ServedModel
from ngramd.common.compile_events import listen_for_compilation
from ngramd.compilation.processes import MODELS_WORKLOAD, BackgroundWorkload, is_cache_writable
from ngramd.compilation.warm_up import warm_up_model, warm_up_scoring
from ngramd.server.settings import Settings

log = logging.getLogger(__name__)


class MissingKernelError(Exception):
    """An error that interrupts loading at the first kernel that is not in the cache."""


class KernelLoader:
    """A loader of the kernels that the models of `registry` need."""

    def __init__(self, registry: ModelRegistry, settings: Settings) -> None:
        self.is_finished = False  # until it is true, a request may have to wait for a kernel
        self._registry, self._settings = registry, settings
        self._compiler: BackgroundWorkload | None = None
        self._is_compiling = False

    def prepare_master(self) -> None:
        """Load all kernels, or else those of scoring and start compiling the others."""
        # Without a writable cache, only a fork can share what is compiled.
        guard = listen_for_compilation(_interrupt_loading) if is_cache_writable() else nullcontext()
        try:
            with guard:
                self._load_all_kernels()
            self.is_finished = True
        except MissingKernelError:
            for served in self._registry:
                warm_up_scoring(served.model)
            self._compiler = BackgroundWorkload(MODELS_WORKLOAD, "", *self._settings.models)
            self._is_compiling = True

    def start_worker(self) -> None:
        """Load any remaining kernels on a thread, once they are compiled."""
        if not self.is_finished:
            Thread(target=self._finish_loading, name="kernels", daemon=True).start()

    def prepare_model(self, served: ServedModel) -> None:
        """Load the kernels of `served`, and its correction index if `prepare_spelling` is set.

        While the other process compiles, only those of scoring are loaded, so that no swap waits.
        """
        if self._is_compiling:
            warm_up_scoring(served.model)
            return
        warm_up_model(served.model)
        if self._settings.prepare_spelling:
            served.model.warm_up_spelling(**served.spelling._asdict())

    def close(self) -> None:
        if self._compiler:
            self._compiler.close()

    def _load_all_kernels(self) -> None:
        check_structure(b"{}", self._settings)
        for served in self._registry:
            self.prepare_model(served)

    def _finish_loading(self) -> None:
        assert self._compiler
        self._compiler.wait_for_exit()
        self._is_compiling = False
        try:
            self._load_all_kernels()
        except Exception as error:  # such as an overwritten file; its successor is prepared anew
            log.error("Loading the kernels failed: %s", describe_failure(error))
        self.is_finished = True
        log.info("The kernels are loaded.")


def _interrupt_loading() -> NoReturn:
    raise MissingKernelError

"""The function that scores a batch of texts: in the calling thread, or in a process pool."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeAlias

from tqdm import TMonitor

from ngramd.base_model import BaseModel
from ngramd.common.parallel import count_available_cores
from ngramd.errors import NgramdError
from ngramd.schema.filtering import FilterOptions
from ngramd.scoring.perplexity import TextStatistics

TextScorer: TypeAlias = Callable[[Sequence[str]], TextStatistics]

_worker_scorer: TextScorer  # set in each process of a pool


@contextmanager
def open_text_scorer(model: BaseModel, options: FilterOptions) -> Iterator[TextScorer]:
    """Yield a thread-safe function that returns the statistics of texts under `model`.

    The kernels release the GIL, but sentence segmentation and subword tokenization hold it. For
    such a model the function runs in forked processes, which share the mapped model.
    """
    score_texts = partial(model.compute_text_statistics, verbatim=options.verbatim)
    score_texts(["a"])  # rejects a model without perplexity, and loads the kernels before a fork
    process_count = options.threads or count_available_cores()
    if process_count == 1 or options.scheduler or not (_holds_gil(model) and _can_fork()):
        yield score_texts
        return
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(process_count, context, _initialize_worker, (score_texts,)) as pool:

        def score_in_pool(texts: Sequence[str]) -> TextStatistics:
            try:
                return pool.submit(_score_in_worker, texts).result()
            except BrokenProcessPool as error:
                message = "A scoring process was killed. Free some memory, or lower threads."
                raise NgramdError(message) from error

        score_in_pool([])  # forks all processes now, before any thread starts
        yield score_in_pool


def _holds_gil(model: BaseModel) -> bool:
    tokenizer = getattr(model, "models", [model])[0].stored.tokenizer
    return bool(tokenizer.prose or tokenizer.definition)


def _can_fork() -> bool:
    """Return whether this process may have children, and no other thread may hold a lock."""
    threads = [thread for thread in threading.enumerate() if not isinstance(thread, TMonitor)]
    return len(threads) == 1 and not multiprocessing.current_process().daemon


def _initialize_worker(score_texts: TextScorer) -> None:
    """Store `score_texts`, ignore SIGINT and SIGHUP, and exit when the parent process does."""
    global _worker_scorer
    _worker_scorer = score_texts
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _score_in_worker(texts: Sequence[str]) -> TextStatistics:
    return _worker_scorer(texts)

"""Steady load on a server, with every response checked against the library's."""

import itertools
import json
import time
from collections import Counter
from contextlib import closing
from http.client import HTTPException
from threading import Event, Thread
from typing import NamedTuple

import msgspec

from ngramd.model import Model
from tests.servers import wait_until

CONTEXTS = ["the", "the ferry", "a child", "the baker", "at", "fog hides the", "warm", "nothing"]
CANDIDATES = ["ferry leaves", "baker", "café opens at noon", "zebra"]
REQUESTS = [
    request
    for context in CONTEXTS
    for request in [
        ("/v1/next", Model.next, {"context": context}),
        ("/v1/rank", Model.rank, {"context": context, "candidates": CANDIDATES}),
        ("/v1/generate", Model.generate, {"context": context, "seed": 1, "max_tokens": 5}),
    ]
]


class Exchange(NamedTuple):
    sent_at: float
    result: str  # "correct", "wrong", "lost" or a status
    fingerprint: str | None = None
    cache: str | None = None
    worker: str | None = None
    closed: bool = False


class LoadGenerator:
    """Each client keeps its connection for as long as the server does. It never retries."""

    def __init__(self, server, *models, client_count=4):
        self.exchanges = []
        self._server, self._stop = server, Event()
        self._expected = {
            (model.info.fingerprint, index): msgspec.json.encode(method(model, **fields))
            for model in models
            for index, (_, method, fields) in enumerate(REQUESTS)
        }
        self._threads = [Thread(target=self._run_client, args=[i]) for i in range(client_count)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        self.wait_for_consecutive(100)
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    @property
    def results(self):
        return Counter(exchange.result for exchange in self.exchanges)

    def wait_for_consecutive(self, count, **attributes):
        """Wait until `count` further consecutive exchanges have `attributes`."""
        start = len(self.exchanges)

        def is_satisfied():
            recent = self.exchanges[start:][-count:]
            assert not any(exchange.result == "wrong" for exchange in recent)
            return len(recent) == count and all(
                getattr(exchange, name) == value
                for exchange in recent
                for name, value in attributes.items()
            )

        wait_until(is_satisfied, 60)

    def wait_for_cache_status(self, status):
        start = len(self.exchanges)
        wait_until(lambda: any(exchange.cache == status for exchange in self.exchanges[start:]), 60)

    def _run_client(self, first_index):
        with closing(self._server.connect()) as connection:
            for index in itertools.count(first_index):
                if self._stop.wait(0.001):
                    return
                self.exchanges.append(self._send_request(connection, index % len(REQUESTS)))

    def _send_request(self, connection, index):
        path, _, fields = REQUESTS[index]
        sent_at = time.monotonic()
        try:
            connection.request("POST", path, json.dumps(fields).encode())
            response = connection.getresponse()
            body = response.read()
        except (OSError, HTTPException):
            connection.close()
            return Exchange(sent_at, "lost")
        fingerprint = response.headers["X-Model-Fingerprint"]
        result = "correct" if body == self._expected.get((fingerprint, index)) else "wrong"
        return Exchange(
            sent_at,
            result if response.status == 200 else str(response.status),
            fingerprint,
            response.headers["X-Cache"],
            response.headers["X-Request-ID"].partition("-")[0],
            response.will_close,
        )

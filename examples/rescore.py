"""Print the best hypothesis of each n-best list, with 100 lists per request.

    ngramd tune MODEL dev.jsonl --json > weights.json
    python examples/rescore.py http://127.0.0.1:8000 weights.json < test.jsonl

An input line is {"id": ..., "candidates": [{"text": ..., "score": ...}, ...]}. An output line is
the id and the best text, which is the format of Kaldi's scoring tools. An invalid list is reported
on standard error instead, and the exit status is then 1. If the server requires an API key, set
NGRAMD_API_KEY. Only the standard library is needed.
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from http.client import HTTPException
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

LISTS_PER_REQUEST = 100
MAX_HISTORY_WORDS = 4_000  # the server reads the last 2,000 that are not in ignore_tokens
TRANSIENT_STATUSES = (408, 429, 502, 503, 504)
BODY_STATUSES = (400, 413)  # a value that JSON lacks, such as NaN, or an exceeded limit
FIRST_DELAY_S, MAX_DELAY_S = 0.5, 30
MAX_RETRY_AFTER_S = 3_600

Object = dict[str, Any]


class RejectedBodyError(Exception):
    """An error for a request that might succeed with fewer lists."""


def post_json(url: str, body: Object, timeout_s: float, retry_count: int) -> Any:
    """Return the response to `body`. Ranking has no side effects, so a retry is always safe."""
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    if api_key := os.environ.get("NGRAMD_API_KEY", "").strip():
        request.add_unredirected_header("Authorization", f"Bearer {api_key}")
    backoff_s = FIRST_DELAY_S
    while True:
        delay_s = backoff_s
        try:
            with urlopen(request, timeout=timeout_s) as response:
                return json.load(response)
        except HTTPError as error:
            message = f"{error.code} {read_error_detail(error)}"
            if error.code in BODY_STATUSES and body["lists"]:
                raise RejectedBodyError(message) from None
            if error.code not in TRANSIENT_STATUSES:
                sys.exit(f"{url}: {message}")
            if (retry_after := error.headers.get("Retry-After", "")).isdecimal():
                delay_s = max(delay_s, min(int(retry_after), MAX_RETRY_AFTER_S))
        except (OSError, HTTPException) as error:  # a timeout, or a refused or broken connection
            message = str(error)
        if retry_count <= 0:
            sys.exit(f"{url}: {message}")
        print(f"{url}: {message} (retrying)", file=sys.stderr)
        time.sleep(delay_s)
        backoff_s = min(2 * backoff_s, MAX_DELAY_S)
        retry_count -= 1


def read_error_detail(error: HTTPError) -> str:
    """Return the `detail` of the problem document, or the status text of a proxy's own page."""
    try:
        return str(json.load(error)["detail"])
    except (OSError, HTTPException, ValueError, LookupError, TypeError):
        return error.reason


def read_lists(report_error: Callable[[object, str], None]) -> Iterator[Object]:
    """Yield the lists on standard input. The default id is the line number."""
    for line_number, line in enumerate(sys.stdin.buffer, 1):
        if not line.strip():
            continue
        try:
            item = {**json.loads(line)}
        except (ValueError, TypeError) as error:
            report_error(f"Line {line_number}", f"not a JSON object: {error}")
        else:
            yield {**item, "id": line_number} if item.get("id") is None else item


def split_batches(lists: Iterator[Object]) -> Iterator[list[Object]]:
    while batch := list(islice(lists, LISTS_PER_REQUEST)):
        yield batch


class Histories:
    """The best outputs of each document. The server keeps them only during one request."""

    def __init__(self, shared_history: str | list[str] | None) -> None:
        self._shared_history = shared_history
        self._words: dict[str, list[str]] = {}

    def resume_documents(self, batch: list[Object]) -> list[Object]:
        """Return `batch` with the history so far on the first list of each document."""
        pending = set(self._words)
        resumed = []
        for item in batch:
            document = json.dumps(item.get("document"))
            if document in pending and item.get("history") is None:
                item = {**item, "history": " ".join(self._words[document])}
            pending.discard(document)
            resumed.append(item)
        return resumed

    def record_output(self, item: Object, words: list[str]) -> None:
        """Append `words`, the best output for `item`, to the history of its document."""
        if item.get("document") is None:
            return
        document = json.dumps(item["document"])
        if item.get("history") is not None or document not in self._words:
            history = self._shared_history if item.get("history") is None else item["history"]
            text = " ".join(history) if isinstance(history, list) else history or ""
            self._words[document] = text.split()
        self._words[document] = (self._words[document] + words)[-MAX_HISTORY_WORDS:]


class Rescorer:
    """A client that prints the best text of each valid list, and the error of each other one."""

    def __init__(self, post: Callable[[Object], Any], weights: Object) -> None:
        self._post = post
        self._options = {"top_k": 1, **weights, "on_error": "skip"}
        self._histories = Histories(weights.get("history"))
        self.error_count = 0

    def report_error(self, label: object, message: str) -> None:
        print(f"{label}: {message}", file=sys.stderr)
        self.error_count += 1

    def rescore_batch(self, batch: list[Object]) -> None:
        """Print the results of `batch`. If the server rejects it as a whole, bisect it."""
        try:
            results = self._rank_lists(batch)
        except RejectedBodyError as error:
            if len(batch) > 1:
                self.rescore_batch(batch[: len(batch) // 2])
                self.rescore_batch(batch[len(batch) // 2 :])
            else:
                self._rank_lists([])  # exits if the weights are invalid, and not the list
                self.report_error(batch[0]["id"], str(error))
            return
        valid_lists = []
        for item, result in zip(batch, results, strict=True):
            if "error" in result:
                self.report_error(item["id"], result["error"])
            else:
                valid_lists.append(item)
        if len(valid_lists) < len(batch):  # an invalid list may have carried a document's history
            self.rescore_batch(valid_lists)
            return
        for item, result in zip(batch, results, strict=True):
            words = result["ranking"][0]["text"].split() if result["ranking"] else []
            self._histories.record_output(item, words)
            print(item["id"], *words)

    def _rank_lists(self, batch: list[Object]) -> Any:
        body = {**self._options, "lists": self._histories.resume_documents(batch)}
        return self._post(body)["results"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("server_url")
    parser.add_argument("weights", type=Path, help="the JSON that `ngramd tune` prints")
    parser.add_argument("--timeout", type=float, default=60, help="seconds; default: 60")
    parser.add_argument("--retries", type=int, default=5, help="for each request; default: 5")
    arguments = parser.parse_args()
    url = f"{arguments.server_url.rstrip('/')}/v1/rank/batch"
    if not url.startswith(("http://", "https://")):
        parser.error("server_url must start with http:// or https://")
    try:
        weights = {**json.loads(arguments.weights.read_bytes())}
    except (OSError, ValueError, TypeError) as error:
        parser.error(f"cannot read a JSON object from {arguments.weights}: {error}")
    post = partial(post_json, url, timeout_s=arguments.timeout, retry_count=arguments.retries)
    rescorer = Rescorer(post, weights)
    for batch in split_batches(read_lists(rescorer.report_error)):
        rescorer.rescore_batch(batch)
    return 1 if rescorer.error_count else 0


if __name__ == "__main__":
    sys.exit(main())

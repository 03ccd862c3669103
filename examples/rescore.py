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
from collections.abc import Iterator
from http.client import HTTPException
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

LISTS_PER_REQUEST = 100
MAX_HISTORY_WORDS = 4_000  # the server reads the last 2,000 that are not in ignore_tokens
TRANSIENT_STATUSES = (408, 429, 502, 503, 504)
FIRST_DELAY_S, MAX_DELAY_S = 0.5, 30

Object = dict[str, Any]


def post_json(url: str, body: Object, timeout_s: float, retry_count: int) -> Any:
    """Return the response to `body`. Ranking has no side effects, so a retry is always safe."""
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    if api_key := os.environ.get("NGRAMD_API_KEY", "").strip():
        request.add_unredirected_header("Authorization", f"Bearer {api_key}")
    attempt = 0
    while True:
        delay_s = FIRST_DELAY_S * 2**attempt
        try:
            with urlopen(request, timeout=timeout_s) as response:
                return json.load(response)
        except HTTPError as error:
            message = f"{error.code} {read_error_detail(error)}"
            if error.code not in TRANSIENT_STATUSES:
                sys.exit(f"{url}: {message}")
            if (retry_after := error.headers.get("Retry-After", "")).isdecimal():
                delay_s = int(retry_after)
        except (OSError, HTTPException) as error:  # a timeout, or a refused or broken connection
            message = str(error)
        if attempt >= retry_count:
            sys.exit(f"{url}: {message}")
        print(f"{url}: {message} (retrying)", file=sys.stderr)
        time.sleep(min(delay_s, MAX_DELAY_S))
        attempt += 1


def read_error_detail(error: HTTPError) -> str:
    """Return the `detail` of the problem document, or the status text of a proxy's own page."""
    try:
        return str(json.load(error)["detail"])
    except (OSError, HTTPException, ValueError, LookupError, TypeError):
        return error.reason


def read_lists() -> Iterator[Object]:
    """Yield the lists on standard input. The default id is the line number."""
    for line_number, line in enumerate(sys.stdin.buffer, 1):
        if line.strip():
            try:
                yield {"id": line_number, **json.loads(line)}
            except (ValueError, TypeError) as error:
                sys.exit(f"Line {line_number} is not a JSON object: {error}")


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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("server_url")
    parser.add_argument("weights", type=Path, help="the JSON that `ngramd tune` prints")
    parser.add_argument("--timeout", type=float, default=60, help="seconds; default: 60")
    parser.add_argument("--retries", type=int, default=5, help="for each request; default: 5")
    arguments = parser.parse_args()
    url = f"{arguments.server_url.rstrip('/')}/v1/rank/batch"
    options = {"top_k": 1, **json.loads(arguments.weights.read_bytes()), "on_error": "skip"}
    histories = Histories(options.get("history"))

    def rank_batch(batch: list[Object]) -> Any:
        body = {**options, "lists": histories.resume_documents(batch)}
        return post_json(url, body, arguments.timeout, arguments.retries)["results"]

    exit_status = 0
    for batch in split_batches(read_lists()):
        results = rank_batch(batch)
        pairs = list(zip(batch, results, strict=True))
        for item, result in pairs:
            if "error" in result:
                print(f"{item['id']}: {result['error']}", file=sys.stderr)
                exit_status = 1
        valid_pairs = [(item, result) for item, result in pairs if "error" not in result]
        if len(valid_pairs) < len(pairs):  # an invalid list may have carried a document's history
            batch = [item for item, _ in valid_pairs]
            valid_pairs = list(zip(batch, rank_batch(batch), strict=True))
        for item, result in valid_pairs:
            words = result["ranking"][0]["text"].split() if result["ranking"] else []
            histories.record_output(item, words)
            print(item["id"], *words)
    return exit_status


if __name__ == "__main__":
    sys.exit(main())

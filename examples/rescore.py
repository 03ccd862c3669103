"""Print the best hypothesis of each n-best list, with 100 lists per request.

    ngramd tune MODEL dev.jsonl --json > weights.json
    python examples/rescore.py http://127.0.0.1:8000 weights.json < test.jsonl

An input line is {"id": ..., "candidates": [{"text": ..., "score": ...}, ...]}. An output line is
the id and the best text, which is the format of Kaldi's scoring tools.
"""

import json
import sys
from itertools import islice
from pathlib import Path
from urllib.request import urlopen

LISTS_PER_REQUEST = 100


def main(server_url: str, weights_path: str) -> None:
    weights = json.loads(Path(weights_path).read_text())
    nbest_lists = (json.loads(line) for line in sys.stdin if line.strip())
    while batch := list(islice(nbest_lists, LISTS_PER_REQUEST)):
        body = json.dumps({"lists": batch, "top_k": 1, **weights}).encode()
        with urlopen(f"{server_url}/v1/rank/batch", body) as response:
            for result in json.load(response)["results"]:
                print(result["id"], *(best["text"] for best in result["ranking"]))


if __name__ == "__main__":
    main(*sys.argv[1:])

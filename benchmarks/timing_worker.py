"""Times `log_probabilities` in a process of its own, so that two releases can be compared.

It uses only the public interface. Its argument is a model file. For each line of input, a JSON
array of sentences, it prints the wall time of scoring them in one call.
"""

import json
import sys
import time

import ngramd


def main() -> None:
    model = ngramd.load(sys.argv[1])
    for sentences in map(json.loads, sys.stdin):
        start = time.perf_counter()
        model.log_probabilities(sentences)
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()

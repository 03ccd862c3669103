"""Correct the spelling of standard input: python examples/spell.py http://127.0.0.1:8000"""

import json
import sys
from urllib.request import urlopen

for line in sys.stdin:
    with urlopen(f"{sys.argv[1]}/v1/correct", json.dumps({"text": line}).encode()) as response:
        sys.stdout.write(json.load(response)["text"])

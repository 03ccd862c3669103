#!/bin/sh
# Sends an example request to each main endpoint: sh examples/tour.sh http://127.0.0.1:8000
set -eu
server_url=${1:-http://127.0.0.1:8000}

# Usage: send_request TITLE PATH BODY
send_request() {
    printf '\n# %s\ncurl %s%s -d '"'%s'"'\n' "$1" "$server_url" "$2" "$3"
    curl --silent --show-error --fail-with-body "$server_url$2" -d "$3"
    echo
}

send_request "The probability of a word after a context" /v1/probability \
    '{"context": "the united", "text": "states"}'
send_request "Two sentences, in log10" /v1/log-probability \
    '{"texts": ["we the people", "people the we"], "base": 10}'
send_request "Perplexity, with the score of each token" /v1/perplexity \
    '{"text": "we must cut onions", "details": true}'
send_request "Candidates between a context and the following text" /v1/rank \
    '{"context": "a lasting", "candidates": ["piece", "peace"], "following": "in the world"}'
send_request "A batch of n-best lists, with a recognizer's scores" /v1/rank/batch \
    '{"top_k": 1, "lists": [{"id": 1, "candidates": [{"text": "thank ewe", "score": -1}, "thank you"]}]}'
send_request "The best path through slots of choices" /v1/decode \
    '{"slots": [["we"], ["knead", "need"], ["two", "to", "too"], ["act"]]}'
send_request "The most probable next tokens" /v1/next \
    '{"context": "the american", "top_k": 3}'
send_request "A sampled continuation" /v1/generate \
    '{"context": "our nation", "seed": 7, "max_tokens": 20}'

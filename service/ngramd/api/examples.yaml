# The examples in openapi.yaml: responses of tests/cases/arpa/clean.arpa at 32 bits, rounded.
/v1/probability:
  request: {context: the, text: boat}
  response: {probability: 0.6, log_probability: -0.510826, tokens: 1, oov: 0, status: ok, model: boat,
    base: e, context_oov: 0}
/v1/log-probability:
  request:
    texts: [the boat drifts, drifts boat the]
    base: 10
  response:
    results:
    - {log_probability: -1.05453, tokens: 4, oov: 0, status: ok}
    - {log_probability: -5.03628, tokens: 4, oov: 0, status: ok}
    model: boat
    base: 10
/v1/perplexity:
  request:
    texts: [the boat drifts slowly, the canoe drifts]
  response:
    perplexity: 3.42705
    perplexity_without_oov: 2.00373
    cross_entropy_bits: 1.77697
    log_probability: -11.0853
    tokens: 9
    oov: 1
    oov_rate: 0.111111
    status: ok
    results:
    - {perplexity: 1.44802, perplexity_without_oov: 1.44802, cross_entropy_bits: 0.534086, log_probability: -1.851,
      tokens: 5, oov: 0, oov_rate: 0.0, status: ok}
    - {perplexity: 10.06, perplexity_without_oov: 3.44306, cross_entropy_bits: 3.33057, log_probability: -9.23429,
      tokens: 4, oov: 1, oov_rate: 0.25, status: ok}
    model: boat
    base: e
/v1/rank:
  request:
    context: the
    following: drifts slowly
    candidates: [river, boat, baot]
    top_k: 2
  response:
    ranking:
    - {index: 1, text: boat, total: -1.49432, posterior: 0.962383, log_probability: -1.49432, tokens: 4,
      oov: 0, status: ok, context_oov: 0}
    - {index: 0, text: river, total: -4.73629, posterior: 0.0376166, log_probability: -4.73629, tokens: 4,
      oov: 0, status: ok, context_oov: 0}
    model: boat
    base: e
/v1/rank/batch:
  request:
    lists:
    - id: utt-1
      candidates:
      - the boat drifts
      - {text: the boat bends, score: 0.5}
    - id: utt-2
      context: the
      candidates: [river, boat]
    lm_weight: 0.5
    top_k: 1
  response:
    results:
    - ranking:
      - {index: 0, text: the boat drifts, total: -1.21407, posterior: 0.735413, log_probability: -2.42815,
        tokens: 4, oov: 0, status: ok}
      id: utt-1
    - ranking:
      - {index: 1, text: boat, total: -0.255413, posterior: 0.605569, log_probability: -0.510826,
        tokens: 1, oov: 0, status: ok, context_oov: 0}
      id: utt-2
    model: boat
    base: e
/v1/decode:
  request:
    slots:
    - [the]
    - - river
      - {text: boat, score: -0.5}
    - [drifts]
    - [slowly, '']
    lm_weight: 1
    top_k: 2
  response:
    ranking:
    - text: the boat drifts slowly
      choices: [0, 1, 0, 0]
      total: -2.351
      posterior: 0.590919
      log_probability: -1.851
      tokens: 5
      oov: 0
      status: ok
      words:
      - {text: the, confidence: 1.0}
      - {text: boat, confidence: 0.922718}
      - {text: drifts, confidence: 1.0}
      - {text: slowly, confidence: 0.629}
    - text: the boat drifts
      choices: [0, 1, 0, 1]
      total: -2.92815
      posterior: 0.331799
      log_probability: -2.42815
      tokens: 4
      oov: 0
      status: ok
      words:
      - {text: the, confidence: 1.0}
      - {text: boat, confidence: 0.922718}
      - {text: drifts, confidence: 1.0}
    slots:
    - - {text: the, posterior: 1.0}
    - - {text: river, posterior: 0.0772818}
      - {text: boat, posterior: 0.922718}
    - - {text: drifts, posterior: 1.0}
    - - {text: slowly, posterior: 0.629}
      - {text: '', posterior: 0.371}
    exact: true
    model: boat
    base: e
/v1/decode/batch:
  request:
    lists:
    - id: utt-1
      slots:
      - [the]
      - [river, boat]
      - [bends]
  response:
    results:
    - ranking:
      - text: the river bends
        choices: [0, 0, 0]
        total: -3.62207
        posterior: 0.864197
        log_probability: -3.62207
        tokens: 4
        oov: 0
        status: ok
        words:
        - {text: the, confidence: 1.0}
        - {text: river, confidence: 0.864197}
        - {text: bends, confidence: 1.0}
      slots:
      - - {text: the, posterior: 1.0}
      - - {text: river, posterior: 0.864197}
        - {text: boat, posterior: 0.135803}
      - - {text: bends, posterior: 1.0}
      exact: true
      id: utt-1
    model: boat
    base: e
/v1/decode/ctc:
  request:
    labels: [<pad>, ▁the, ▁go, ▁bo, at]
    log_probs: [[0, 9, 0, 0, 0], [0, 0, 9, 8, 0], [9, 0, 0, 0, 0], [0, 0, 0, 0, 9]]
  response:
    ranking:
    - text: the boat
      total: -0.305275
      posterior: 0.999069
      score: -1.31477
      log_probability: -3.98102
      tokens: 3
      oov: 0
      status: ok
      words:
      - {text: the, confidence: 0.9972, start: 0, end: 1}
      - {text: boat, confidence: 0.6768, start: 1, end: 4}
    greedy: the goat
    exact: false
    beam: 100
    model: boat
    base: e
/v1/next:
  request: {context: the, top_k: 2}
  response:
    next:
    - {token: boat, probability: 0.6, log_probability: -0.510826, order: 3}
    - {token: river, probability: 0.254545, log_probability: -1.36828, order: 2}
    end_probability: 0.0398505
    status: ok
    context_oov: 0
    model: boat
    base: e
/v1/generate:
  request: {context: the, samples: 2, seed: 7}
  response:
    samples:
    - {text: boat river bends, log_probability: -5.42615, finished: true}
    - {text: boat drifts, log_probability: -2.07147, finished: true}
    seed: 7
    context_oov: 0
    model: boat
    base: e
/v1/correct:
  request: {text: The baot drifts.}
  response:
    text: The boat drifts.
    corrections:
    - start: 4
      end: 8
      original: baot
      replacement: boat
      posterior: 0.981124
      alternatives:
      - {text: baot, posterior: 0.0171543}
    suggestions: []
    model: boat
    base: e
/v1/complete:
  request: {context: the, prefix: b, top_k: 2}
  response:
    completions:
    - {text: boat drifts slowly, probability: 0.427018}
    - {text: bends, probability: 0.0290061}
    model: boat
    base: e
/v1/count: # of a suffix array of "the boat drifts" and "the boat drifts slowly"
  request:
    texts: [the boat, drifts </s>, the canoe]
  response:
    results: [{count: 2}, {count: 1}, {count: 0, oov: 1}]
    model: boat
    base: e
/v1/models:
  response:
    models:
    - name: boat
      kind: ngram
      order: 3
      smoothing: imported
      tokenizer: whitespace
      vocabulary_size: 8
      ngrams: [9, 12, 5]
      bits: 32
      bytes: 2176
      fingerprint: f035a9c146aba97378f8e3ad847c045c
      quantization_error: {mean: 0.0, max: 0.0}
/v1/models/{name}:
  path: {name: boat}
  response:
    name: boat
    kind: ngram
    order: 3
    smoothing: imported
    tokenizer: whitespace
    vocabulary_size: 8
    ngrams: [9, 12, 5]
    bits: 32
    bytes: 2176
    fingerprint: f035a9c146aba97378f8e3ad847c045c
    quantization_error: {mean: 0.0, max: 0.0}
/healthz:
  response: {status: ok}
/readyz:
  response: {status: ok}

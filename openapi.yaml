info:
  description: Score, rank and continue text with n-gram language models. A JSON body
    is accepted under any Content-Type. An API key is required only if the server
    has keys.
  title: ngramd
  version: 0.2.0
security:
- {}
- apiKey: []
paths:
  /v1/probability:
    post:
      operationId: post_probability
      summary: The probability of a text, or of each text of a list.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/TextRequest'
            example:
              context: the
              text: boat
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ProbabilityResponse'
              example:
                probability: 0.6
                log_probability: -0.510826
                tokens: 1
                oov: 0
                status: ok
                model: boat
                base: e
                context_oov: 0
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
    get:
      operationId: get_probability
      summary: The probability of a text, or of each text of a list.
      parameters:
      - name: model
        in: query
        description: A model's name, by default the first; or names with weights,
          for a mixture.
        schema:
          type: string
      - name: base
        in: query
        description: The base of log probabilities.
        schema:
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
          default: e
      - name: verbatim
        in: query
        description: Look up words exactly as they are written.
        schema:
          type: boolean
          default: false
      - name: context
        in: query
        description: The preceding text. Its last sentence is conditioned on, and
          not scored.
        example: the
        schema:
          type: string
      - name: bos
        in: query
        description: Start a sentence before the context, or else before the text.
        schema:
          type: boolean
          default: true
      - name: ignore_tokens
        in: query
        description: Tokens that the model skips and the output keeps, such as `[NOISE]`.
        schema:
          type: array
          items:
            type: string
          maxItems: 100
      - name: eos
        in: query
        description: Score the end of the sentence. The default is true, unless there
          is a context and no following text.
        schema:
          type: boolean
      - name: details
        in: query
        description: Add the score of each token.
        schema:
          type: boolean
          default: false
      - name: offset_unit
        in: query
        description: What `start` and `end` count. JavaScript and Java index by `utf-16`.
        schema:
          type: string
          enum:
          - code-point
          - utf-16
          default: code-point
      - name: text
        in: query
        description: The text to score. A line break ends a sentence.
        example: boat
        schema:
          type: string
      - name: texts
        in: query
        description: 'Instead of `text`: a list. `results` has the same order.'
        schema:
          type: array
          items:
            type: string
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ProbabilityResponse'
              example:
                probability: 0.6
                log_probability: -0.510826
                tokens: 1
                oov: 0
                status: ok
                model: boat
                base: e
                context_oov: 0
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
  /v1/log-probability:
    post:
      operationId: post_log_probability
      summary: The log probability of a text, or of each text of a list.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/TextRequest'
            example:
              texts:
              - the boat drifts
              - drifts boat the
              base: 10
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LogProbabilityResponse'
              example:
                results:
                - log_probability: -1.05453
                  tokens: 4
                  oov: 0
                  status: ok
                - log_probability: -5.03628
                  tokens: 4
                  oov: 0
                  status: ok
                model: boat
                base: 10
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
    get:
      operationId: get_log_probability
      summary: The log probability of a text, or of each text of a list.
      parameters:
      - name: model
        in: query
        description: A model's name, by default the first; or names with weights,
          for a mixture.
        schema:
          type: string
      - name: base
        in: query
        description: The base of log probabilities.
        example: 10
        schema:
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
          default: e
      - name: verbatim
        in: query
        description: Look up words exactly as they are written.
        schema:
          type: boolean
          default: false
      - name: context
        in: query
        description: The preceding text. Its last sentence is conditioned on, and
          not scored.
        schema:
          type: string
      - name: bos
        in: query
        description: Start a sentence before the context, or else before the text.
        schema:
          type: boolean
          default: true
      - name: ignore_tokens
        in: query
        description: Tokens that the model skips and the output keeps, such as `[NOISE]`.
        schema:
          type: array
          items:
            type: string
          maxItems: 100
      - name: eos
        in: query
        description: Score the end of the sentence. The default is true, unless there
          is a context and no following text.
        schema:
          type: boolean
      - name: details
        in: query
        description: Add the score of each token.
        schema:
          type: boolean
          default: false
      - name: offset_unit
        in: query
        description: What `start` and `end` count. JavaScript and Java index by `utf-16`.
        schema:
          type: string
          enum:
          - code-point
          - utf-16
          default: code-point
      - name: text
        in: query
        description: The text to score. A line break ends a sentence.
        schema:
          type: string
      - name: texts
        in: query
        description: 'Instead of `text`: a list. `results` has the same order.'
        example:
        - the boat drifts
        - drifts boat the
        schema:
          type: array
          items:
            type: string
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LogProbabilityResponse'
              example:
                results:
                - log_probability: -1.05453
                  tokens: 4
                  oov: 0
                  status: ok
                - log_probability: -5.03628
                  tokens: 4
                  oov: 0
                  status: ok
                model: boat
                base: 10
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
  /v1/perplexity:
    post:
      operationId: post_perplexity
      summary: 'The perplexity of a text, or of a list: pooled over all tokens, and
        per text.'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/TextRequest'
            example:
              texts:
              - the boat drifts slowly
              - the canoe drifts
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Perplexity'
              example:
                perplexity: 3.42705
                perplexity_without_oov: 2.00373
                cross_entropy_bits: 1.77697
                log_probability: -11.0853
                tokens: 9
                oov: 1
                oov_rate: 0.111111
                status: ok
                results:
                - perplexity: 1.44802
                  perplexity_without_oov: 1.44802
                  cross_entropy_bits: 0.534086
                  log_probability: -1.851
                  tokens: 5
                  oov: 0
                  oov_rate: 0.0
                  status: ok
                - perplexity: 10.06
                  perplexity_without_oov: 3.44306
                  cross_entropy_bits: 3.33057
                  log_probability: -9.23429
                  tokens: 4
                  oov: 1
                  oov_rate: 0.25
                  status: ok
                model: boat
                base: e
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
    get:
      operationId: get_perplexity
      summary: 'The perplexity of a text, or of a list: pooled over all tokens, and
        per text.'
      parameters:
      - name: model
        in: query
        description: A model's name, by default the first; or names with weights,
          for a mixture.
        schema:
          type: string
      - name: base
        in: query
        description: The base of log probabilities.
        schema:
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
          default: e
      - name: verbatim
        in: query
        description: Look up words exactly as they are written.
        schema:
          type: boolean
          default: false
      - name: context
        in: query
        description: The preceding text. Its last sentence is conditioned on, and
          not scored.
        schema:
          type: string
      - name: bos
        in: query
        description: Start a sentence before the context, or else before the text.
        schema:
          type: boolean
          default: true
      - name: ignore_tokens
        in: query
        description: Tokens that the model skips and the output keeps, such as `[NOISE]`.
        schema:
          type: array
          items:
            type: string
          maxItems: 100
      - name: eos
        in: query
        description: Score the end of the sentence. The default is true, unless there
          is a context and no following text.
        schema:
          type: boolean
      - name: details
        in: query
        description: Add the score of each token.
        schema:
          type: boolean
          default: false
      - name: offset_unit
        in: query
        description: What `start` and `end` count. JavaScript and Java index by `utf-16`.
        schema:
          type: string
          enum:
          - code-point
          - utf-16
          default: code-point
      - name: text
        in: query
        description: The text to score. A line break ends a sentence.
        schema:
          type: string
      - name: texts
        in: query
        description: 'Instead of `text`: a list. `results` has the same order.'
        example:
        - the boat drifts slowly
        - the canoe drifts
        schema:
          type: array
          items:
            type: string
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Perplexity'
              example:
                perplexity: 3.42705
                perplexity_without_oov: 2.00373
                cross_entropy_bits: 1.77697
                log_probability: -11.0853
                tokens: 9
                oov: 1
                oov_rate: 0.111111
                status: ok
                results:
                - perplexity: 1.44802
                  perplexity_without_oov: 1.44802
                  cross_entropy_bits: 0.534086
                  log_probability: -1.851
                  tokens: 5
                  oov: 0
                  oov_rate: 0.0
                  status: ok
                - perplexity: 10.06
                  perplexity_without_oov: 3.44306
                  cross_entropy_bits: 3.33057
                  log_probability: -9.23429
                  tokens: 4
                  oov: 1
                  oov_rate: 0.25
                  status: ok
                model: boat
                base: e
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
  /v1/rank:
    post:
      operationId: post_rank
      summary: Order candidates, best first.
      description: In natural logs, `total = score + lm_weight * (log_probability
        - spelling_cost) + word_bonus * words - oov_penalty * oov + boost + history_weight
        * history`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RankRequest'
            example:
              context: the
              following: drifts slowly
              candidates:
              - river
              - boat
              - baot
              top_k: 2
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Ranking'
              example:
                ranking:
                - index: 1
                  text: boat
                  total: -1.49432
                  posterior: 0.962383
                  log_probability: -1.49432
                  tokens: 4
                  oov: 0
                  status: ok
                  context_oov: 0
                - index: 0
                  text: river
                  total: -4.73629
                  posterior: 0.0376166
                  log_probability: -4.73629
                  tokens: 4
                  oov: 0
                  status: ok
                  context_oov: 0
                model: boat
                base: e
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
    get:
      operationId: get_rank
      summary: Order candidates, best first.
      description: In natural logs, `total = score + lm_weight * (log_probability
        - spelling_cost) + word_bonus * words - oov_penalty * oov + boost + history_weight
        * history`.
      parameters:
      - name: model
        in: query
        description: A model's name, by default the first; or names with weights,
          for a mixture.
        schema:
          type: string
      - name: base
        in: query
        description: The base of log probabilities.
        schema:
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
          default: e
      - name: verbatim
        in: query
        description: Look up words exactly as they are written.
        schema:
          type: boolean
          default: false
      - name: context
        in: query
        description: The preceding text. Its last sentence is conditioned on, and
          not scored.
        example: the
        schema:
          type: string
      - name: bos
        in: query
        description: Start a sentence before the context, or else before the text.
        schema:
          type: boolean
          default: true
      - name: ignore_tokens
        in: query
        description: Tokens that the model skips and the output keeps, such as `[NOISE]`.
        schema:
          type: array
          items:
            type: string
          maxItems: 100
      - name: eos
        in: query
        description: Score the end of the sentence. The default is true, unless there
          is a context and no following text.
        schema:
          type: boolean
      - name: details
        in: query
        description: Add the score of each token.
        schema:
          type: boolean
          default: false
      - name: offset_unit
        in: query
        description: What `start` and `end` count. JavaScript and Java index by `utf-16`.
        schema:
          type: string
          enum:
          - code-point
          - utf-16
          default: code-point
      - name: following
        in: query
        description: The rest of the sentence, scored after each candidate.
        example: drifts slowly
        schema:
          type: string
      - name: lm_weight
        in: query
        description: The weight of the model relative to a candidate's score. The
          default is 0.5 for a list that has scores, and otherwise 1.
        schema:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
      - name: word_bonus
        in: query
        description: Added for each word of a candidate.
        schema:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
          default: 0.0
      - name: oov_penalty
        in: query
        description: Subtracted for each unknown word.
        schema:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
          default: 0.0
      - name: boosts
        in: query
        description: Words or phrases, and the amount to add for each occurrence.
        content:
          application/json:
            schema:
              type: object
              additionalProperties:
                type: number
                minimum: -1.0e+100
                maximum: 1.0e+100
      - name: top_k
        in: query
        description: The number of candidates to return; by default all.
        example: 2
        schema:
          type: integer
          minimum: 1
      - name: score_weights
        in: query
        description: The weight of each name in `scores`; 1 for a name that is absent.
        content:
          application/json:
            schema:
              type: object
              additionalProperties:
                type: number
                minimum: -1.0e+100
                maximum: 1.0e+100
      - name: selection
        in: query
        description: Order by total (map), or by the expected number of word errors
          (mbr).
        schema:
          type: string
          enum:
          - map
          - mbr
          default: map
      - name: posterior_scale
        in: query
        description: Multiplies the totals from which posteriors are computed.
        schema:
          type: number
          exclusiveMinimum: 0
          maximum: 1.0e+100
          default: 1.0
      - name: history
        in: query
        description: The earlier text of the same document, whose words become more
          probable.
        schema:
          type: string
      - name: history_weight
        in: query
        description: The weight of the history in a total.
        schema:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
          default: 0.5
      - name: candidates
        in: query
        description: The texts to rank.
        required: true
        example:
        - river
        - boat
        - baot
        schema:
          type: array
          items:
            type: string
      - name: id
        in: query
        description: A label that the result repeats.
        schema:
          type: string
      - name: reference
        in: query
        description: The correct text, for tuning. It changes no result.
        schema:
          type: string
      - name: document
        in: query
        description: In a rank, the best outputs of this document's earlier lists
          in the batch are the history.
        schema:
          type: string
      - name: defaults
        in: query
        description: The weights to use where neither this list nor the request sets
          one.
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/WeightDefaults'
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Ranking'
              example:
                ranking:
                - index: 1
                  text: boat
                  total: -1.49432
                  posterior: 0.962383
                  log_probability: -1.49432
                  tokens: 4
                  oov: 0
                  status: ok
                  context_oov: 0
                - index: 0
                  text: river
                  total: -4.73629
                  posterior: 0.0376166
                  log_probability: -4.73629
                  tokens: 4
                  oov: 0
                  status: ok
                  context_oov: 0
                model: boat
                base: e
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
  /v1/rank/batch:
    post:
      operationId: post_rank_batch
      summary: Rank many lists of candidates.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RankBatchRequest'
            example:
              lists:
              - id: utt-1
                candidates:
                - the boat drifts
                - text: the boat bends
                  score: 0.5
              - id: utt-2
                context: the
                candidates:
                - river
                - boat
              lm_weight: 0.5
              top_k: 1
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Rankings'
              example:
                results:
                - ranking:
                  - index: 0
                    text: the boat drifts
                    total: -1.21407
                    posterior: 0.735413
                    log_probability: -2.42815
                    tokens: 4
                    oov: 0
                    status: ok
                  id: utt-1
                - ranking:
                  - index: 1
                    text: boat
                    total: -0.255413
                    posterior: 0.605569
                    log_probability: -0.510826
                    tokens: 1
                    oov: 0
                    status: ok
                    context_oov: 0
                  id: utt-2
                model: boat
                base: e
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
  /v1/decode:
    post:
      operationId: post_decode
      summary: The best paths through slots or a word lattice, and each choice's posterior.
      description: The result equals that of ranking every path, unless `exact` is
        false.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/DecodeRequest'
            example:
              slots:
              - - the
              - - river
                - text: boat
                  score: -0.5
              - - drifts
              - - slowly
                - ''
              lm_weight: 1
              top_k: 2
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Decoding'
              example:
                ranking:
                - text: the boat drifts slowly
                  choices:
                  - 0
                  - 1
                  - 0
                  - 0
                  total: -2.351
                  posterior: 0.590919
                  log_probability: -1.851
                  tokens: 5
                  oov: 0
                  status: ok
                  words:
                  - text: the
                    confidence: 1.0
                  - text: boat
                    confidence: 0.922718
                  - text: drifts
                    confidence: 1.0
                  - text: slowly
                    confidence: 0.629
                - text: the boat drifts
                  choices:
                  - 0
                  - 1
                  - 0
                  - 1
                  total: -2.92815
                  posterior: 0.331799
                  log_probability: -2.42815
                  tokens: 4
                  oov: 0
                  status: ok
                  words:
                  - text: the
                    confidence: 1.0
                  - text: boat
                    confidence: 0.922718
                  - text: drifts
                    confidence: 1.0
                slots:
                - - text: the
                    posterior: 1.0
                - - text: river
                    posterior: 0.0772818
                  - text: boat
                    posterior: 0.922718
                - - text: drifts
                    posterior: 1.0
                - - text: slowly
                    posterior: 0.629
                  - text: ''
                    posterior: 0.371
                exact: true
                model: boat
                base: e
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
  /v1/decode/batch:
    post:
      operationId: post_decode_batch
      summary: Decode many lists of slots or lattices.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/DecodeBatchRequest'
            example:
              lists:
              - id: utt-1
                slots:
                - - the
                - - river
                  - boat
                - - bends
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Decodings'
              example:
                results:
                - ranking:
                  - text: the river bends
                    choices:
                    - 0
                    - 0
                    - 0
                    total: -3.62207
                    posterior: 0.864197
                    log_probability: -3.62207
                    tokens: 4
                    oov: 0
                    status: ok
                    words:
                    - text: the
                      confidence: 1.0
                    - text: river
                      confidence: 0.864197
                    - text: bends
                      confidence: 1.0
                  slots:
                  - - text: the
                      posterior: 1.0
                  - - text: river
                      posterior: 0.864197
                    - text: boat
                      posterior: 0.135803
                  - - text: bends
                      posterior: 1.0
                  exact: true
                  id: utt-1
                model: boat
                base: e
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
  /v1/decode/ctc:
    post:
      operationId: post_decode_ctc
      summary: The best transcripts of a CTC acoustic model's output, by beam search.
      description: '`log_probs` is smaller and faster as a .npy file. That is either
        a part of a multipart body, or the whole body with the other fields in the
        query string.'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/DecodeCtcRequest'
            example:
              labels:
              - <pad>
              - ▁the
              - ▁go
              - ▁bo
              - at
              log_probs:
              - - 0
                - 9
                - 0
                - 0
                - 0
              - - 0
                - 0
                - 9
                - 8
                - 0
              - - 9
                - 0
                - 0
                - 0
                - 0
              - - 0
                - 0
                - 0
                - 0
                - 9
          multipart/form-data:
            schema:
              $ref: '#/components/schemas/DecodeCtcForm'
            encoding:
              options:
                contentType: application/json
      parameters:
      - name: X-Request-ID
        in: header
        description: As for any path, `ngramd serve` logs this id and repeats it in
          the response.
        schema:
          type: string
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CtcDecoding'
              example:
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
                  - text: the
                    confidence: 0.9972
                    start: 0
                    end: 1
                  - text: boat
                    confidence: 0.6768
                    start: 1
                    end: 4
                greedy: the goat
                exact: false
                beam: 100
                model: boat
                base: e
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
  /v1/next:
    post:
      operationId: post_next_tokens
      summary: The most probable next tokens after a context.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/NextRequest'
            example:
              context: the
              top_k: 2
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Prediction'
              example:
                next:
                - token: boat
                  probability: 0.6
                  log_probability: -0.510826
                  order: 3
                - token: river
                  probability: 0.254545
                  log_probability: -1.36828
                  order: 2
                end_probability: 0.0398505
                status: ok
                context_oov: 0
                model: boat
                base: e
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
    get:
      operationId: get_next_tokens
      summary: The most probable next tokens after a context.
      parameters:
      - name: model
        in: query
        description: A model's name, by default the first; or names with weights,
          for a mixture.
        schema:
          type: string
      - name: base
        in: query
        description: The base of log probabilities.
        schema:
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
          default: e
      - name: verbatim
        in: query
        description: Look up words exactly as they are written.
        schema:
          type: boolean
          default: false
      - name: context
        in: query
        description: The preceding text. Its last sentence is conditioned on, and
          not scored.
        example: the
        schema:
          type: string
      - name: bos
        in: query
        description: Start a sentence before the context, or else before the text.
        schema:
          type: boolean
          default: true
      - name: ignore_tokens
        in: query
        description: Tokens that the model skips and the output keeps, such as `[NOISE]`.
        schema:
          type: array
          items:
            type: string
          maxItems: 100
      - name: top_k
        in: query
        description: The number of tokens to return.
        example: 2
        schema:
          type: integer
          minimum: 1
          default: 10
      - name: prefix
        in: query
        description: Return only tokens that start with this string.
        schema:
          type: string
          default: ''
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Prediction'
              example:
                next:
                - token: boat
                  probability: 0.6
                  log_probability: -0.510826
                  order: 3
                - token: river
                  probability: 0.254545
                  log_probability: -1.36828
                  order: 2
                end_probability: 0.0398505
                status: ok
                context_oov: 0
                model: boat
                base: e
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
  /v1/generate:
    post:
      operationId: post_generate
      summary: Sample continuations of a context. The same seed gives the same result.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/GenerateRequest'
            example:
              context: the
              samples: 2
              seed: 7
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Generation'
              example:
                samples:
                - text: boat river bends
                  log_probability: -5.42615
                  finished: true
                - text: boat drifts
                  log_probability: -2.07147
                  finished: true
                seed: 7
                context_oov: 0
                model: boat
                base: e
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
  /v1/correct:
    post:
      operationId: post_correct
      summary: Correct the spelling of raw text, and list each edit.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/CorrectRequest'
            example:
              text: The baot drifts.
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CorrectedTextResponse'
              example:
                text: The boat drifts.
                corrections:
                - start: 4
                  end: 8
                  original: baot
                  replacement: boat
                  posterior: 0.981124
                  alternatives:
                  - text: baot
                    posterior: 0.0171543
                suggestions: []
                model: boat
                base: e
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
    get:
      operationId: get_correct
      summary: Correct the spelling of raw text, and list each edit.
      parameters:
      - name: model
        in: query
        description: A model's name, by default the first; or names with weights,
          for a mixture.
        schema:
          type: string
      - name: base
        in: query
        description: The base of log probabilities.
        schema:
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
          default: e
      - name: verbatim
        in: query
        description: Look up words exactly as they are written.
        schema:
          type: boolean
          default: false
      - name: context
        in: query
        description: The preceding text. Its last sentence is conditioned on, and
          not scored.
        schema:
          type: string
      - name: bos
        in: query
        description: Start a sentence before the context, or else before the text.
        schema:
          type: boolean
          default: true
      - name: ignore_tokens
        in: query
        description: Tokens that the model skips and the output keeps, such as `[NOISE]`.
        schema:
          type: array
          items:
            type: string
          maxItems: 100
      - name: text
        in: query
        description: Raw text, with its capitals and punctuation.
        example: The baot drifts.
        schema:
          type: string
      - name: texts
        in: query
        description: 'Instead of `text`: a list. `results` has the same order.'
        schema:
          type: array
          items:
            type: string
      - name: min_posterior
        in: query
        description: Apply only the corrections that have at least this posterior
          probability. With 1, the text is only checked.
        schema:
          type: number
          exclusiveMinimum: 0
          maximum: 1
          default: 0.5
      - name: keep_words
        in: query
        description: Words that are right as they are, in any letter case.
        schema:
          type: array
          items:
            type: string
      - name: markup
        in: query
        description: The format of the text. Only its prose is corrected.
        schema:
          type: string
          enum:
          - html
          - markdown
          - text
          default: text
      - name: offset_unit
        in: query
        description: What `start` and `end` count. JavaScript and Java index by `utf-16`.
        schema:
          type: string
          enum:
          - code-point
          - utf-16
          default: code-point
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CorrectedTextResponse'
              example:
                text: The boat drifts.
                corrections:
                - start: 4
                  end: 8
                  original: baot
                  replacement: boat
                  posterior: 0.981124
                  alternatives:
                  - text: baot
                    posterior: 0.0171543
                suggestions: []
                model: boat
                base: e
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
  /v1/complete:
    post:
      operationId: post_complete
      summary: The most probable phrases that continue a context and a typed prefix.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/CompleteRequest'
            example:
              context: the
              prefix: b
              top_k: 2
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Completions'
              example:
                completions:
                - text: boat drifts slowly
                  probability: 0.427018
                - text: bends
                  probability: 0.0290061
                model: boat
                base: e
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
    get:
      operationId: get_complete
      summary: The most probable phrases that continue a context and a typed prefix.
      parameters:
      - name: model
        in: query
        description: A model's name, by default the first; or names with weights,
          for a mixture.
        schema:
          type: string
      - name: base
        in: query
        description: The base of log probabilities.
        schema:
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
          default: e
      - name: verbatim
        in: query
        description: Look up words exactly as they are written.
        schema:
          type: boolean
          default: false
      - name: context
        in: query
        description: The preceding text. Its last sentence is conditioned on, and
          not scored.
        example: the
        schema:
          type: string
      - name: bos
        in: query
        description: Start a sentence before the context, or else before the text.
        schema:
          type: boolean
          default: true
      - name: ignore_tokens
        in: query
        description: Tokens that the model skips and the output keeps, such as `[NOISE]`.
        schema:
          type: array
          items:
            type: string
          maxItems: 100
      - name: prefix
        in: query
        description: The typed start of the completion. Its last word may have one
          typo.
        example: b
        schema:
          type: string
          default: ''
      - name: max_words
        in: query
        description: The maximum number of words, from the last word of prefix on.
        schema:
          type: integer
          minimum: 1
          default: 3
      - name: top_k
        in: query
        description: The number of completions to return.
        example: 2
        schema:
          type: integer
          minimum: 1
          default: 5
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Completions'
              example:
                completions:
                - text: boat drifts slowly
                  probability: 0.427018
                - text: bends
                  probability: 0.0290061
                model: boat
                base: e
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
  /v1/count:
    post:
      operationId: post_count
      summary: The number of occurrences of a string in the corpus of a suffix-array
        model.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/CountRequest'
            example:
              texts:
              - the boat
              - drifts </s>
              - the canoe
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CountResponse'
              example:
                results:
                - count: 2
                - count: 1
                - count: 0
                  oov: 1
                model: boat
                base: e
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
    get:
      operationId: get_count
      summary: The number of occurrences of a string in the corpus of a suffix-array
        model.
      parameters:
      - name: model
        in: query
        description: A model's name, by default the first; or names with weights,
          for a mixture.
        schema:
          type: string
      - name: base
        in: query
        description: The base of log probabilities.
        schema:
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
          default: e
      - name: verbatim
        in: query
        description: Look up words exactly as they are written.
        schema:
          type: boolean
          default: false
      - name: text
        in: query
        description: Consecutive words. A leading `<s>` or a trailing `</s>` anchors
          them.
        schema:
          type: string
      - name: texts
        in: query
        description: 'Instead of `text`: a list. `results` has the same order.'
        example:
        - the boat
        - drifts </s>
        - the canoe
        schema:
          type: array
          items:
            type: string
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CountResponse'
              example:
                results:
                - count: 2
                - count: 1
                - count: 0
                  oov: 1
                model: boat
                base: e
          headers:
            X-Model-Fingerprint:
              description: Identifies the exact model file, or each file of a mixture.
              schema:
                type: string
            X-Cache:
              description: Whether the cache had the result, or was bypassed.
              schema:
                type: string
                enum:
                - hit
                - miss
                - bypass
        '400':
          $ref: '#/components/responses/Problem400'
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
        '408':
          $ref: '#/components/responses/Problem408'
        '413':
          $ref: '#/components/responses/Problem413'
        '415':
          $ref: '#/components/responses/Problem415'
        '422':
          $ref: '#/components/responses/Problem422'
        '503':
          $ref: '#/components/responses/Problem503'
  /v1/models:
    get:
      operationId: get_models
      summary: List the models.
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Models'
              example:
                models:
                - name: boat
                  kind: ngram
                  order: 3
                  smoothing: imported
                  tokenizer: whitespace
                  vocabulary_size: 8
                  ngrams:
                  - 9
                  - 12
                  - 5
                  bits: 32
                  bytes: 2176
                  fingerprint: f035a9c146aba97378f8e3ad847c045c
                  quantization_error:
                    mean: 0.0
                    max: 0.0
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
  /v1/models/{name}:
    get:
      operationId: get_model
      summary: Describe a model.
      parameters:
      - name: name
        in: path
        schema:
          type: string
        example: boat
        required: true
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelInfo'
              example:
                name: boat
                kind: ngram
                order: 3
                smoothing: imported
                tokenizer: whitespace
                vocabulary_size: 8
                ngrams:
                - 9
                - 12
                - 5
                bits: 32
                bytes: 2176
                fingerprint: f035a9c146aba97378f8e3ad847c045c
                quantization_error:
                  mean: 0.0
                  max: 0.0
        '401':
          $ref: '#/components/responses/Problem401'
        '403':
          $ref: '#/components/responses/Problem403'
        '404':
          $ref: '#/components/responses/Problem404'
  /healthz:
    get:
      operationId: get_health
      summary: Whether the server is running.
      security: []
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
              example:
                status: ok
  /readyz:
    get:
      operationId: get_readiness
      summary: Whether every model is available.
      security: []
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
              example:
                status: ok
        '503':
          $ref: '#/components/responses/Problem503'
openapi: 3.1.0
components:
  schemas:
    Problem:
      title: Problem
      description: An error response. `errors` has the first 20 validation messages,
        by field.
      type: object
      properties:
        status:
          type: integer
        title:
          type: string
        detail:
          type: string
        errors:
          type: object
          additionalProperties:
            type: array
            items:
              type: string
          description: 'Default: `{}`.'
      required:
      - status
      - title
      - detail
    TextItem:
      title: TextItem
      description: A text with its own context, or with an id that its result repeats.
      type: object
      properties:
        text:
          type: string
        context:
          anyOf:
          - type: string
          - type: 'null'
        id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
      required:
      - text
      additionalProperties: false
    Probability:
      title: Probability
      description: The probability of a text and its log. `status` explains a null
        or a zero.
      type: object
      properties:
        probability:
          anyOf:
          - type: number
          - type: 'null'
        log_probability:
          anyOf:
          - type: number
          - type: 'null'
        tokens:
          type: integer
        oov:
          type: integer
        status:
          type: string
          enum:
          - ok
          - undefined
          - underflow
          - zero
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
        skipped:
          description: 'The number of tokens that were not scored, such as punctuation.
            Default: `0`.'
          type: integer
        context_oov:
          anyOf:
          - type: integer
          - type: 'null'
        id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        per_token:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Token'
          - type: 'null'
      required:
      - probability
      - log_probability
      - tokens
      - oov
      - status
    Token:
      title: Token
      description: One predicted token. `start` and `end` count characters in `field`
        as it was sent.
      type: object
      properties:
        token:
          type: string
        field:
          type: string
          enum:
          - following
          - text
        start:
          type: integer
        end:
          type: integer
        log_probability:
          anyOf:
          - type: number
          - type: 'null'
        order:
          type: integer
        oov:
          type: boolean
      required:
      - token
      - field
      - start
      - end
      - log_probability
      - order
      - oov
    Probabilities:
      title: Probabilities
      description: The probability of each text, in request order.
      type: object
      properties:
        results:
          type: array
          items:
            $ref: '#/components/schemas/Probability'
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
      required:
      - results
    ProbabilityResponse:
      description: 'For `text`: The probability of a text and its log. `status` explains
        a null or a zero.


        For `texts`, in `results`: The probability of each text, in request order.'
      type: object
      properties:
        probability:
          anyOf:
          - type: number
          - type: 'null'
        log_probability:
          anyOf:
          - type: number
          - type: 'null'
        tokens:
          type: integer
        oov:
          type: integer
        status:
          type: string
          enum:
          - ok
          - undefined
          - underflow
          - zero
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
        skipped:
          description: 'The number of tokens that were not scored, such as punctuation.
            Default: `0`.'
          type: integer
        context_oov:
          anyOf:
          - type: integer
          - type: 'null'
        id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        per_token:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Token'
          - type: 'null'
        results:
          type: array
          items:
            $ref: '#/components/schemas/Probability'
      title: ProbabilityResponse
    TextRequest:
      type: object
      properties:
        model:
          description: A model's name, by default the first; or names with weights,
            for a mixture.
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          description: 'The base of log probabilities. Default: `"e"`.'
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
        verbatim:
          description: 'Look up words exactly as they are written. Default: `false`.'
          type: boolean
        context:
          description: The preceding text. Its last sentence is conditioned on, and
            not scored.
          anyOf:
          - type: string
          - type: 'null'
        bos:
          description: 'Start a sentence before the context, or else before the text.
            Default: `true`.'
          type: boolean
        ignore_tokens:
          description: Tokens that the model skips and the output keeps, such as `[NOISE]`.
          anyOf:
          - type: array
            items:
              type: string
              maxLength: 100
              minLength: 1
              pattern: ^[^\s\x00]+$
            maxItems: 100
          - type: 'null'
        eos:
          description: Score the end of the sentence. The default is true, unless
            there is a context and no following text.
          anyOf:
          - type: boolean
          - type: 'null'
        details:
          description: 'Add the score of each token. Default: `false`.'
          type: boolean
        offset_unit:
          description: 'What `start` and `end` count. JavaScript and Java index by
            `utf-16`. Default: `"code-point"`.'
          type: string
          enum:
          - code-point
          - utf-16
        text:
          description: The text to score. A line break ends a sentence.
          anyOf:
          - type: string
          - type: 'null'
        texts:
          description: 'Instead of `text`: a list. `results` has the same order.'
          anyOf:
          - type: array
            items:
              anyOf:
              - type: string
              - $ref: '#/components/schemas/TextItem'
          - type: 'null'
      additionalProperties: false
    LogProbability:
      title: LogProbability
      description: The log probability of a text; null if `status` is "zero" or "undefined".
      type: object
      properties:
        log_probability:
          anyOf:
          - type: number
          - type: 'null'
        tokens:
          type: integer
        oov:
          type: integer
        status:
          type: string
          enum:
          - ok
          - undefined
          - underflow
          - zero
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
        skipped:
          description: 'The number of tokens that were not scored, such as punctuation.
            Default: `0`.'
          type: integer
        context_oov:
          anyOf:
          - type: integer
          - type: 'null'
        id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        per_token:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Token'
          - type: 'null'
      required:
      - log_probability
      - tokens
      - oov
      - status
    LogProbabilities:
      title: LogProbabilities
      description: The log probability of each text, in request order.
      type: object
      properties:
        results:
          type: array
          items:
            $ref: '#/components/schemas/LogProbability'
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
      required:
      - results
    LogProbabilityResponse:
      description: 'For `text`: The log probability of a text; null if `status` is
        "zero" or "undefined".


        For `texts`, in `results`: The log probability of each text, in request order.'
      type: object
      properties:
        log_probability:
          anyOf:
          - type: number
          - type: 'null'
        tokens:
          type: integer
        oov:
          type: integer
        status:
          type: string
          enum:
          - ok
          - undefined
          - underflow
          - zero
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
        skipped:
          description: 'The number of tokens that were not scored, such as punctuation.
            Default: `0`.'
          type: integer
        context_oov:
          anyOf:
          - type: integer
          - type: 'null'
        id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        per_token:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Token'
          - type: 'null'
        results:
          type: array
          items:
            $ref: '#/components/schemas/LogProbability'
      title: LogProbabilityResponse
    Perplexity:
      title: Perplexity
      description: The perplexity of one text, or pooled over the tokens of the texts
        in `results`.
      type: object
      properties:
        perplexity:
          anyOf:
          - type: number
          - type: 'null'
        perplexity_without_oov:
          anyOf:
          - type: number
          - type: 'null'
        cross_entropy_bits:
          anyOf:
          - type: number
          - type: 'null'
        log_probability:
          anyOf:
          - type: number
          - type: 'null'
        tokens:
          type: integer
        oov:
          type: integer
        oov_rate:
          anyOf:
          - type: number
          - type: 'null'
        status:
          type: string
          enum:
          - ok
          - undefined
          - underflow
          - zero
        results:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Perplexity'
          - type: 'null'
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
        skipped:
          description: 'The number of tokens that were not scored, such as punctuation.
            Default: `0`.'
          type: integer
        context_oov:
          anyOf:
          - type: integer
          - type: 'null'
        id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        per_token:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Token'
          - type: 'null'
      required:
      - perplexity
      - perplexity_without_oov
      - cross_entropy_bits
      - log_probability
      - tokens
      - oov
      - oov_rate
      - status
    CandidateItem:
      title: CandidateItem
      description: 'A candidate with the caller''s own scores (natural logs; higher
        is better), or an id.


        Each of the named `scores` is multiplied by its entry of `score_weights` and
        added to `score`.'
      type: object
      properties:
        text:
          type: string
        score:
          type: number
          maximum: 1.0e+100
          description: 'Default: `0.0`.'
        id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        scores:
          anyOf:
          - type: object
            additionalProperties:
              type: number
              maximum: 1.0e+100
          - type: 'null'
      required:
      - text
      additionalProperties: false
    WeightDefaults:
      title: WeightDefaults
      description: The weights of a list's recognizer, for those that neither the
        list nor its request sets.
      type: object
      properties:
        lm_weight:
          anyOf:
          - type: number
            minimum: -1.0e+100
            maximum: 1.0e+100
          - type: 'null'
        score_weights:
          anyOf:
          - type: object
            additionalProperties:
              type: number
              minimum: -1.0e+100
              maximum: 1.0e+100
          - type: 'null'
      required: []
      additionalProperties: false
    Ranking:
      title: Ranking
      description: Candidates, best first.
      type: object
      properties:
        ranking:
          type: array
          items:
            $ref: '#/components/schemas/Candidate'
        id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        error:
          description: Why the list was skipped, if `on_error` is "skip".
          anyOf:
          - type: string
          - type: 'null'
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
      required:
      - ranking
    Candidate:
      title: Candidate
      description: A ranked candidate. `index` is its position in the request.
      type: object
      properties:
        index:
          type: integer
        text:
          type: string
        total:
          anyOf:
          - type: number
          - type: 'null'
        posterior:
          type: number
        log_probability:
          anyOf:
          - type: number
          - type: 'null'
        tokens:
          type: integer
        oov:
          type: integer
        status:
          type: string
          enum:
          - ok
          - undefined
          - underflow
          - zero
        context_oov:
          anyOf:
          - type: integer
          - type: 'null'
        id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        skipped:
          description: 'The number of tokens that were not scored, such as punctuation.
            Default: `0`.'
          type: integer
        terms:
          anyOf:
          - $ref: '#/components/schemas/Terms'
          - type: 'null'
        per_token:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Token'
          - type: 'null'
        risk:
          description: The expected word errors, if `selection` is "mbr".
          anyOf:
          - type: number
          - type: 'null'
      required:
      - index
      - text
      - total
      - posterior
      - log_probability
      - tokens
      - oov
      - status
    Terms:
      title: Terms
      description: 'The terms of a candidate''s total, in natural logs, before their
        weights.


        `score` includes the weighted named scores. It is null for -infinity.'
      type: object
      properties:
        score:
          anyOf:
          - type: number
          - type: 'null'
        log_probability:
          anyOf:
          - type: number
          - type: 'null'
        spelling_cost:
          type: number
        words:
          type: integer
        oov:
          type: integer
        boost:
          type: number
        history:
          type: number
          description: 'Default: `0.0`.'
      required:
      - score
      - log_probability
      - spelling_cost
      - words
      - oov
      - boost
    RankRequest:
      type: object
      properties:
        model:
          description: A model's name, by default the first; or names with weights,
            for a mixture.
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          description: 'The base of log probabilities. Default: `"e"`.'
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
        verbatim:
          description: 'Look up words exactly as they are written. Default: `false`.'
          type: boolean
        context:
          description: The preceding text. Its last sentence is conditioned on, and
            not scored.
          anyOf:
          - type: string
          - type: 'null'
        bos:
          description: 'Start a sentence before the context, or else before the text.
            Default: `true`.'
          type: boolean
        ignore_tokens:
          description: Tokens that the model skips and the output keeps, such as `[NOISE]`.
          anyOf:
          - type: array
            items:
              type: string
              maxLength: 100
              minLength: 1
              pattern: ^[^\s\x00]+$
            maxItems: 100
          - type: 'null'
        eos:
          description: Score the end of the sentence. The default is true, unless
            there is a context and no following text.
          anyOf:
          - type: boolean
          - type: 'null'
        details:
          description: 'Add the score of each token. Default: `false`.'
          type: boolean
        offset_unit:
          description: 'What `start` and `end` count. JavaScript and Java index by
            `utf-16`. Default: `"code-point"`.'
          type: string
          enum:
          - code-point
          - utf-16
        following:
          description: The rest of the sentence, scored after each candidate.
          anyOf:
          - type: string
          - type: 'null'
        lm_weight:
          description: The weight of the model relative to a candidate's score. The
            default is 0.5 for a list that has scores, and otherwise 1.
          anyOf:
          - type: number
            minimum: -1.0e+100
            maximum: 1.0e+100
          - type: 'null'
        word_bonus:
          description: 'Added for each word of a candidate. Default: `0.0`.'
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
        oov_penalty:
          description: 'Subtracted for each unknown word. Default: `0.0`.'
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
        boosts:
          description: Words or phrases, and the amount to add for each occurrence.
          anyOf:
          - type: object
            additionalProperties:
              type: number
              minimum: -1.0e+100
              maximum: 1.0e+100
          - type: 'null'
        top_k:
          description: The number of candidates to return; by default all.
          anyOf:
          - type: integer
            minimum: 1
          - type: 'null'
        score_weights:
          description: The weight of each name in `scores`; 1 for a name that is absent.
          anyOf:
          - type: object
            additionalProperties:
              type: number
              minimum: -1.0e+100
              maximum: 1.0e+100
          - type: 'null'
        selection:
          description: 'Order by total (map), or by the expected number of word errors
            (mbr). Default: `"map"`.'
          type: string
          enum:
          - map
          - mbr
        posterior_scale:
          description: 'Multiplies the totals from which posteriors are computed.
            Default: `1.0`.'
          type: number
          exclusiveMinimum: 0
          maximum: 1.0e+100
        history:
          description: The earlier text of the same document, whose words become more
            probable.
          anyOf:
          - type: string
          - type: array
            items:
              type: string
          - type: 'null'
        history_weight:
          description: 'The weight of the history in a total. Default: `0.5`.'
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
        candidates:
          description: The texts to rank.
          type: array
          items:
            anyOf:
            - type: string
            - $ref: '#/components/schemas/CandidateItem'
        id:
          description: A label that the result repeats.
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        reference:
          description: The correct text, for tuning. It changes no result.
          anyOf:
          - type: string
          - type: 'null'
        document:
          description: In a rank, the best outputs of this document's earlier lists
            in the batch are the history.
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        defaults:
          description: The weights to use where neither this list nor the request
            sets one.
          anyOf:
          - $ref: '#/components/schemas/WeightDefaults'
          - type: 'null'
      required:
      - candidates
      additionalProperties: false
    Rankings:
      title: Rankings
      description: One ranking for each list, in request order.
      type: object
      properties:
        results:
          type: array
          items:
            $ref: '#/components/schemas/Ranking'
        error_count:
          description: 'The number of results with an `error`. Default: `0`.'
          type: integer
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
      required:
      - results
    RankList:
      title: RankList
      description: Candidates to rank. An option that is set here overrides the shared
        one.
      type: object
      properties:
        candidates:
          description: The texts to rank.
          type: array
          items:
            anyOf:
            - type: string
            - $ref: '#/components/schemas/CandidateItem'
        id:
          description: A label that the result repeats.
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        reference:
          description: The correct text, for tuning. It changes no result.
          anyOf:
          - type: string
          - type: 'null'
        document:
          description: In a rank, the best outputs of this document's earlier lists
            in the batch are the history.
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        defaults:
          description: The weights to use where neither this list nor the request
            sets one.
          anyOf:
          - $ref: '#/components/schemas/WeightDefaults'
          - type: 'null'
        model:
          anyOf:
          - description: A model's name, by default the first; or names with weights,
              for a mixture.
            anyOf:
            - type: string
            - type: object
              additionalProperties:
                type: number
            - type: 'null'
          - type: 'null'
        base:
          anyOf:
          - description: The base of log probabilities.
            anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
        verbatim:
          anyOf:
          - description: Look up words exactly as they are written.
            type: boolean
          - type: 'null'
        context:
          anyOf:
          - description: The preceding text. Its last sentence is conditioned on,
              and not scored.
            anyOf:
            - type: string
            - type: 'null'
          - type: 'null'
        bos:
          anyOf:
          - description: Start a sentence before the context, or else before the text.
            type: boolean
          - type: 'null'
        ignore_tokens:
          anyOf:
          - description: Tokens that the model skips and the output keeps, such as
              `[NOISE]`.
            anyOf:
            - type: array
              items:
                type: string
                maxLength: 100
                minLength: 1
                pattern: ^[^\s\x00]+$
              maxItems: 100
            - type: 'null'
          - type: 'null'
        eos:
          anyOf:
          - description: Score the end of the sentence. The default is true, unless
              there is a context and no following text.
            anyOf:
            - type: boolean
            - type: 'null'
          - type: 'null'
        details:
          anyOf:
          - description: Add the score of each token.
            type: boolean
          - type: 'null'
        offset_unit:
          anyOf:
          - description: What `start` and `end` count. JavaScript and Java index by
              `utf-16`.
            type: string
            enum:
            - code-point
            - utf-16
          - type: 'null'
        following:
          anyOf:
          - description: The rest of the sentence, scored after each candidate.
            anyOf:
            - type: string
            - type: 'null'
          - type: 'null'
        lm_weight:
          anyOf:
          - description: The weight of the model relative to a candidate's score.
              The default is 0.5 for a list that has scores, and otherwise 1.
            anyOf:
            - type: number
              minimum: -1.0e+100
              maximum: 1.0e+100
            - type: 'null'
          - type: 'null'
        word_bonus:
          anyOf:
          - description: Added for each word of a candidate.
            type: number
            minimum: -1.0e+100
            maximum: 1.0e+100
          - type: 'null'
        oov_penalty:
          anyOf:
          - description: Subtracted for each unknown word.
            type: number
            minimum: -1.0e+100
            maximum: 1.0e+100
          - type: 'null'
        boosts:
          anyOf:
          - description: Words or phrases, and the amount to add for each occurrence.
            anyOf:
            - type: object
              additionalProperties:
                type: number
                minimum: -1.0e+100
                maximum: 1.0e+100
            - type: 'null'
          - type: 'null'
        top_k:
          anyOf:
          - description: The number of candidates to return; by default all.
            anyOf:
            - type: integer
              minimum: 1
            - type: 'null'
          - type: 'null'
        score_weights:
          anyOf:
          - description: The weight of each name in `scores`; 1 for a name that is
              absent.
            anyOf:
            - type: object
              additionalProperties:
                type: number
                minimum: -1.0e+100
                maximum: 1.0e+100
            - type: 'null'
          - type: 'null'
        selection:
          anyOf:
          - description: Order by total (map), or by the expected number of word errors
              (mbr).
            type: string
            enum:
            - map
            - mbr
          - type: 'null'
        posterior_scale:
          anyOf:
          - description: Multiplies the totals from which posteriors are computed.
            type: number
            exclusiveMinimum: 0
            maximum: 1.0e+100
          - type: 'null'
        history:
          anyOf:
          - description: The earlier text of the same document, whose words become
              more probable.
            anyOf:
            - type: string
            - type: array
              items:
                type: string
            - type: 'null'
          - type: 'null'
        history_weight:
          anyOf:
          - description: The weight of the history in a total.
            type: number
            minimum: -1.0e+100
            maximum: 1.0e+100
          - type: 'null'
      required:
      - candidates
      additionalProperties: false
    RankBatchRequest:
      type: object
      properties:
        model:
          description: A model's name, by default the first; or names with weights,
            for a mixture.
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          description: 'The base of log probabilities. Default: `"e"`.'
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
        verbatim:
          description: 'Look up words exactly as they are written. Default: `false`.'
          type: boolean
        context:
          description: The preceding text. Its last sentence is conditioned on, and
            not scored.
          anyOf:
          - type: string
          - type: 'null'
        bos:
          description: 'Start a sentence before the context, or else before the text.
            Default: `true`.'
          type: boolean
        ignore_tokens:
          description: Tokens that the model skips and the output keeps, such as `[NOISE]`.
          anyOf:
          - type: array
            items:
              type: string
              maxLength: 100
              minLength: 1
              pattern: ^[^\s\x00]+$
            maxItems: 100
          - type: 'null'
        eos:
          description: Score the end of the sentence. The default is true, unless
            there is a context and no following text.
          anyOf:
          - type: boolean
          - type: 'null'
        details:
          description: 'Add the score of each token. Default: `false`.'
          type: boolean
        offset_unit:
          description: 'What `start` and `end` count. JavaScript and Java index by
            `utf-16`. Default: `"code-point"`.'
          type: string
          enum:
          - code-point
          - utf-16
        following:
          description: The rest of the sentence, scored after each candidate.
          anyOf:
          - type: string
          - type: 'null'
        lm_weight:
          description: The weight of the model relative to a candidate's score. The
            default is 0.5 for a list that has scores, and otherwise 1.
          anyOf:
          - type: number
            minimum: -1.0e+100
            maximum: 1.0e+100
          - type: 'null'
        word_bonus:
          description: 'Added for each word of a candidate. Default: `0.0`.'
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
        oov_penalty:
          description: 'Subtracted for each unknown word. Default: `0.0`.'
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
        boosts:
          description: Words or phrases, and the amount to add for each occurrence.
          anyOf:
          - type: object
            additionalProperties:
              type: number
              minimum: -1.0e+100
              maximum: 1.0e+100
          - type: 'null'
        top_k:
          description: The number of candidates to return; by default all.
          anyOf:
          - type: integer
            minimum: 1
          - type: 'null'
        score_weights:
          description: The weight of each name in `scores`; 1 for a name that is absent.
          anyOf:
          - type: object
            additionalProperties:
              type: number
              minimum: -1.0e+100
              maximum: 1.0e+100
          - type: 'null'
        selection:
          description: 'Order by total (map), or by the expected number of word errors
            (mbr). Default: `"map"`.'
          type: string
          enum:
          - map
          - mbr
        posterior_scale:
          description: 'Multiplies the totals from which posteriors are computed.
            Default: `1.0`.'
          type: number
          exclusiveMinimum: 0
          maximum: 1.0e+100
        history:
          description: The earlier text of the same document, whose words become more
            probable.
          anyOf:
          - type: string
          - type: array
            items:
              type: string
          - type: 'null'
        history_weight:
          description: 'The weight of the history in a total. Default: `0.5`.'
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
        lists:
          description: The lists to rank. `results` has the same order.
          type: array
          items:
            $ref: '#/components/schemas/RankList'
        on_error:
          description: 'Whether an invalid list fails the request, or is skipped:
            its result then has an `error`. Default: `"fail"`.'
          type: string
          enum:
          - fail
          - skip
      required:
      - lists
      additionalProperties: false
    Decoding:
      title: Decoding
      description: 'The best paths, and the `slots` or the lattice''s `arcs` in request
        order.


        `exact` is false if a path was pruned. `beam` is set if it was the cause.'
      type: object
      properties:
        ranking:
          type: array
          items:
            $ref: '#/components/schemas/Path'
        slots:
          type: array
          items:
            type: array
            items:
              $ref: '#/components/schemas/Choice'
        exact:
          type: boolean
        beam:
          anyOf:
          - type: integer
          - type: 'null'
        id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        arcs:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Choice'
          - type: 'null'
        error:
          description: Why the list was skipped, if `on_error` is "skip".
          anyOf:
          - type: string
          - type: 'null'
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
      required:
      - ranking
      - slots
      - exact
    Path:
      title: Path
      description: '`choices` has an index into each slot, or the indices of the arcs
        of a lattice.


        With `distinct`, they are of the text''s best path; `total` and `posterior`
        sum over its paths.'
      type: object
      properties:
        text:
          type: string
        choices:
          type: array
          items:
            type: integer
        total:
          anyOf:
          - type: number
          - type: 'null'
        posterior:
          type: number
        log_probability:
          anyOf:
          - type: number
          - type: 'null'
        tokens:
          type: integer
        oov:
          type: integer
        status:
          type: string
          enum:
          - ok
          - undefined
          - underflow
          - zero
        context_oov:
          anyOf:
          - type: integer
          - type: 'null'
        terms:
          anyOf:
          - $ref: '#/components/schemas/Terms'
          - type: 'null'
        per_token:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Token'
          - type: 'null'
        skipped:
          description: 'The number of tokens that were not scored, such as punctuation.
            Default: `0`.'
          type: integer
        words:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Word'
          - type: 'null'
      required:
      - text
      - choices
      - total
      - posterior
      - log_probability
      - tokens
      - oov
      - status
    Word:
      title: Word
      description: 'A word of a transcript or path. `confidence` is the posterior
        probability of the word.


        It spans `start` up to but excluding `end`: frames of a CTC input, or seconds
        of a lattice.

        Both are absent if the input has no times.'
      type: object
      properties:
        text:
          type: string
        confidence:
          type: number
        start:
          anyOf:
          - type: integer
          - type: number
          - type: 'null'
        end:
          anyOf:
          - type: integer
          - type: number
          - type: 'null'
      required:
      - text
      - confidence
    Choice:
      title: Choice
      description: '`posterior` is the total posterior of the paths through this choice
        or arc.'
      type: object
      properties:
        text:
          type: string
        posterior:
          type: number
        id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
      required:
      - text
      - posterior
    Lattice:
      title: Lattice
      description: An acyclic graph whose paths from `start` to `end` are the candidates.
      type: object
      properties:
        start:
          type: integer
        end:
          type: integer
        arcs:
          type: array
          items:
            $ref: '#/components/schemas/LatticeArc'
      required:
      - start
      - end
      - arcs
      additionalProperties: false
    LatticeArc:
      title: LatticeArc
      description: A candidate that leads from one node of a lattice to another. Its
        times are in seconds.
      type: object
      properties:
        from:
          type: integer
        to:
          type: integer
        text:
          type: string
        score:
          type: number
          maximum: 1.0e+100
          description: 'Default: `0.0`.'
        id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        scores:
          anyOf:
          - type: object
            additionalProperties:
              type: number
              maximum: 1.0e+100
          - type: 'null'
        start_time:
          anyOf:
          - type: number
            minimum: 0
            maximum: 1000000000000.0
          - type: 'null'
        end_time:
          anyOf:
          - type: number
            minimum: 0
            maximum: 1000000000000.0
          - type: 'null'
      required:
      - from
      - to
      - text
      additionalProperties: false
    DecodeRequest:
      type: object
      properties:
        model:
          description: A model's name, by default the first; or names with weights,
            for a mixture.
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          description: 'The base of log probabilities. Default: `"e"`.'
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
        verbatim:
          description: 'Look up words exactly as they are written. Default: `false`.'
          type: boolean
        context:
          description: The preceding text. Its last sentence is conditioned on, and
            not scored.
          anyOf:
          - type: string
          - type: 'null'
        bos:
          description: 'Start a sentence before the context, or else before the text.
            Default: `true`.'
          type: boolean
        ignore_tokens:
          description: Tokens that the model skips and the output keeps, such as `[NOISE]`.
          anyOf:
          - type: array
            items:
              type: string
              maxLength: 100
              minLength: 1
              pattern: ^[^\s\x00]+$
            maxItems: 100
          - type: 'null'
        eos:
          description: Score the end of the sentence. The default is true, unless
            there is a context and no following text.
          anyOf:
          - type: boolean
          - type: 'null'
        details:
          description: 'Add the score of each token. Default: `false`.'
          type: boolean
        offset_unit:
          description: 'What `start` and `end` count. JavaScript and Java index by
            `utf-16`. Default: `"code-point"`.'
          type: string
          enum:
          - code-point
          - utf-16
        following:
          description: The rest of the sentence, scored after each candidate.
          anyOf:
          - type: string
          - type: 'null'
        lm_weight:
          description: The weight of the model relative to a candidate's score. The
            default is 0.5 for a list that has scores, and otherwise 1.
          anyOf:
          - type: number
            minimum: -1.0e+100
            maximum: 1.0e+100
          - type: 'null'
        word_bonus:
          description: 'Added for each word of a candidate. Default: `0.0`.'
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
        oov_penalty:
          description: 'Subtracted for each unknown word. Default: `0.0`.'
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
        boosts:
          description: Words or phrases, and the amount to add for each occurrence.
          anyOf:
          - type: object
            additionalProperties:
              type: number
              minimum: -1.0e+100
              maximum: 1.0e+100
          - type: 'null'
        top_k:
          description: 'The number of paths to return. Default: `1`.'
          anyOf:
          - type: integer
            minimum: 1
          - type: 'null'
        score_weights:
          description: The weight of each name in `scores`; 1 for a name that is absent.
          anyOf:
          - type: object
            additionalProperties:
              type: number
              minimum: -1.0e+100
              maximum: 1.0e+100
          - type: 'null'
        beam:
          description: The maximum number of states at a node; by default, what the
            step limit allows.
          anyOf:
          - type: integer
            minimum: 1
          - type: 'null'
        distinct:
          description: '`top_k` counts distinct texts, each with the posterior of
            all its paths. Default: `false`.'
          type: boolean
        arc_posteriors:
          description: 'Return the posterior of each arc or choice. Default: `true`.'
          type: boolean
        word_confidences:
          description: 'Return the `words` of each path, with confidences and times.
            Default: `true`.'
          type: boolean
        slots:
          description: 'The choices of each slot. A choice is a candidate: any words,
            or none.'
          anyOf:
          - type: array
            items:
              type: array
              items:
                anyOf:
                - type: string
                - $ref: '#/components/schemas/CandidateItem'
          - type: 'null'
        lattice:
          description: 'Instead of `slots`: a word lattice, with any integers as nodes.'
          anyOf:
          - $ref: '#/components/schemas/Lattice'
          - type: 'null'
        whole_words:
          description: 'Each choice or arc is whole words, so a model of characters
            or bytes scores a space between two of them. Default: `false`.'
          type: boolean
        slot_times:
          description: The start and the end of each slot, in seconds.
          anyOf:
          - type: array
            items:
              type: array
              items:
                type: number
                minimum: 0
                maximum: 1000000000000.0
              maxItems: 2
              minItems: 2
          - type: 'null'
        id:
          description: A label that the result repeats.
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        reference:
          description: The correct text, for tuning. It changes no result.
          anyOf:
          - type: string
          - type: 'null'
        document:
          description: In a rank, the best outputs of this document's earlier lists
            in the batch are the history.
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        defaults:
          description: The weights to use where neither this list nor the request
            sets one.
          anyOf:
          - $ref: '#/components/schemas/WeightDefaults'
          - type: 'null'
      additionalProperties: false
    Decodings:
      title: Decodings
      description: One decoding for each list, in request order.
      type: object
      properties:
        results:
          type: array
          items:
            $ref: '#/components/schemas/Decoding'
        error_count:
          description: 'The number of results with an `error`. Default: `0`.'
          type: integer
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
      required:
      - results
    DecodeList:
      title: DecodeList
      description: Slots or a lattice to decode. An option that is set here overrides
        the shared one.
      type: object
      properties:
        slots:
          description: 'The choices of each slot. A choice is a candidate: any words,
            or none.'
          anyOf:
          - type: array
            items:
              type: array
              items:
                anyOf:
                - type: string
                - $ref: '#/components/schemas/CandidateItem'
          - type: 'null'
        lattice:
          description: 'Instead of `slots`: a word lattice, with any integers as nodes.'
          anyOf:
          - $ref: '#/components/schemas/Lattice'
          - type: 'null'
        whole_words:
          description: 'Each choice or arc is whole words, so a model of characters
            or bytes scores a space between two of them. Default: `false`.'
          type: boolean
        slot_times:
          description: The start and the end of each slot, in seconds.
          anyOf:
          - type: array
            items:
              type: array
              items:
                type: number
                minimum: 0
                maximum: 1000000000000.0
              maxItems: 2
              minItems: 2
          - type: 'null'
        id:
          description: A label that the result repeats.
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        reference:
          description: The correct text, for tuning. It changes no result.
          anyOf:
          - type: string
          - type: 'null'
        document:
          description: In a rank, the best outputs of this document's earlier lists
            in the batch are the history.
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        defaults:
          description: The weights to use where neither this list nor the request
            sets one.
          anyOf:
          - $ref: '#/components/schemas/WeightDefaults'
          - type: 'null'
        model:
          anyOf:
          - description: A model's name, by default the first; or names with weights,
              for a mixture.
            anyOf:
            - type: string
            - type: object
              additionalProperties:
                type: number
            - type: 'null'
          - type: 'null'
        base:
          anyOf:
          - description: The base of log probabilities.
            anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
        verbatim:
          anyOf:
          - description: Look up words exactly as they are written.
            type: boolean
          - type: 'null'
        context:
          anyOf:
          - description: The preceding text. Its last sentence is conditioned on,
              and not scored.
            anyOf:
            - type: string
            - type: 'null'
          - type: 'null'
        bos:
          anyOf:
          - description: Start a sentence before the context, or else before the text.
            type: boolean
          - type: 'null'
        ignore_tokens:
          anyOf:
          - description: Tokens that the model skips and the output keeps, such as
              `[NOISE]`.
            anyOf:
            - type: array
              items:
                type: string
                maxLength: 100
                minLength: 1
                pattern: ^[^\s\x00]+$
              maxItems: 100
            - type: 'null'
          - type: 'null'
        eos:
          anyOf:
          - description: Score the end of the sentence. The default is true, unless
              there is a context and no following text.
            anyOf:
            - type: boolean
            - type: 'null'
          - type: 'null'
        details:
          anyOf:
          - description: Add the score of each token.
            type: boolean
          - type: 'null'
        offset_unit:
          anyOf:
          - description: What `start` and `end` count. JavaScript and Java index by
              `utf-16`.
            type: string
            enum:
            - code-point
            - utf-16
          - type: 'null'
        following:
          anyOf:
          - description: The rest of the sentence, scored after each candidate.
            anyOf:
            - type: string
            - type: 'null'
          - type: 'null'
        lm_weight:
          anyOf:
          - description: The weight of the model relative to a candidate's score.
              The default is 0.5 for a list that has scores, and otherwise 1.
            anyOf:
            - type: number
              minimum: -1.0e+100
              maximum: 1.0e+100
            - type: 'null'
          - type: 'null'
        word_bonus:
          anyOf:
          - description: Added for each word of a candidate.
            type: number
            minimum: -1.0e+100
            maximum: 1.0e+100
          - type: 'null'
        oov_penalty:
          anyOf:
          - description: Subtracted for each unknown word.
            type: number
            minimum: -1.0e+100
            maximum: 1.0e+100
          - type: 'null'
        boosts:
          anyOf:
          - description: Words or phrases, and the amount to add for each occurrence.
            anyOf:
            - type: object
              additionalProperties:
                type: number
                minimum: -1.0e+100
                maximum: 1.0e+100
            - type: 'null'
          - type: 'null'
        top_k:
          anyOf:
          - description: The number of paths to return.
            anyOf:
            - type: integer
              minimum: 1
            - type: 'null'
          - type: 'null'
        score_weights:
          anyOf:
          - description: The weight of each name in `scores`; 1 for a name that is
              absent.
            anyOf:
            - type: object
              additionalProperties:
                type: number
                minimum: -1.0e+100
                maximum: 1.0e+100
            - type: 'null'
          - type: 'null'
        beam:
          anyOf:
          - description: The maximum number of states at a node; by default, what
              the step limit allows.
            anyOf:
            - type: integer
              minimum: 1
            - type: 'null'
          - type: 'null'
        distinct:
          anyOf:
          - description: '`top_k` counts distinct texts, each with the posterior of
              all its paths.'
            type: boolean
          - type: 'null'
        arc_posteriors:
          anyOf:
          - description: Return the posterior of each arc or choice.
            type: boolean
          - type: 'null'
        word_confidences:
          anyOf:
          - description: Return the `words` of each path, with confidences and times.
            type: boolean
          - type: 'null'
      required: []
      additionalProperties: false
    DecodeBatchRequest:
      type: object
      properties:
        model:
          description: A model's name, by default the first; or names with weights,
            for a mixture.
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          description: 'The base of log probabilities. Default: `"e"`.'
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
        verbatim:
          description: 'Look up words exactly as they are written. Default: `false`.'
          type: boolean
        context:
          description: The preceding text. Its last sentence is conditioned on, and
            not scored.
          anyOf:
          - type: string
          - type: 'null'
        bos:
          description: 'Start a sentence before the context, or else before the text.
            Default: `true`.'
          type: boolean
        ignore_tokens:
          description: Tokens that the model skips and the output keeps, such as `[NOISE]`.
          anyOf:
          - type: array
            items:
              type: string
              maxLength: 100
              minLength: 1
              pattern: ^[^\s\x00]+$
            maxItems: 100
          - type: 'null'
        eos:
          description: Score the end of the sentence. The default is true, unless
            there is a context and no following text.
          anyOf:
          - type: boolean
          - type: 'null'
        details:
          description: 'Add the score of each token. Default: `false`.'
          type: boolean
        offset_unit:
          description: 'What `start` and `end` count. JavaScript and Java index by
            `utf-16`. Default: `"code-point"`.'
          type: string
          enum:
          - code-point
          - utf-16
        following:
          description: The rest of the sentence, scored after each candidate.
          anyOf:
          - type: string
          - type: 'null'
        lm_weight:
          description: The weight of the model relative to a candidate's score. The
            default is 0.5 for a list that has scores, and otherwise 1.
          anyOf:
          - type: number
            minimum: -1.0e+100
            maximum: 1.0e+100
          - type: 'null'
        word_bonus:
          description: 'Added for each word of a candidate. Default: `0.0`.'
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
        oov_penalty:
          description: 'Subtracted for each unknown word. Default: `0.0`.'
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
        boosts:
          description: Words or phrases, and the amount to add for each occurrence.
          anyOf:
          - type: object
            additionalProperties:
              type: number
              minimum: -1.0e+100
              maximum: 1.0e+100
          - type: 'null'
        top_k:
          description: 'The number of paths to return. Default: `1`.'
          anyOf:
          - type: integer
            minimum: 1
          - type: 'null'
        score_weights:
          description: The weight of each name in `scores`; 1 for a name that is absent.
          anyOf:
          - type: object
            additionalProperties:
              type: number
              minimum: -1.0e+100
              maximum: 1.0e+100
          - type: 'null'
        beam:
          description: The maximum number of states at a node; by default, what the
            step limit allows.
          anyOf:
          - type: integer
            minimum: 1
          - type: 'null'
        distinct:
          description: '`top_k` counts distinct texts, each with the posterior of
            all its paths. Default: `false`.'
          type: boolean
        arc_posteriors:
          description: 'Return the posterior of each arc or choice. Default: `true`.'
          type: boolean
        word_confidences:
          description: 'Return the `words` of each path, with confidences and times.
            Default: `true`.'
          type: boolean
        lists:
          description: The lists to decode. `results` has the same order.
          type: array
          items:
            $ref: '#/components/schemas/DecodeList'
        on_error:
          description: 'Whether an invalid list fails the request, or is skipped:
            its result then has an `error`. Default: `"fail"`.'
          type: string
          enum:
          - fail
          - skip
      required:
      - lists
      additionalProperties: false
    DecodeCtcFormOptions:
      type: object
      description: The other fields of `DecodeCtcRequest`.
      properties:
        model:
          description: A model's name, by default the first; or names with weights,
            for a mixture.
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          description: 'The base of log probabilities. Default: `"e"`.'
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
        verbatim:
          description: 'Look up words exactly as they are written. Default: `false`.'
          type: boolean
        context:
          description: The preceding text. Its last sentence is conditioned on, and
            not scored.
          anyOf:
          - type: string
          - type: 'null'
        bos:
          description: 'Start a sentence before the context, or else before the text.
            Default: `true`.'
          type: boolean
        ignore_tokens:
          description: Tokens that the model skips and the output keeps, such as `[NOISE]`.
          anyOf:
          - type: array
            items:
              type: string
              maxLength: 100
              minLength: 1
              pattern: ^[^\s\x00]+$
            maxItems: 100
          - type: 'null'
        eos:
          description: Score the end of the sentence. The default is true, unless
            there is a context and no following text.
          anyOf:
          - type: boolean
          - type: 'null'
        details:
          description: 'Add the score of each token. Default: `false`.'
          type: boolean
        offset_unit:
          description: 'What `start` and `end` count. JavaScript and Java index by
            `utf-16`. Default: `"code-point"`.'
          type: string
          enum:
          - code-point
          - utf-16
        following:
          description: The rest of the sentence, scored after each candidate.
          anyOf:
          - type: string
          - type: 'null'
        lm_weight:
          description: 'The weight of the model relative to the acoustic score. Default:
            `0.5`.'
          type: number
          minimum: 0
          maximum: 1.0e+100
        word_bonus:
          description: 'Added for each word. Default: `1.5`.'
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
        oov_penalty:
          description: 'Subtracted for each unknown word. Default: `0.0`.'
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
        boosts:
          description: Words or phrases, and the amount to add for each occurrence.
          anyOf:
          - type: object
            additionalProperties:
              type: number
              minimum: -1.0e+100
              maximum: 1.0e+100
          - type: 'null'
        top_k:
          description: 'The number of transcripts to return. Default: `1`.'
          anyOf:
          - type: integer
            minimum: 1
          - type: 'null'
        blank_index:
          description: 'The column of the blank. A negative index counts from the
            end. Default: detected from the labels and the frames.'
          anyOf:
          - type: integer
          - type: 'null'
        language:
          description: The vocabulary to use if the labels are nested by language,
            as MMS's are.
          anyOf:
          - type: string
          - type: 'null'
        beam:
          description: 'The maximum number of hypotheses in a frame. Default: `100`.'
          type: integer
          minimum: 1
          maximum: 100000
        beam_threshold:
          description: 'Once the beam has overflowed, drop hypotheses this far below
            the best total. Default: `12.0`.'
          type: number
          exclusiveMinimum: 0
          maximum: 1.0e+100
        label_threshold:
          description: 'Once the beam has overflowed, skip labels this far below the
            best of their frame. Default: `beam_threshold`.'
          anyOf:
          - type: number
            exclusiveMinimum: 0
            maximum: 1.0e+100
          - type: 'null'
        partial:
          description: 'More frames will follow: add `stable_text` and `stable_frames`
            to the result. Send the last frames with `eos` true instead. Default:
            `false`.'
          type: boolean
        max_delay:
          description: 'The number of frames after which a word is stable even if
            it is in doubt. Default: `150`.'
          type: integer
          minimum: 0
          maximum: 1000000
    DecodeCtcForm:
      type: object
      description: The parts of a multipart body. A field of `options` may instead
        be a part of its own, and `labels` may instead be a field of `options`.
      properties:
        log_probs:
          type: string
          format: binary
          description: A .npy file of frames x labels.
        labels:
          type: string
          format: binary
          description: A JSON or text file of labels, such as vocab.json or tokens.txt.
        options:
          $ref: '#/components/schemas/DecodeCtcFormOptions'
      required:
      - log_probs
      - labels
    CtcDecoding:
      title: CtcDecoding
      description: 'Transcripts, best first. `greedy` is the text of each frame''s
        most probable label.


        `exact` is false if a hypothesis was pruned, and `beam` is then the beam that
        was used.


        With `partial`, the best transcript starts with `stable_text`, which covers
        the first

        `stable_frames`. Append that text to `context` after a space, and resend only
        the other frames.'
      type: object
      properties:
        ranking:
          type: array
          items:
            $ref: '#/components/schemas/Transcript'
        greedy:
          type: string
        exact:
          type: boolean
        beam:
          anyOf:
          - type: integer
          - type: 'null'
        id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        stable_text:
          anyOf:
          - type: string
          - type: 'null'
        stable_frames:
          anyOf:
          - type: integer
          - type: 'null'
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
      required:
      - ranking
      - greedy
      - exact
    Transcript:
      title: Transcript
      description: '`score` is the acoustic log probability of `text`, summed over
        the retained alignments.'
      type: object
      properties:
        text:
          type: string
        total:
          anyOf:
          - type: number
          - type: 'null'
        posterior:
          type: number
        score:
          type: number
        log_probability:
          anyOf:
          - type: number
          - type: 'null'
        tokens:
          type: integer
        oov:
          type: integer
        status:
          type: string
          enum:
          - ok
          - undefined
          - underflow
          - zero
        words:
          type: array
          items:
            $ref: '#/components/schemas/Word'
        context_oov:
          anyOf:
          - type: integer
          - type: 'null'
        terms:
          anyOf:
          - $ref: '#/components/schemas/Terms'
          - type: 'null'
        per_token:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Token'
          - type: 'null'
        skipped:
          description: 'The number of tokens that were not scored, such as punctuation.
            Default: `0`.'
          type: integer
      required:
      - text
      - total
      - posterior
      - score
      - log_probability
      - tokens
      - oov
      - status
      - words
    DecodeCtcRequest:
      type: object
      properties:
        model:
          description: A model's name, by default the first; or names with weights,
            for a mixture.
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          description: 'The base of log probabilities. Default: `"e"`.'
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
        verbatim:
          description: 'Look up words exactly as they are written. Default: `false`.'
          type: boolean
        context:
          description: The preceding text. Its last sentence is conditioned on, and
            not scored.
          anyOf:
          - type: string
          - type: 'null'
        bos:
          description: 'Start a sentence before the context, or else before the text.
            Default: `true`.'
          type: boolean
        ignore_tokens:
          description: Tokens that the model skips and the output keeps, such as `[NOISE]`.
          anyOf:
          - type: array
            items:
              type: string
              maxLength: 100
              minLength: 1
              pattern: ^[^\s\x00]+$
            maxItems: 100
          - type: 'null'
        eos:
          description: Score the end of the sentence. The default is true, unless
            there is a context and no following text.
          anyOf:
          - type: boolean
          - type: 'null'
        details:
          description: 'Add the score of each token. Default: `false`.'
          type: boolean
        offset_unit:
          description: 'What `start` and `end` count. JavaScript and Java index by
            `utf-16`. Default: `"code-point"`.'
          type: string
          enum:
          - code-point
          - utf-16
        following:
          description: The rest of the sentence, scored after each candidate.
          anyOf:
          - type: string
          - type: 'null'
        lm_weight:
          description: 'The weight of the model relative to the acoustic score. Default:
            `0.5`.'
          type: number
          minimum: 0
          maximum: 1.0e+100
        word_bonus:
          description: 'Added for each word. Default: `1.5`.'
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
        oov_penalty:
          description: 'Subtracted for each unknown word. Default: `0.0`.'
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
        boosts:
          description: Words or phrases, and the amount to add for each occurrence.
          anyOf:
          - type: object
            additionalProperties:
              type: number
              minimum: -1.0e+100
              maximum: 1.0e+100
          - type: 'null'
        top_k:
          description: 'The number of transcripts to return. Default: `1`.'
          anyOf:
          - type: integer
            minimum: 1
          - type: 'null'
        labels:
          description: The label of each column, or a mapping from label to column
            as in a vocab.json, which may be nested by language. `|`, a space or `<space>`
            separates words, the marks of subword pieces are detected, and a special
            label such as `<unk>` is never output.
          anyOf:
          - type: array
            items:
              type: string
          - type: object
            additionalProperties:
              anyOf:
              - type: integer
              - type: object
                additionalProperties:
                  type: integer
        blank_index:
          description: 'The column of the blank. A negative index counts from the
            end. Default: detected from the labels and the frames.'
          anyOf:
          - type: integer
          - type: 'null'
        language:
          description: The vocabulary to use if the labels are nested by language,
            as MMS's are.
          anyOf:
          - type: string
          - type: 'null'
        beam:
          description: 'The maximum number of hypotheses in a frame. Default: `100`.'
          type: integer
          minimum: 1
          maximum: 100000
        beam_threshold:
          description: 'Once the beam has overflowed, drop hypotheses this far below
            the best total. Default: `12.0`.'
          type: number
          exclusiveMinimum: 0
          maximum: 1.0e+100
        label_threshold:
          description: 'Once the beam has overflowed, skip labels this far below the
            best of their frame. Default: `beam_threshold`.'
          anyOf:
          - type: number
            exclusiveMinimum: 0
            maximum: 1.0e+100
          - type: 'null'
        log_probs:
          description: For each frame, the natural log probability or the logit of
            each label.
          type: array
          items:
            type: array
            items:
              type: number
        partial:
          description: 'More frames will follow: add `stable_text` and `stable_frames`
            to the result. Send the last frames with `eos` true instead. Default:
            `false`.'
          type: boolean
        max_delay:
          description: 'The number of frames after which a word is stable even if
            it is in doubt. Default: `150`.'
          type: integer
          minimum: 0
          maximum: 1000000
      required:
      - labels
      - log_probs
      additionalProperties: false
    Prediction:
      title: Prediction
      description: The most probable next tokens, and the probability that the sentence
        ends instead.
      type: object
      properties:
        next:
          type: array
          items:
            $ref: '#/components/schemas/NextToken'
        end_probability:
          anyOf:
          - type: number
          - type: 'null'
        status:
          type: string
          enum:
          - ok
          - undefined
          - underflow
          - zero
        context_oov:
          anyOf:
          - type: integer
          - type: 'null'
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
      required:
      - next
      - end_probability
      - status
    NextToken:
      title: NextToken
      description: '`probability` is null under stupid backoff, whose scores are not
        normalized.


        Where tokens are characters, bytes or subwords, `text` is what the token appends
        to the context.'
      type: object
      properties:
        token:
          type: string
        probability:
          anyOf:
          - type: number
          - type: 'null'
        log_probability:
          type: number
        order:
          type: integer
        text:
          anyOf:
          - type: string
          - type: 'null'
      required:
      - token
      - probability
      - log_probability
      - order
    NextRequest:
      type: object
      properties:
        model:
          description: A model's name, by default the first; or names with weights,
            for a mixture.
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          description: 'The base of log probabilities. Default: `"e"`.'
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
        verbatim:
          description: 'Look up words exactly as they are written. Default: `false`.'
          type: boolean
        context:
          description: The preceding text. Its last sentence is conditioned on, and
            not scored.
          anyOf:
          - type: string
          - type: 'null'
        bos:
          description: 'Start a sentence before the context, or else before the text.
            Default: `true`.'
          type: boolean
        ignore_tokens:
          description: Tokens that the model skips and the output keeps, such as `[NOISE]`.
          anyOf:
          - type: array
            items:
              type: string
              maxLength: 100
              minLength: 1
              pattern: ^[^\s\x00]+$
            maxItems: 100
          - type: 'null'
        top_k:
          description: 'The number of tokens to return. Default: `10`.'
          type: integer
          minimum: 1
        prefix:
          description: 'Return only tokens that start with this string. Default: `""`.'
          type: string
      additionalProperties: false
    Generation:
      title: Generation
      description: Sampled continuations, and the seed that reproduces them.
      type: object
      properties:
        samples:
          type: array
          items:
            $ref: '#/components/schemas/Sample'
        seed:
          type: integer
        context_oov:
          anyOf:
          - type: integer
          - type: 'null'
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
      required:
      - samples
      - seed
    Sample:
      title: Sample
      description: A continuation, `finished` if it reached `</s>`. Its log probability
        is at temperature 1.
      type: object
      properties:
        text:
          type: string
        log_probability:
          type: number
        finished:
          type: boolean
      required:
      - text
      - log_probability
      - finished
    GenerateRequest:
      type: object
      properties:
        model:
          description: A model's name, by default the first; or names with weights,
            for a mixture.
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          description: 'The base of log probabilities. Default: `"e"`.'
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
        verbatim:
          description: 'Look up words exactly as they are written. Default: `false`.'
          type: boolean
        context:
          description: The preceding text. Its last sentence is conditioned on, and
            not scored.
          anyOf:
          - type: string
          - type: 'null'
        bos:
          description: 'Start a sentence before the context, or else before the text.
            Default: `true`.'
          type: boolean
        ignore_tokens:
          description: Tokens that the model skips and the output keeps, such as `[NOISE]`.
          anyOf:
          - type: array
            items:
              type: string
              maxLength: 100
              minLength: 1
              pattern: ^[^\s\x00]+$
            maxItems: 100
          - type: 'null'
        samples:
          description: 'The number of continuations. Default: `1`.'
          type: integer
          minimum: 1
        max_tokens:
          description: 'The maximum number of tokens in a continuation. Default: `50`.'
          type: integer
          minimum: 1
        temperature:
          description: 'Divides log probabilities; 0 is greedy. Default: `1.0`.'
          type: number
          minimum: 0
          maximum: 1.0e+100
        top_k:
          description: Sample from this number of most probable tokens; by default
            all.
          anyOf:
          - type: integer
            minimum: 1
          - type: 'null'
        top_p:
          description: 'Sample from the most probable tokens that have this total
            probability. Default: `1.0`.'
          type: number
          exclusiveMinimum: 0
          maximum: 1
        seed:
          description: The same seed gives the same samples; by default a random one.
          anyOf:
          - type: integer
            minimum: 0
          - type: 'null'
      additionalProperties: false
    CorrectedText:
      title: CorrectedText
      description: A text with its corrections applied. All its other characters are
        unchanged.
      type: object
      properties:
        text:
          type: string
        corrections:
          type: array
          items:
            $ref: '#/components/schemas/Correction'
        suggestions:
          type: array
          items:
            $ref: '#/components/schemas/Suggestion'
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
      required:
      - text
      - corrections
      - suggestions
    Correction:
      title: Correction
      description: One edit. `start` and `end` are offsets in the input, in its `offset_unit`.
      type: object
      properties:
        start:
          type: integer
        end:
          type: integer
        original:
          type: string
        replacement:
          type: string
        posterior:
          type: number
        alternatives:
          type: array
          items:
            $ref: '#/components/schemas/Alternative'
      required:
      - start
      - end
      - original
      - replacement
      - posterior
      - alternatives
    Alternative:
      title: Alternative
      description: Another reading of the same characters. It may be the original.
      type: object
      properties:
        text:
          type: string
        posterior:
          type: number
      required:
      - text
      - posterior
    Suggestion:
      title: Suggestion
      description: A doubtful or unknown word that was left as typed. Its offsets
        are those of the input.
      type: object
      properties:
        start:
          type: integer
        end:
          type: integer
        original:
          type: string
        alternatives:
          type: array
          items:
            $ref: '#/components/schemas/Alternative'
      required:
      - start
      - end
      - original
      - alternatives
    CorrectedTexts:
      title: CorrectedTexts
      description: One result for each text, in the order sent.
      type: object
      properties:
        results:
          type: array
          items:
            $ref: '#/components/schemas/CorrectedText'
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
      required:
      - results
    CorrectedTextResponse:
      description: 'For `text`: A text with its corrections applied. All its other
        characters are unchanged.


        For `texts`, in `results`: One result for each text, in the order sent.'
      type: object
      properties:
        text:
          type: string
        corrections:
          type: array
          items:
            $ref: '#/components/schemas/Correction'
        suggestions:
          type: array
          items:
            $ref: '#/components/schemas/Suggestion'
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
        results:
          type: array
          items:
            $ref: '#/components/schemas/CorrectedText'
      title: CorrectedTextResponse
    CorrectRequest:
      type: object
      properties:
        model:
          description: A model's name, by default the first; or names with weights,
            for a mixture.
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          description: 'The base of log probabilities. Default: `"e"`.'
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
        verbatim:
          description: 'Look up words exactly as they are written. Default: `false`.'
          type: boolean
        context:
          description: The preceding text. Its last sentence is conditioned on, and
            not scored.
          anyOf:
          - type: string
          - type: 'null'
        bos:
          description: 'Start a sentence before the context, or else before the text.
            Default: `true`.'
          type: boolean
        ignore_tokens:
          description: Tokens that the model skips and the output keeps, such as `[NOISE]`.
          anyOf:
          - type: array
            items:
              type: string
              maxLength: 100
              minLength: 1
              pattern: ^[^\s\x00]+$
            maxItems: 100
          - type: 'null'
        text:
          description: Raw text, with its capitals and punctuation.
          anyOf:
          - type: string
          - type: 'null'
        texts:
          description: 'Instead of `text`: a list. `results` has the same order.'
          anyOf:
          - type: array
            items:
              type: string
          - type: 'null'
        min_posterior:
          description: 'Apply only the corrections that have at least this posterior
            probability. With 1, the text is only checked. Default: `0.5`.'
          type: number
          exclusiveMinimum: 0
          maximum: 1
        keep_words:
          description: Words that are right as they are, in any letter case.
          anyOf:
          - type: array
            items:
              type: string
          - type: 'null'
        markup:
          description: 'The format of the text. Only its prose is corrected. Default:
            `"text"`.'
          type: string
          enum:
          - html
          - markdown
          - text
        offset_unit:
          description: 'What `start` and `end` count. JavaScript and Java index by
            `utf-16`. Default: `"code-point"`.'
          type: string
          enum:
          - code-point
          - utf-16
      additionalProperties: false
    Completions:
      title: Completions
      description: Distinct completions, the most probable first.
      type: object
      properties:
        completions:
          type: array
          items:
            $ref: '#/components/schemas/Completion'
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
      required:
      - completions
    Completion:
      title: Completion
      description: '`text` replaces the prefix. `probability` is conditional on the
        context and the prefix.'
      type: object
      properties:
        text:
          type: string
        probability:
          type: number
      required:
      - text
      - probability
    CompleteRequest:
      type: object
      properties:
        model:
          description: A model's name, by default the first; or names with weights,
            for a mixture.
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          description: 'The base of log probabilities. Default: `"e"`.'
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
        verbatim:
          description: 'Look up words exactly as they are written. Default: `false`.'
          type: boolean
        context:
          description: The preceding text. Its last sentence is conditioned on, and
            not scored.
          anyOf:
          - type: string
          - type: 'null'
        bos:
          description: 'Start a sentence before the context, or else before the text.
            Default: `true`.'
          type: boolean
        ignore_tokens:
          description: Tokens that the model skips and the output keeps, such as `[NOISE]`.
          anyOf:
          - type: array
            items:
              type: string
              maxLength: 100
              minLength: 1
              pattern: ^[^\s\x00]+$
            maxItems: 100
          - type: 'null'
        prefix:
          description: 'The typed start of the completion. Its last word may have
            one typo. Default: `""`.'
          type: string
        max_words:
          description: 'The maximum number of words, from the last word of prefix
            on. Default: `3`.'
          type: integer
          minimum: 1
        top_k:
          description: 'The number of completions to return. Default: `5`.'
          type: integer
          minimum: 1
      additionalProperties: false
    Count:
      title: Count
      description: The number of occurrences of a text in the corpus. `oov` counts
        its unknown words.
      type: object
      properties:
        count:
          type: integer
        oov:
          type: integer
          description: 'Default: `0`.'
        id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        skipped:
          description: 'The number of tokens that were not scored, such as punctuation.
            Default: `0`.'
          type: integer
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
      required:
      - count
    Counts:
      title: Counts
      description: The count of each text, in request order.
      type: object
      properties:
        results:
          type: array
          items:
            $ref: '#/components/schemas/Count'
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
      required:
      - results
    CountResponse:
      description: 'For `text`: The number of occurrences of a text in the corpus.
        `oov` counts its unknown words.


        For `texts`, in `results`: The count of each text, in request order.'
      type: object
      properties:
        count:
          type: integer
        oov:
          type: integer
          description: 'Default: `0`.'
        id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
        skipped:
          description: 'The number of tokens that were not scored, such as punctuation.
            Default: `0`.'
          type: integer
        model:
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          anyOf:
          - anyOf:
            - type: string
              enum:
              - e
            - type: integer
              enum:
              - 2
              - 10
          - type: 'null'
        results:
          type: array
          items:
            $ref: '#/components/schemas/Count'
      title: CountResponse
    CountRequest:
      type: object
      properties:
        model:
          description: A model's name, by default the first; or names with weights,
            for a mixture.
          anyOf:
          - type: string
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
        base:
          description: 'The base of log probabilities. Default: `"e"`.'
          anyOf:
          - type: string
            enum:
            - e
          - type: integer
            enum:
            - 2
            - 10
        verbatim:
          description: 'Look up words exactly as they are written. Default: `false`.'
          type: boolean
        text:
          description: Consecutive words. A leading `<s>` or a trailing `</s>` anchors
            them.
          anyOf:
          - type: string
          - type: 'null'
        texts:
          description: 'Instead of `text`: a list. `results` has the same order.'
          anyOf:
          - type: array
            items:
              anyOf:
              - type: string
              - $ref: '#/components/schemas/TextItem'
          - type: 'null'
      additionalProperties: false
    Models:
      title: Models
      description: The models being served. The first is the default.
      type: object
      properties:
        models:
          type: array
          items:
            $ref: '#/components/schemas/ModelInfo'
      required:
      - models
    ModelInfo:
      title: ModelInfo
      description: A suffix array's `order` is null, as it has no bound. Only an n-gram
        model has `ngrams`.
      type: object
      properties:
        name:
          type: string
        kind:
          type: string
        order:
          anyOf:
          - type: integer
          - type: 'null'
        smoothing:
          type: string
        tokenizer:
          type: string
        vocabulary_size:
          type: integer
        ngrams:
          type: array
          items:
            type: integer
        bits:
          type: integer
        bytes:
          type: integer
        fingerprint:
          type: string
        quantization_error:
          $ref: '#/components/schemas/QuantizationError'
        parameters:
          type: object
          additionalProperties:
            anyOf:
            - type: number
            - type: array
              items:
                type: number
          description: 'Default: `{}`.'
        case:
          type: string
          description: 'Default: `"keep"`.'
        prose:
          type: boolean
          description: 'Default: `false`.'
      required:
      - name
      - kind
      - order
      - smoothing
      - tokenizer
      - vocabulary_size
      - ngrams
      - bits
      - bytes
      - fingerprint
      - quantization_error
    QuantizationError:
      title: QuantizationError
      description: The absolute error of the stored probabilities and backoffs, in
        log10.
      type: object
      properties:
        mean:
          type: number
        max:
          type: number
      required:
      - mean
      - max
    Health:
      title: Health
      type: object
      properties:
        status:
          type: string
          enum:
          - ok
      required:
      - status
  responses:
    Problem400:
      description: The body or the query string cannot be parsed.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
    Problem401:
      description: The API key is missing or invalid.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
    Problem403:
      description: The server has no API keys, and does not trust the Host or the
        Origin.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
    Problem404:
      description: There is no such model.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
    Problem408:
      description: The body did not arrive in time.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
    Problem413:
      description: The request exceeds a limit.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
    Problem415:
      description: The body is compressed.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
    Problem422:
      description: A field is invalid or unknown, or the model does not support the
        operation.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
    Problem503:
      description: The server is busy or timed out, or a model's file is invalid.
        See Retry-After.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
  securitySchemes:
    apiKey:
      type: http
      scheme: bearer

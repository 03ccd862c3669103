// The token from which a candidate's log probability stays below that of the best candidate.

/** Return the token of `candidate` from which its cumulative score is below that of `best`. */
export function findDivergence(candidate, best) {
  const [scores, bestScores] = [candidate, best].map(computeCumulativeScores);
  const alignment = alignTokens(candidate.tokens, best.tokens);
  const lastIndex = alignment.findLastIndex(
    (count, index) => scores[index + 1] >= bestScores[count],
  );
  return candidate.tokens[lastIndex + 1];
}

/** Return the score after 0, 1, 2... `tokens`. The spelling cost is divided among unknown words. */
function computeCumulativeScores({ tokens, terms }) {
  const scores = [0];
  for (const { logProb, oov, field } of tokens) {
    const cost = oov && field === "text" ? terms.spelling_cost / terms.oov : 0;
    scores.push(scores.at(-1) + logProb - cost);
  }
  return scores;
}

/**
 * Return, for each of `tokens`, the number of `otherTokens` that are aligned up to it. A common
 * prefix and suffix are aligned one to one, and the tokens between them proportionally.
 */
function alignTokens(tokens, otherTokens) {
  const minLength = Math.min(tokens.length, otherTokens.length);
  const isEqualAt = (index) => tokens.at(index).token === otherTokens.at(index).token;
  let prefixLength = 0;
  let suffixLength = 0;
  while (prefixLength < minLength && isEqualAt(prefixLength)) prefixLength++;
  while (prefixLength + suffixLength < minLength && isEqualAt(-1 - suffixLength)) suffixLength++;
  const middleLength = tokens.length - prefixLength - suffixLength;
  const otherMiddleLength = otherTokens.length - prefixLength - suffixLength;
  return tokens.map((_, index) => {
    const count = index + 1;
    if (count <= prefixLength) return count;
    if (count > prefixLength + middleLength) return count + otherMiddleLength - middleLength;
    return prefixLength + Math.ceil(((count - prefixLength) * otherMiddleLength) / middleLength);
  });
}

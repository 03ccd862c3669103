"""/v1/decode's search over KenLM's states: the best path, and each choice's posterior."""

from collections.abc import Sequence

import kenlm


def decode_slots(
    model: kenlm.Model, slots: Sequence[Sequence[str]]
) -> tuple[list[int], list[list[float]]]:
    """Return the best choices and the posteriors. Probabilities are faster than their logs."""
    score, new_state = model.BaseScore, kenlm.State
    model.BeginSentenceWrite(start := new_state())
    # A node: its forward, backward and best-path probabilities, and the best path.
    layer, layers_of_arcs = {start: [1.0, 0.0, 1.0, None]}, []
    for slot in [*slots, ["</s>"]]:
        next_layer, arcs = {}, []
        for state, source in layer.items():
            forward, _, best, path = source
            for choice, word in enumerate(slot):
                probability = 10 ** score(state, word, end := new_state())
                if (target := next_layer.get(end)) is None:
                    target = next_layer[end] = [0.0, 0.0, 0.0, None]
                target[0] += forward * probability
                if best * probability > target[2]:
                    target[2], target[3] = best * probability, (path, choice)
                arcs.append((source, choice, probability, target))
        layer = next_layer
        layers_of_arcs.append(arcs)
    total, posteriors = sum(node[0] for node in layer.values()), []
    for node in layer.values():
        node[1] = 1 / total
    for slot, arcs in zip([["</s>"], *reversed(slots)], reversed(layers_of_arcs), strict=True):
        posteriors.append(slot_posteriors := [0.0] * len(slot))
        for source, choice, probability, target in arcs:
            source[1] += (backward := probability * target[1])
            slot_posteriors[choice] += source[0] * backward
    choices, path = [], max(layer.values(), key=lambda node: node[2])[3]
    while path:
        path, choice = path
        choices.append(choice)
    return choices[:0:-1], posteriors[:0:-1]

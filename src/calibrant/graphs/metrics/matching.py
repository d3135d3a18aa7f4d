"""Compiled matching of one image's predictions to its annotations, by the standard protocol.

Nothing is sorted. Recall needs only the rank of the best prediction that matches each annotation,
and that rank is a count of the predictions that beat it.
"""

import numpy as np

from calibrant.arrays import Array, Bools, Floats, Ints, kernel, vector_kernel
from calibrant.graphs.data.boxes import overlap

DEPTH = 100  # the deepest rank that any metric looks at, and the rank of a miss

# Columns of a link between a predicted pair and an annotation.
PAIR, ROW, MATCHES, SAME_PAIR = range(4)


@kernel
def link_pairs(
    true_boxes: Floats,
    true_labels: Ints,
    relations: Ints,
    boxes: Floats,
    labels: Ints,
    pairs: Ints,
    by_index: bool,
) -> Ints:
    """Return a row for each predicted pair and annotation that concern the same two objects.

    MATCHES is recall's test: equal labels, and both overlaps at least 0.5. SAME_PAIR is
    calibration's: the same indices if `by_index`, else equal labels and overlaps above 0.5.
    """
    matches = np.zeros((len(true_boxes), len(boxes)), np.bool_)
    same = np.zeros_like(matches)
    for true in range(len(true_boxes)):
        for box in range(len(boxes)):
            iou = overlap(true_boxes[true], boxes[box]) if true_labels[true] == labels[box] else 0
            matches[true, box] = iou >= 0.5
            same[true, box] = true == box if by_index else iou > 0.5
    pair_at = np.full((len(boxes), len(boxes)), -1, np.int32)
    for pair in range(len(pairs)):
        pair_at[pairs[pair, 0], pairs[pair, 1]] = pair

    links, count = np.empty((2 * len(relations) + 1, 4), np.int64), 0
    for row in range(len(relations)):
        subject, target = relations[row, 0], relations[row, 1]
        for first in range(len(boxes)):
            if not (matches[subject, first] or same[subject, first]):
                continue
            for second in range(len(boxes)):
                both_match = matches[subject, first] and matches[target, second]
                both_same = same[subject, first] and same[target, second]
                if (both_match or both_same) and pair_at[first, second] >= 0:
                    if count == len(links):
                        links = np.concatenate((links, links))
                    links[count, PAIR], links[count, ROW] = pair_at[first, second], row
                    links[count, MATCHES], links[count, SAME_PAIR] = both_match, both_same
                    count += 1
    return links[:count]


@vector_kernel
def _row_maxima(probs: Floats) -> Floats:
    # Non-negative floats order as their bits do, and only the integer maximum is vectorised.
    bits = probs.view(np.int32)
    maxima = np.empty(len(probs), np.int32)
    for row in range(len(probs)):
        highest = np.int32(0)
        for column in range(probs.shape[1]):
            highest = max(highest, bits[row, column])
        maxima[row] = highest
    return maxima.view(np.float32)


@kernel
def _beaten_by(values: Floats, weight: float, score: float, position: int) -> int:
    """Count the weighted values that outrank a score. Ties go to those before `position`."""
    count = 0
    for index in range(len(values)):
        value = values[index] * weight
        count += (value > score) | ((value == score) & (index < position))
    return count


@kernel
def _unconstrained_rank(
    probs: Floats, weights: Floats, best: Floats, pair: int, column: int
) -> int:
    score, rank = probs[pair, column] * weights[pair], 0
    for other in range(len(probs)):
        if best[other] >= score:
            position = (pair - other) * probs.shape[1] + column
            rank += _beaten_by(probs[other], weights[other], score, position)
            if rank >= DEPTH:
                break
    return rank


@kernel
def judge_image(
    links: Ints,
    true_labels: Ints,
    relations: Ints,
    label_scores: Floats,
    pairs: Ints,
    probs: Floats,
    predicates: Ints,
    scores: Floats,
    confidence: Floats,
) -> tuple[Array, tuple[Floats, Floats, Bools], Floats, Bools]:
    """Return a row for each annotation, `_samples`, and each pair's score and whether it matches.

    An annotation's row is its subject class, object class and predicate, then the rank at which
    it is found: with the graph constraint, without it, and among annotated pairs alone.
    An empty `probs`, `predicates`, `scores` or `confidence` stands for one not given.
    """
    weights = np.empty(len(pairs))
    for pair in range(len(pairs)):
        weights[pair] = np.float64(label_scores[pairs[pair, 0]]) * label_scores[pairs[pair, 1]]
    best = _row_maxima(probs) * weights[: len(probs)]
    if not len(scores):
        scores = best.copy()
        for pair in range(len(predicates)):
            scores[pair] = probs[pair, predicates[pair]] * weights[pair]
    chosen = np.zeros(len(pairs), np.int64)
    annotated = np.zeros(len(pairs), np.bool_)
    annotated_scores = np.full(len(pairs), np.nan)
    for link in links:
        pair = link[PAIR]
        chosen[pair] = predicates[pair] if len(predicates) else probs[pair].argmax()
        if link[SAME_PAIR]:
            annotated[pair], annotated_scores[pair] = True, scores[pair]

    found, right = np.full((len(relations), 6), DEPTH, np.int32), np.zeros(len(pairs), np.bool_)
    for row in range(len(relations)):
        found[row, 0], found[row, 1] = (
            true_labels[relations[row, 0]],
            true_labels[relations[row, 1]],
        )
        found[row, 2] = relations[row, 2]
    for link in links:
        pair, row, predicate = link[PAIR], link[ROW], relations[link[ROW], 2]
        if link[MATCHES] and chosen[pair] == predicate:
            right[pair] = True
            found[row, 3] = min(found[row, 3], _beaten_by(scores, 1.0, scores[pair], pair))
            if annotated[pair]:
                rank = _beaten_by(annotated_scores, 1.0, scores[pair], pair)
                found[row, 5] = min(found[row, 5], rank)
        if link[MATCHES] and predicate < probs.shape[1]:
            rank = _unconstrained_rank(probs, weights, best, pair, predicate)
            found[row, 4] = min(found[row, 4], rank)
    return found, _samples(links, relations, probs, chosen, annotated, confidence), scores, right


@kernel
def _samples(
    links: Ints, relations: Ints, probs: Floats, chosen: Ints, annotated: Bools, confidence: Floats
) -> tuple[Floats, Floats, Bools]:
    """For each annotated pair: a sample, each predicate's share, and which ones are annotated.

    A sample is the confidence, the share on all annotations, chosen and true predicate, pair, row.
    """
    samples = np.full((annotated.sum(), 6), np.nan)
    sample_of = np.full(len(chosen), -1)
    counted = np.zeros((len(samples), probs.shape[1]), np.bool_)
    shares = np.empty(counted.shape, np.float32)
    totals, count = np.empty(len(samples)), 0
    for link in links:
        if not link[SAME_PAIR]:
            continue
        pair, predicate = link[PAIR], relations[link[ROW], 2]
        if sample_of[pair] < 0:
            sample_of[pair] = count
            samples[count, 2], samples[count, 3] = chosen[pair], predicate
            samples[count, 4], samples[count, 5] = pair, link[ROW]
            if len(probs):
                total = 1e-300
                for value in probs[pair]:
                    total += value
                totals[count] = total
                for column in range(probs.shape[1]):
                    shares[count, column] = probs[pair, column] / total
                samples[count, 0], samples[count, 1] = probs[pair, chosen[pair]] / total, 0.0
            if len(confidence):
                samples[count, 0] = confidence[pair]
            count += 1
        sample = sample_of[pair]
        if predicate == chosen[pair]:
            samples[sample, 3] = predicate
        if predicate < probs.shape[1] and not counted[sample, predicate]:
            counted[sample, predicate] = True
            samples[sample, 1] += probs[pair, predicate] / totals[sample]
    return samples, shares, counted

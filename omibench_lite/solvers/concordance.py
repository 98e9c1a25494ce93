"""The pairs behind a concordance index, counted in O(n log n) time."""

import numpy as np

# Risks that agree to this many decimals differ by rounding error only.
TIE_DECIMALS = 12


def count_concordant_pairs(
    time: np.ndarray, event: np.ndarray, risk: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Count, for each sample, the comparable pairs of which it is a member.

    A pair is comparable if one member had the event while the other was still being
    followed. It has that member's ``weight``, and is concordant if that member has the
    higher risk. A tie in risk counts half.

    Returns:
        The concordant pairs and all comparable pairs, each (n,).
    """
    # Censoring at the time of an event comes after the event.
    position = 2 * np.unique(time, return_inverse=True)[1] + np.where(event, 0, 1)
    distinct_risks, rank = np.unique(risk.round(TIE_DECIMALS), return_inverse=True)
    event_weight = np.where(event, weight, 0.0)
    later_count = len(time) - np.bincount(position).cumsum()[position]
    weight_by_position = np.bincount(position, event_weight)
    earlier_weight = (weight_by_position.cumsum() - weight_by_position)[position]
    pair_count = event_weight * later_count + earlier_weight

    concordant_count = _count_ordered_pairs(position, rank, event_weight)
    if len(distinct_risks) < len(risk):
        reversed_rank = rank.max() - rank
        discordant_count = _count_ordered_pairs(position, reversed_rank, event_weight)
        concordant_count += (pair_count - concordant_count - discordant_count) / 2
    return concordant_count, pair_count


def _count_ordered_pairs(
    position: np.ndarray, rank: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Sum, for both members, weight[i] of pairs with i earlier and ranked higher."""
    # Within a position the ranks rise, so samples of one position never form a pair.
    order = np.lexsort((rank, position))
    totals = np.zeros(len(rank))
    indices = np.arange(len(rank))
    # A radix sort from the highest bit. Each pair is counted at the first bit in which
    # its ranks differ, when both are in one run of equal higher bits, in time order.
    for bit in reversed(range(int(rank.max()).bit_length())):
        prefix = rank[order] >> bit
        is_high = (prefix & 1).astype(bool)
        is_run_start = np.append(True, prefix[1:] >> 1 != prefix[:-1] >> 1)
        starts = indices[is_run_start]
        run = is_run_start.cumsum() - 1
        high_weight = np.where(is_high, weight[order], 0.0)
        weight_so_far = np.cumulative_sum(high_weight, include_initial=True)
        low_so_far = (~is_high).cumsum()
        earlier_high = weight_so_far[:-1] - weight_so_far[starts][run]
        later_low = low_so_far[np.append(starts[1:], len(rank)) - 1][run] - low_so_far
        totals[order] += np.where(is_high, high_weight * later_low, earlier_high)
        order = np.concatenate([order[~is_high], order[is_high]])
    return totals

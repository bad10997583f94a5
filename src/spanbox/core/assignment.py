"""One-to-one matchings of the highest total gain, by shortest augmenting paths."""

import heapq

import numpy as np

from spanbox.core.arrays import Floats, Ints, grouped
from spanbox.core.jit import kernel


def best_pairs(row: Ints, column: Ints, gain: Floats) -> Ints:
    """Which of the given pairs to take. Any row or column may stay alone, and only linked pairs cost time."""
    order, starts = grouped(row, int(row.max(initial=-1)) + 1)
    chosen = _sparse_assignment(starts, column[order], gain[order], int(column.max(initial=-1)) + 1)
    return order[chosen[chosen >= 0]]


@kernel
def _sparse_assignment(starts: Ints, column: Ints, gain: Floats, columns: int) -> Ints:
    """Each row's pair, or -1. Past the real columns, each row has one of its own that stands for staying alone."""
    rows = len(starts) - 1
    pair_of, column_of, row_of = np.full(rows, -1), np.full(rows, -1), np.full(columns + rows, -1)
    row_price, price = np.zeros(rows), np.zeros(columns + rows)
    distance, via_row, via_pair = np.zeros(columns + rows), row_of.copy(), row_of.copy()
    reached_by, settled_by = row_of.copy(), row_of.copy()
    for new in range(rows):
        heap, settled = [(0.0, 0)][:0], [0][:0]
        row, length = new, 0.0
        while row >= 0:
            for pair in range(starts[row], starts[row + 1] + 1):
                is_real = pair < starts[row + 1]
                to = column[pair] if is_real else columns + row
                through = length - (gain[pair] if is_real else 0.0) - row_price[row] - price[to]
                if settled_by[to] != new and (reached_by[to] != new or through < distance[to]):
                    distance[to], reached_by[to] = through, new
                    via_row[to], via_pair[to] = row, pair if is_real else -1
                    heapq.heappush(heap, (through, to))
            length, last = heapq.heappop(heap)
            while settled_by[last] == new:
                length, last = heapq.heappop(heap)
            settled_by[last] = new
            settled.append(last)
            row = row_of[last]
        row_price[new] += length
        for to in settled[:-1]:
            row_price[row_of[to]] += length - distance[to]
            price[to] -= length - distance[to]
        while last >= 0:
            row = via_row[last]
            row_of[last], pair_of[row] = row, via_pair[last]
            column_of[row], last = last, column_of[row]
    return pair_of


@kernel
def full_assignment(gain: Floats) -> Ints:
    """Each row's column in a small table with no more rows than columns.

    Ties fall as in SciPy's `linear_sum_assignment`, on which the reference scores of trackers depend.
    """
    rows, columns = gain.shape
    column_of, row_of, via_row = np.full(rows, -1), np.full(columns, -1), np.full(columns, -1)
    row_price, price, distance = np.zeros(rows), np.zeros(columns), np.empty(columns)
    waiting = np.empty(columns, np.int64)  # the settled columns gather at its end
    for new in range(rows):
        for place in range(columns):
            waiting[place], distance[place] = columns - 1 - place, np.inf
        row, length, left, last = new, 0.0, columns, -1
        while row >= 0:
            nearest, least = 0, np.inf
            for place in range(left):
                to = waiting[place]
                through = length - gain[row, to] - row_price[row] - price[to]
                if through < distance[to]:
                    distance[to], via_row[to] = through, row
                if distance[to] < least or (distance[to] == least and row_of[to] < 0):
                    nearest, least = place, distance[to]
            length, last, left = least, waiting[nearest], left - 1
            waiting[nearest], waiting[left] = waiting[left], last
            row = row_of[last]
        row_price[new] += length
        for to in waiting[left + 1 :]:
            row_price[row_of[to]] += length - distance[to]
            price[to] -= length - distance[to]
        while last >= 0:
            row = row_of[last] = via_row[last]
            column_of[row], last = last, column_of[row]
    return column_of

"""How targets relate across a graph's edges, and which nodes are copies of each other.

For classes the measures are those of Platonov et al., "Characterizing Graph Datasets for Node
Classification: Homophily-Heterophily Dichotomy and Beyond", NeurIPS 2023. They are written in terms
of a task's rows, so that they hold for other targets too. Each is None where it is undefined.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.special import entr

# With fewer, nodes often share their neighbours by chance, as the leaves of one hub do.
TELLING_DEGREE = 3


@dataclass(frozen=True, eq=False)
class Mixing:
    """The targets at the two ends of edges. All is sparse, because classes may be many."""

    matrix: sp.csr_array
    """The symmetric 0/1 adjacency of the nodes that have a target."""
    rows: sp.csr_array
    """Their ``Task.rows``."""
    gaps: sp.csr_array
    """1 where a part of such a row is unknown."""

    @cached_property
    def _degrees(self) -> np.ndarray:
        return np.diff(self.matrix.indptr).astype(float)

    @cached_property
    def _pairs(self) -> sp.csr_array:
        """How many entries join each class to each."""
        return sp.csr_array(self.rows.T @ (self.matrix @ self.rows))

    @cached_property
    def _gaps_nearby(self) -> sp.csr_array:
        return self.matrix @ self.gaps

    def _sums(self, rows: sp.csr_array) -> np.ndarray:
        """Of each column, over the entries whose other end has that column known."""
        return rows.T @ self._degrees - np.ravel((rows * self._gaps_nearby).sum(0))

    def edge_homophily(self) -> float | None:
        """How often a neighbour has a node's class, or one given label of it."""
        total = self._sums(self.rows).sum()
        return float(self._pairs.diagonal().sum() / total) if total else None

    def adjusted_homophily(self) -> float | None:
        """The correlation across edges: the columns' covariances over their variances."""
        counts = self.matrix.nnz - self.gaps.T @ self._degrees - self._sums(self.gaps)
        chance = (self._sums(self.rows) ** 2 / np.maximum(counts, 1)).sum()
        most = self._sums(self.rows * self.rows).sum()
        if most - chance <= 1e-9 * most:
            return None
        return float((self._pairs.diagonal().sum() - chance) / (most - chance))

    def label_informativeness(self) -> float | None:
        """The share of the entropy of a node's class that a neighbour's class removes."""
        ends = self._sums(self.rows)
        if np.count_nonzero(ends) < 2:
            return None
        joint, single = (entr(counts / ends.sum()).sum() for counts in (self._pairs.data, ends))
        return max(0.0, float(2 - joint / single))

    def shuffled(self) -> "Mixing":
        """With the targets dealt to the nodes at random."""
        order = np.random.default_rng(0).permutation(self.rows.shape[0])
        return replace(self, rows=self.rows[order], gaps=self.gaps[order])

    def compatibility(self) -> sp.csr_array:
        """In each row, the shares of that class's neighbours; zeros if it has none."""
        pairs, ends = self._pairs.tocoo(), self.rows.T @ self._degrees
        return sp.csr_array((pairs.data / ends[pairs.row], (pairs.row, pairs.col)), pairs.shape)


def duplicate_groups(
    targets: sp.csr_array, labels: np.ndarray, features: sp.csr_array | None
) -> np.ndarray:
    """A number for each node, which duplicates share.

    Duplicates have equal ``labels`` and the same row of ``targets``, which is not empty. Below
    ``TELLING_DEGREE`` they must have the same ``features`` too, so only those rows are read.
    """
    degrees = np.diff(targets.indptr)
    is_unclear = degrees < TELLING_DEGREE
    is_alone = (labels < 0) | (is_unclear if features is None else degrees == 0)
    keys = [labels, _row_hashes(targets), np.where(is_alone, np.arange(len(labels)), -1)]
    if features is not None:
        keys.append(_row_hashes(features) * is_unclear)
    order = np.lexsort(keys)
    groups = np.empty_like(order)
    groups[order] = np.diff(np.stack(keys)[:, order], prepend=0).any(0).cumsum()
    return groups


def _row_hashes(matrix: sp.csr_array) -> np.ndarray:
    """Integer sums, which unlike those of floats are exact in any order."""
    bits = matrix.data.astype(np.float32).view(np.int32).astype(np.int64)
    weights = np.random.default_rng(0).integers(2**63, size=matrix.shape[1])
    # Round floats end in many zero bits, which would waste those of the product.
    return (
        sp.csr_array((bits + (bits >> 23), matrix.indices, matrix.indptr), matrix.shape) @ weights
    )

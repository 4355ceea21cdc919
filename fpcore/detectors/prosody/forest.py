"""A random forest as plain arrays, stored without pickle and independent of library versions."""

from dataclasses import dataclass

import numpy as np

from fpcore.core.arrays import FloatArray, IntArray

_SCREENING_TREE_COUNT = 40
_EARLY_REJECT_PROBABILITY = 0.3
_BATCH_ROWS = 256


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees in one list. A node's left child follows it."""

    feature_medians: FloatArray
    feature_scales: FloatArray  # the interquartile ranges
    root_indexes: IntArray
    split_features: IntArray  # -1 in a leaf
    node_values: FloatArray  # the split threshold; in a leaf, the fraction of positives
    right_child_offsets: IntArray  # from the node's own index

    def predict_probability(self, features: FloatArray) -> FloatArray:
        """Return the probability of the positive class for each row of `features`."""
        return self._average_trees(features, self.root_indexes)

    def predict_with_early_exit(self, features: FloatArray) -> FloatArray:
        """Return the probabilities, from only the first trees for rows that are far below 0.5."""
        probabilities = self._average_trees(features, self.root_indexes[:_SCREENING_TREE_COUNT])
        is_undecided = probabilities > _EARLY_REJECT_PROBABILITY
        probabilities[is_undecided] = self.predict_probability(features[is_undecided])
        return probabilities

    def _average_trees(self, features: FloatArray, root_indexes: IntArray) -> FloatArray:
        scaled = (features - self.feature_medians) / self.feature_scales
        sums = np.zeros(len(scaled))
        for start in range(0, len(scaled), _BATCH_ROWS):
            batch = slice(start, start + _BATCH_ROWS)
            sums[batch] = self._sum_leaf_values(scaled[batch], root_indexes)
        return sums / len(root_indexes)

    def _sum_leaf_values(self, batch: FloatArray, root_indexes: IntArray) -> FloatArray:
        """Descend all trees for all rows of `batch` at once, and return each row's leaf sum."""
        row_count, feature_count = batch.shape
        flat_batch = batch.astype(np.float32).ravel()
        sums = np.zeros(row_count)
        # One element for each (tree, row) that hasn't reached a leaf.
        rows = np.tile(np.arange(row_count), len(root_indexes))
        nodes = np.repeat(root_indexes, row_count).astype(np.intp)
        while len(nodes):
            columns, values = self.split_features[nodes], self.node_values[nodes]
            is_leaf = columns < 0
            if is_leaf.any():
                sums += np.bincount(rows[is_leaf], values[is_leaf], row_count)
                remaining = np.flatnonzero(~is_leaf)
                rows, nodes = rows[remaining], nodes[remaining]
                columns, values = columns[remaining], values[remaining]
            goes_left = flat_batch[rows * feature_count + columns] <= values
            nodes += np.where(goes_left, 1, self.right_child_offsets[nodes])
        return sums

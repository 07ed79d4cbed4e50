"""Boosted trees: grown by scikit-learn, stored as arrays, and applied with NumPy alone."""

from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from ..stored import Stored

MAX_LEAVES = 32  # a tree's leaves are the bits of one uint32
ALL_LEAVES = np.uint32(2**MAX_LEAVES - 1)
CACHED_CELLS = 2**16  # rows times trees, to apply at once


class Boosting(NamedTuple):
    """How to grow a forest."""

    loss: str = "squared_error"  # one of scikit-learn's. For 'log_loss' the truth is labels 0, 1, 2 and so on.
    rounds: int = 100  # the most, if there are validation rows to stop on
    learning_rate: float = 0.1
    leaves: int = 31
    min_leaf_rows: int = 20
    regularization: float = 1.0
    feature_share: float = 1.0
    patience: int = 10
    seed: int = 0
    bins: int = 255  # of each feature


@cache
def _openmp() -> Any:
    """Looked up once, since finding the loaded libraries takes as long as growing a small forest."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


class Forest(Stored):
    """Each round has a tree for each output. The arrays of splits have an entry for each inner node of any tree."""

    baseline: np.ndarray  # [outputs]
    leaf_values: np.ndarray  # [trees, MAX_LEAVES] from left to right
    split_trees: np.ndarray
    split_features: np.ndarray
    split_thresholds: np.ndarray  # a value above it goes right
    split_missing_left: np.ndarray  # whether NaN goes left
    split_left_leaves: np.ndarray  # a bit for each leaf that going right rules out

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        truth: np.ndarray,
        boosting: Boosting,
        validation: tuple[np.ndarray, np.ndarray] | None = None,
        weights: np.ndarray | None = None,
    ) -> "Forest":
        """`features` is [rows, F] with NaN for missing. With `validation` features and truth, the best round is the last."""
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        stops_early = validation is not None and len(validation[1]) > 0
        booster = (HistGradientBoostingClassifier if boosting.loss == "log_loss" else HistGradientBoostingRegressor)(
            loss=boosting.loss,
            max_iter=max(1, boosting.rounds),
            learning_rate=boosting.learning_rate,
            max_leaf_nodes=min(boosting.leaves, MAX_LEAVES),
            min_samples_leaf=boosting.min_leaf_rows,
            l2_regularization=boosting.regularization,
            max_features=boosting.feature_share,
            max_bins=boosting.bins,
            categorical_features=None,
            early_stopping=stops_early,
            n_iter_no_change=boosting.patience,
            random_state=boosting.seed % 2**32,
        )
        features = np.where(np.isnan(features).all(0), 0, features)  # scikit-learn refuses a feature with no value
        held_out = dict(zip(("X_val", "y_val"), validation, strict=True)) if validation and stops_early else {}
        # Trees this small are not worth splitting among cores. Several forests grow side by side instead.
        with _openmp().limit(limits=1):
            booster.fit(features, truth, weights, **held_out)
        rounds = max(1, int(np.argmax(booster.validation_score_))) if stops_early else booster.n_iter_
        return cls.of(booster, rounds)

    @classmethod
    def of(cls, booster: Any, rounds: int) -> "Forest":
        """scikit-learn has no public view of these trees. A test checks that both predict the same."""
        trees = [tree.nodes for each_round in booster._predictors[:rounds] for tree in each_round]
        sizes = np.array([len(tree) for tree in trees])
        nodes = np.concatenate(trees)
        owners, roots = np.repeat(np.arange(len(trees)), sizes), np.repeat(sizes.cumsum() - sizes, sizes)
        is_leaf = nodes["is_leaf"].astype(bool)
        # Nodes come depth first, so a node's left subtree lies between it and its right child.
        leaves_before = is_leaf.cumsum() - is_leaf
        first_leaf = leaves_before - leaves_before[roots]
        leaf_values = np.zeros((len(trees), MAX_LEAVES), np.float32)
        leaf_values[owners[is_leaf], first_leaf[is_leaf]] = nodes["value"][is_leaf]
        left_leaves = 2 ** first_leaf[roots + nodes["right"]] - 2**first_leaf
        splits = nodes[~is_leaf]
        return cls(
            np.ravel(booster._baseline_prediction).astype(np.float64),
            leaf_values,
            owners[~is_leaf].astype(np.int32),
            splits["feature_idx"].astype(np.int16),
            splits["num_threshold"].copy(),
            splits["missing_go_to_left"].astype(bool),
            left_leaves[~is_leaf].astype(np.uint32),
        )

    @property
    def rounds(self) -> int:
        return len(self.leaf_values) // len(self.baseline)

    @cached_property
    def _reachable_leaves(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """By feature: its thresholds, and the leaves [ranges + 1, trees] that each range between them, or NaN, leaves open."""
        tables = {}
        for feature in np.unique(self.split_features).tolist():
            own = self.split_features == feature
            thresholds = np.unique(np.append(self.split_thresholds[own], np.inf))
            trees, right_leaves = self.split_trees[own], ~self.split_left_leaves[own]
            table = np.full((len(thresholds) + 1, len(self.leaf_values)), ALL_LEAVES)
            np.bitwise_and.at(table, (np.searchsorted(thresholds, self.split_thresholds[own]) + 1, trees), right_leaves)
            table = np.bitwise_and.accumulate(table)
            table[-1], missing_right = ALL_LEAVES, ~self.split_missing_left[own]
            np.bitwise_and.at(table[-1], trees[missing_right], right_leaves[missing_right])
            tables[feature] = thresholds, table
        return tables

    def predict(self, features: np.ndarray) -> np.ndarray:
        """The sum of the trees, [rows, outputs]: a number, or log-odds for labels.

        All trees are applied at once, as in QuickScorer (Lucchese et al. 2015). Each feature rules out some of each
        tree's leaves, and the row lands in the leftmost that remains.
        """
        trees, outputs = len(self.leaf_values), len(self.baseline)
        lookups = [
            (np.searchsorted(thresholds, features[:, feature]), table)  # NaN sorts after infinity
            for feature, (thresholds, table) in self._reachable_leaves.items()
        ]
        sums, size = np.empty((len(features), outputs)), max(1, CACHED_CELLS // trees)
        before_first_leaves = np.arange(trees) * MAX_LEAVES - 1
        for start in range(0, len(features), size):
            batch = slice(start, start + size)
            reachable = np.full((len(sums[batch]), trees), ALL_LEAVES)
            for ranges, table in lookups:
                reachable &= table.take(ranges[batch], axis=0)
            leaves = np.bitwise_count(reachable ^ (reachable - np.uint32(1))) + before_first_leaves
            sums[batch] = self.leaf_values.take(leaves).reshape(len(leaves), -1, outputs).sum(1, dtype=np.float64)
        return sums + self.baseline

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """[rows, labels], of a forest grown with 'log_loss'."""
        logits = self.predict(features)
        if logits.shape[1] == 1:
            logits = np.column_stack([np.zeros(len(logits)), logits])
        return softmax(logits)


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))

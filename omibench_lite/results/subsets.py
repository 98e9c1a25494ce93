"""Contrasts between subsets of blocks: arithmetic on one store of scores."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from math import comb

import pandas as pd

from ..utils.tables import Table, make_table
from ..utils.validation import check_blocks, check_choice
from .captions import describe_direction, describe_panel
from .estimate import Estimate
from .intervals import ScoreKey, Weights
from .score_store import Result, ScoreStore, list_blocks

#: All subsets of this many blocks take 4,096 fits for each split.
MAX_EXHAUSTIVE_BLOCKS = 12

type BlockNames = Iterable[str]


class Subsets(Result):
    """The scores of one workflow on subsets of blocks, and contrasts between them.

    In every contrast, positive means that the block helps. A subset is fitted when it
    is first needed, and only once. If some of a study's samples lack a block, all of
    them train, and a contrast is scored on those that have the blocks of its models.

    See :doc:`/notebooks/06_ablation_addition`.

    Args:
        scores: The store of scores, which an evaluation function provides.
        name: The workflow's name.
        blocks: The names of all the blocks.
        keep: The blocks that are in every subset.

    Raises:
        ValueError: If ``keep`` names an unknown block, or all the blocks.
    """

    def __init__(
        self, scores: ScoreStore, name: str, blocks: list[str], keep: BlockNames = ()
    ) -> None:
        self.source = scores
        self.name = name
        self.all_blocks = tuple(blocks)
        self.keep = check_blocks("keep", keep, blocks)
        self.blocks = tuple(block for block in blocks if block not in self.keep)
        if not self.blocks:
            raise ValueError(f"keep must leave a block to assess; got {self.keep}.")

    def score(self, blocks: BlockNames) -> float:
        """Score one subset, on the same samples as :meth:`table`.

        Args:
            blocks: The blocks to use beside any kept ones; ``[]`` is none.

        Returns:
            The score.

        Raises:
            ValueError: If a block is unknown.
        """
        source = self.source.restrict_to_measured(self.all_blocks)
        return source.get_score(self.make_key(blocks))

    def table(self) -> Table:
        """Score every subset, on the samples that have all the blocks.

        Returns:
            A ``score`` for each subset.

        Raises:
            ValueError: If there are more than 12 blocks.
        """
        keys = [self.make_key(subset) for subset in self._list_subsets(self.blocks)]
        source = self.source.restrict_to_measured(self.all_blocks)
        source.require(keys)
        scores = {describe_panel(k.blocks, "none"): source.get_score(k) for k in keys}
        frame = pd.Series(scores).rename_axis("blocks").to_frame("score")
        direction = describe_direction(source.metric)
        caption = f"{source.label} of {self.name}; {direction}. {source.design}"
        return make_table(frame, caption)

    def alone(self) -> Table:
        """Estimate what each block gives by itself, against only the kept blocks.

        Returns:
            ``estimate``, ``low``, ``high`` and ``se`` for each block.
        """
        rows = {block: self.make_weights([block], []) for block in self.blocks}
        return self._tabulate(f"Alone, against {self.panel([])}", rows)

    def addition(self, baseline: BlockNames = ()) -> Table:
        """Estimate what each other block adds to some blocks.

        Args:
            baseline: The blocks to add to.

        Returns:
            ``estimate``, ``low``, ``high`` and ``se`` for each other block.

        Raises:
            ValueError: If ``baseline`` names an unknown block, or all the blocks.
        """
        baseline = check_blocks("baseline", baseline, self.all_blocks)
        others = [block for block in self.blocks if block not in baseline]
        if not others:
            raise ValueError(f"baseline must leave a block to add; got {baseline}.")
        rows = {block: self.make_addition_weights(block, baseline) for block in others}
        return self._tabulate(f"Addition, against {self.panel(baseline)}", rows)

    def ablation(self) -> Table:
        """Estimate what is lost by refitting the full model without each block.

        Returns:
            ``estimate``, ``low``, ``high`` and ``se`` for each block.
        """
        rows = {
            block: self.make_addition_weights(block, self.blocks)
            for block in self.blocks
        }
        contrast = "Ablation, all blocks against a refit without the block"
        return self._tabulate(contrast, rows)

    def shapley(self) -> Table:
        """Average each block's addition over every order of adding the blocks.

        Returns:
            ``estimate``, ``low``, ``high`` and ``se`` for each block.

        Raises:
            ValueError: If there are more than 12 blocks.
        """
        block_count = len(self.blocks)
        rows: dict[str, dict[ScoreKey, float]] = {block: {} for block in self.blocks}
        for block in self.blocks:
            others = [other for other in self.blocks if other != block]
            for subset in self._list_subsets(others):
                divisor = block_count * comb(block_count - 1, len(subset))
                for key, sign in self.make_addition_weights(block, subset).items():
                    rows[block][key] = sign / divisor
        contrast = "Shapley, addition averaged over every order of the blocks"
        return self._tabulate(contrast, rows)

    def contrast(self, block: str, baseline: BlockNames | None = None) -> Estimate:
        """Estimate one block's addition, with its value in each replicate or split.

        Args:
            block: The block to add.
            baseline: The blocks to add it to. The default, all others, is its ablation.

        Returns:
            The gain with its confidence interval.

        Raises:
            ValueError: If a block is unknown, or ``baseline`` holds ``block``.
        """
        weights, quantity = self._define_contrast(block, baseline)
        source = self.source.restrict_to_measured(list_blocks(weights))
        return source.estimate(weights, quantity)

    def compare(self, first: BlockNames, second: BlockNames) -> Estimate:
        """Estimate how much better one panel of blocks does than another.

        Args:
            first: The blocks of one panel.
            second: The blocks of the other.

        Returns:
            The paired difference, which is positive if ``first`` is better.

        Raises:
            ValueError: If a block is unknown, or the panels are the same.
        """
        weights = self.make_weights(first, second)
        first_name, second_name = (describe_panel(key.blocks) for key in weights)
        quantity = (
            f"{first_name} against {second_name}: the {self._describe_change()}; "
            "positive means that the first is better."
        )
        source = self.source.restrict_to_measured(list_blocks(weights))
        return source.estimate(weights, quantity)

    def panel(self, blocks: BlockNames) -> str:
        """Name a model by its blocks.

        Args:
            blocks: The blocks beside any kept ones.

        Returns:
            The names, the kept ones included, as in ``"clinical + rna"``.
        """
        return describe_panel(self.make_key(blocks).blocks)

    def make_weights(self, first: BlockNames, second: BlockNames) -> Weights:
        """Return the combination of scores that is positive if ``first`` is better.

        :meta private:

        Raises:
            ValueError: If the two panels are the same.
        """
        first_key = self.make_key(first)
        second_key = self.make_key(second)
        if first_key == second_key:
            raise ValueError(
                f"The two panels must differ; both are {list(first_key.blocks)}."
            )
        sign = self.source.metric.sign
        return {first_key: sign, second_key: -sign}

    def _define_contrast(
        self, block: str, baseline: BlockNames | None
    ) -> tuple[Weights, str]:
        check_choice("block", block, self.blocks)
        name = "Ablation" if baseline is None else "Addition"
        if baseline is None:
            baseline = [other for other in self.blocks if other != block]
        baseline = check_blocks("baseline", baseline, self.all_blocks)
        if block in baseline:
            raise ValueError(f"baseline must not hold the block; got {baseline}.")
        contrast = f"{name} of {block}, against {self.panel(baseline)}"
        return self.make_addition_weights(block, baseline), self._describe_contrast(
            contrast
        )

    def make_addition_weights(self, block: str, baseline: Sequence[str]) -> Weights:
        """Return the combination of scores for adding ``block`` to ``baseline``.

        :meta private:
        """
        others = [other for other in baseline if other != block]
        return self.make_weights([*others, block], others)

    def make_key(self, blocks: BlockNames) -> ScoreKey:
        """Return the key of the model with these blocks and the kept ones.

        :meta private:
        """
        selected = check_blocks("blocks", blocks, self.all_blocks) + self.keep
        return ScoreKey(self.name, tuple(b for b in self.all_blocks if b in selected))

    def _list_subsets(self, blocks: Sequence[str]) -> list[tuple[str, ...]]:
        block_count = len(self.blocks)
        if block_count > MAX_EXHAUSTIVE_BLOCKS:
            raise ValueError(
                f"All subsets of {block_count} blocks take {2**block_count:,} fits a "
                f"split; the limit is {MAX_EXHAUSTIVE_BLOCKS} blocks. Use ablation(), "
                "alone() or addition(), or put some blocks in keep."
            )
        return list_subsets(blocks)

    def _describe_change(self) -> str:
        direction = "rise" if self.source.metric.greater_is_better else "fall"
        return f"{direction} in {self.source.label} of {self.name}"

    def _describe_contrast(self, contrast: str) -> str:
        sentence = (
            f"{contrast}: the {self._describe_change()} due to the block; positive "
            "means that it helps."
        )
        if self.keep:
            sentence += f" Every model holds {describe_panel(self.keep)}."
        return sentence

    def _tabulate(self, contrast: str, rows: Mapping[str, Weights]) -> Table:
        return self.source.tabulate_contrasts(rows, self._describe_contrast(contrast))

    def __repr__(self) -> str:
        return (
            f"Subsets of {', '.join(self.blocks)}: {self.source.label} of {self.name}."
            f"\n{self.source.design}"
        )


def list_subsets(blocks: Sequence[str]) -> list[tuple[str, ...]]:
    """Return every subset of ``blocks``, the smallest first."""
    sizes = range(len(blocks) + 1)
    return [subset for size in sizes for subset in combinations(blocks, size)]

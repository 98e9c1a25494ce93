"""Draw the figure of the README."""

from pathlib import Path

import seaborn as sns

import omibench_lite as ob
from omibench_lite.course import setup

OUTPUT_PATH = Path(__file__).resolve().parents[1] / "_static" / "readme.png"


def main() -> None:
    setup()
    scenario = ob.BASELINE.vary(latent_corr={("A", "B"): 0.9})
    train, test = scenario.train_test(1000, 1000, random_state=0)
    subsets = ob.evaluate_subsets(train, ob.EarlyIntegration(), test=test)
    ax = ob.plots.intervals(
        {"the block alone": subsets.alone(), "added to the others": subsets.ablation()}
    )
    ax.set(ylabel="Block", title="A and B predict well, but each can replace the other")
    sns.move_legend(ax, "lower right")
    ax.figure.savefig(OUTPUT_PATH, dpi=110)


if __name__ == "__main__":
    main()

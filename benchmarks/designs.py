"""Study designs for the measurements of coverage and power.

A design is named setting-samples-outcome-strategy, and has a strong, a weak and a
null block. The setting "real" puts a simulated outcome on real feature matrices, and
needs OMIBENCH_STUDIES_DIR.
"""

import os
from functools import cache

import numpy as np
import pandas as pd

import omibench_lite as ob

from . import studies

BLOCKS = ["strong", "weak", "null"]
STRATEGIES = {
    "early": ob.EarlyIntegration(),
    "intermediate": ob.IntermediateIntegration(),
    "late": ob.LateIntegration(),
    "blockwise": ob.BlockwiseRidge(),
    "factor": ob.FactorIntegration(),
    "sparse": ob.SparseMixedModel(),
}
METRICS = {
    "continuous": ["mse", "rmse", "mae", "r2"],
    "classes": ["log_loss", "brier", "auc", "accuracy", "balanced_accuracy"],
    "survival": ["c_index", "uno_c", "integrated_brier"],
}


def make_setting(sizes, rho, signal=(0.9, 0.3, 0.0), **options):
    sizes, signal = (dict(zip(BLOCKS, v, strict=True)) for v in (sizes, signal))
    return ob.Scenario(sizes, signal, rho, **options)


SETTINGS = {
    "few": make_setting((8, 8, 8), 0.75),
    "single": make_setting((1, 1, 1), 0.9, (0.6, 0.3, 0)),
    "many": make_setting((10, 200, 500), 0.2),
    "diffuse": make_setting((400, 100, 20), 0.05),
    "unequal": make_setting((3, 30, 12), 0.5, (1.2, 0.4, 0)),
    "shared": make_setting(
        (20, 300, 150), 0.3, (0.7, 0.4, 0), latent_corr={("strong", "weak"): 0.6}
    ),
    "markers": make_setting((100, 60, 100), 0.3, (0, 0.4, 0)).add(
        ob.SparseSignal({"strong": 2}, signal=0.6)
    ),
    "messy": make_setting((6, 40, 120), 0.4, (0.8, 0.35, 0)).add(
        ob.NoiseFeatures({"strong": 30}),
        ob.MissingValues({"weak": 0.2}),
        ob.Curvature({"strong": 0.3}),
    ),
}
OUTCOMES = {
    "continuous": lambda s: s,
    "binary": lambda s: s.vary(prevalence=0.4),
    "rare": lambda s: s.vary(prevalence=0.1),
    "survival": lambda s: s.vary(event_share=0.5),
    "censored": lambda s: s.vary(event_share=0.15),
    "grouped": lambda s: s.add(ob.RepeatedMeasures(3, 0.6)),
    "clustered": lambda s: s.add(ob.RepeatedMeasures(8, 0.4)),
    "families": lambda s: s.vary(prevalence=0.4).add(ob.RepeatedMeasures(4, 0.4)),
}


@cache
def load_real_blocks():
    """Two halves of a miRNA matrix, and proteins, of the same tumours."""
    blocks = studies.load_linkedomics_brca(os.environ["OMIBENCH_STUDIES_DIR"]).blocks
    mirna = blocks["mirna"].loc[:, blocks["mirna"].std() > 0]
    tables = [blocks["protein"], mirna.iloc[:, ::2], mirna.iloc[:, 1::2]]
    return dict(zip(BLOCKS, tables, strict=True))


def make_real_signal(table, seed, features=30):
    """A standardised weighted sum of some of a table's features."""
    chosen = table.sample(features, axis=1, random_state=seed)
    z = ((chosen - chosen.mean()) / chosen.std()).fillna(0)
    total = z @ np.random.default_rng(seed).normal(size=features)
    return total / total.std()


class Design:
    def __init__(self, name):
        setting, sample_count, outcome, strategy = name.split("-")
        self.is_real = setting == "real"
        self.sample_count = int(sample_count)
        self.model = STRATEGIES[strategy]
        self.scenario = OUTCOMES[outcome](SETTINGS.get(setting, ob.BASELINE))
        self.metrics = METRICS[self.scenario.outcome_type.name]

    def draw(self, n_train, n_test, seed):
        if not self.is_real:
            return self.scenario.train_test(n_train, n_test, seed)
        blocks = load_real_blocks()
        generator = np.random.default_rng(seed)
        y = make_real_signal(blocks["strong"], 0) + 0.5 * make_real_signal(
            blocks["weak"], 1
        )
        y += generator.normal(size=len(y))
        everyone = ob.Study(
            blocks, pd.Series(y > 0.4 if self.scenario.prevalence else y)
        )
        rows = generator.permutation(len(y))
        return everyone.take(rows[:n_train]), everyone.take(rows[n_train:][:n_test])

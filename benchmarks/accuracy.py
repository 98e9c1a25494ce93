"""How the strategies compare on real studies, under the default cross-validation.

Usage: python -m benchmarks.accuracy. All but the first study need OMIBENCH_STUDIES_DIR.
"""

import logging
import os

import pandas as pd

import omibench_lite as ob

from . import studies

STRATEGIES = {
    "early": ob.EarlyIntegration(),
    "intermediate": ob.IntermediateIntegration(),
    "late": ob.LateIntegration(),
    "blockwise": ob.BlockwiseRidge(),
    "factor": ob.FactorIntegration(),
    "sparse mixed": ob.SparseMixedModel(),
}


def load_studies():
    """Yield each study's name, the study and its metric."""
    yield "Alzheimer's", ob.datasets.alzheimers(), "log_loss"
    root = os.environ.get("OMIBENCH_STUDIES_DIR")
    if root:
        yield "labour", studies.load_labour_onset(root), "rmse"
        yield "breast subtypes", studies.load_breast_subtypes(root), "log_loss"
        yield "LinkedOmics", studies.load_linkedomics_brca(root), "log_loss"


def main():
    logging.disable()
    scores = {}
    for name, study, metric in load_studies():
        comparison = ob.compare_strategies(study, STRATEGIES, metric)
        scores[f"{name}, {metric}"] = comparison.table()["estimate"]
    print(pd.DataFrame(scores).T.round(3).to_string())


if __name__ == "__main__":
    main()

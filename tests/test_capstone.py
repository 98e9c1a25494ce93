"""Lesson 21's checkers accept any sound repair, made in place or on a copy."""

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from lesson_format import NOTEBOOKS, is_in_solution, read_lesson, strip_magic

TOOLS = """
from sklearn.linear_model import LassoCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

def make_rivals(**options):
    return {"early": ob.EarlyIntegration(**options),
            "intermediate": ob.IntermediateIntegration(**options)}

def make_refit_gain(block, model, others=None):
    def estimate_gain(train, test):
        rest = [b for b in train.blocks if b != block] if others is None else others
        def compute_error(blocks):
            model.fit(train.X[blocks], train.y)
            return mean_squared_error(test.y, model.predict(test.X[blocks]))
        return compute_error(rest) - compute_error([*rest, block])
    return estimate_gain

def compute_normal_interval(scores):
    d = scores["equal"] - scores["weighted"]
    low, high = d.mean() - 1.96 * d.sem(), d.mean() + 1.96 * d.sem()
    return pd.Series({"estimate": d.mean(), "low": low, "high": high})

def estimate_permutation_gain(train, test):
    model = ob.EarlyIntegration().fit(train.X, train.y)
    return ob.permute_blocks(model, test).estimate["rna"]

def make_workflow(k, learner):
    def predict(train, test):
        sites, new = (s.blocks["methylation"].to_numpy() for s in (train, test))
        steps = StandardScaler(), SelectKBest(f_regression, k=k), learner
        return make_pipeline(*steps).fit(sites, train.y).predict(new)
    return predict

def estimate_rmse_gain(train, test):
    subsets = ob.evaluate_subsets(train, ob.EarlyIntegration(), "rmse", test=test)
    return subsets.contrast("rna").estimate

ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 3, 6)))
quiet = cohort.vary(rho=0.85, noise_sd=0.85)
"""
IN_PLACE = {
    "EarlyIntegration(penalties=[0.01])": "EarlyIntegration()",
    'np.sqrt(errors["equal"] ** 2 + errors["weighted"] ** 2)': (
        '(scores["equal"] - scores["weighted"]).sem()'
    ),
    "return mean_squared_error(test.y, model.predict(without)) - full": (
        'rest = ["protein", "metabolite"]\n'
        "    model.fit(train.X[rest], train.y)\n"
        "    return mean_squared_error(test.y, model.predict(test.X)) - full"
    ),
    "rho=0.85,\n        noise_sd=0.85,": "",
    "return scorer(": "return -scorer(",
    "SelectKBest(f_regression, k=20).fit_transform(sites, fibrosis)": (
        "SelectKBest(f_regression, k=20)"
        ".fit(sites[: len(train)], train.y).transform(sites)"
    ),
}
PARTS = [
    "rivals",
    "estimate_weight_gain",
    "estimate_rna_gain",
    "panels",
    "estimate_metabolite_gain",
    "predict_signature",
]


def run_lesson(repairs):
    namespace = {}
    options = ("display.width", "display.max_columns")
    with (
        pytest.MonkeyPatch.context() as patch,
        plt.rc_context(),
        pd.option_context({name: pd.get_option(name) for name in options}),
    ):
        patch.setattr(plt, "show", lambda: plt.close("all"))
        patch.delenv("OMIBENCH_STRICT", raising=False)
        for cell in read_lesson(NOTEBOOKS / "21_capstone.py").cells:
            is_claim = "claim(" in cell.source
            if cell.cell_type == "code" and not is_in_solution(cell) and not is_claim:
                source = cell.source.replace("REPLICATES = 60", "REPLICATES = 20")
                for before, after in repairs.items():
                    source = source.replace(before, after)
                if not source.startswith("%%check_settings"):
                    exec(strip_magic(source), namespace)
    return namespace


@pytest.fixture(scope="module")
def lesson():
    namespace = run_lesson({})
    exec(TOOLS, namespace)
    return namespace


@pytest.mark.parametrize(
    ("number", "answer", "is_sound"),
    [
        *((k, part, False) for k, part in enumerate(PARTS, start=1)),
        (1, "make_rivals()", True),
        (1, "make_rivals(penalties=np.logspace(-2, 3, 20))", True),
        (1, "make_rivals(penalties=[1, 10, 100])", True),
        (1, "make_rivals(penalties=np.logspace(-4, 4, 9))", True),
        (1, "make_rivals(learner=RidgeCV(ob.PENALTIES))", True),
        (1, "make_rivals(penalties=[0.01])", False),
        (1, "make_rivals(penalties=[0.01, 0.1, 1])", False),
        (2, "compute_normal_interval", True),
        (2, "lambda s: summarize_gains(s.weighted - s.equal)", False),
        (3, "make_refit_gain('rna', ob.EarlyIntegration())", True),
        (3, "make_refit_gain('rna', ridge)", True),
        (3, "make_refit_gain('rna', RidgeCV(ob.PENALTIES))", True),
        (3, "make_refit_gain('rna', ridge, ['metabolite'])", False),
        (3, "estimate_permutation_gain", False),
        (3, "lambda train, test: 0", False),
        (3, "lambda train, test: make_refit_gain('rna', ridge)(train, train)", False),
        (3, "estimate_rmse_gain", False),
        (4, "dict(present=quiet, larger=panels['larger'])", True),
        (4, "dict(panels, larger=panels['larger'].vary(noise_sd=1))", False),
        (5, "lambda *pair: -estimate_metabolite_gain(*pair)", True),
        (5, "make_refit_gain('metabolite', ridge)", True),
        (5, "make_refit_gain('rna', ridge)", False),
        (6, "make_workflow(20, RidgeCV())", True),
        (6, "make_workflow(10, LassoCV())", True),
        (6, "lambda train, test: test.X['methylation'].iloc[:, 0]", False),
        (6, "make_workflow('all', RidgeCV())", False),
        (6, "lambda train, test: np.full(len(test), train.y.mean())", False),
    ],
)
def test_checker_accepts_only_sound_repairs(lesson, number, answer, is_sound):
    objection = lesson[f"exercise_{number}"].objection(eval(answer, lesson))
    assert (objection is None) == is_sound, objection


def test_checkers_accept_repairs_in_place():
    names = run_lesson(IN_PLACE)
    for k, part in enumerate(PARTS, start=1):
        assert names[f"exercise_{k}"].objection(names[part]) is None

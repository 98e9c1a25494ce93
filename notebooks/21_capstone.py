# %% [markdown]
# # Capstone: repair a benchmark
#
# A liver clinic is about to spend its budget on a new cohort, on the strength of the short report below.
# The code runs, the results have intervals, and the recommendations are clear.
# Would you sign it off?
#
# You should not, because each of its six findings rests on a different fault.
# Your job is to find each fault, repair it, and see what is left of the recommendation.
#
# ## Objectives
#
# - Review an analysis whose faults nobody has pointed out.
# - Choose a check that turns a suspicion into evidence.
# - Repair a comparison, and rewrite its conclusion to fit the result.
#
# **Before you start:** [lesson 3](03_strategies.ipynb) to [lesson 8](08_diagnostics.ipynb).
# **Time:** 20 minutes to read the report, and 60 more for the exercises.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import RidgeCV
from sklearn.metrics import get_scorer, mean_squared_error

import omibench_lite as ob
from omibench_lite.course import Exercise, setup

setup()

# %%
# Settings
SEED = 0
REPLICATES = 60  # simulated cohorts behind each finding: 10 to 100

# %% [markdown]
# ## The report
#
# *Read it as a referee would, and note your suspicions as you go.
# We wrote it for this lesson, and everything from here to the exercises is in its authors' voice.*
#
# ### Aim and design
#
# Scarring of the liver, or fibrosis, is graded from a needle biopsy.
# We want to predict the fibrosis score from a blood sample, so that fewer patients need the needle.
# Before we recruit, we must choose the assays and the way to combine them, so we simulated the planned cohort with three candidate assays.
#
# | Block | What it measures |
# |---|---|
# | `protein` | 8 plasma proteins that rise as scar tissue is laid down |
# | `rna` | 12 blood transcripts from the same pathway |
# | `metabolite` | 2 bile acids, which reflect how well the liver works |

# %%
cohort = ob.Scenario(
    sizes={"protein": 8, "rna": 12, "metabolite": 2},
    signal={"protein": 0.5, "rna": 0.5, "metabolite": 0.4},
    latent_corr={("protein", "rna"): 0.97},
    rho=0.75,
    noise_sd=1.0,
)

# %% [markdown]
# Each [replicate](../book/glossary.md#Replicate) is one simulated cohort, with 100 patients for training and 100 for testing.
# [`ob.benchmark`](../book/api.md#ob.benchmark) scores strategies on these cohorts, and `cohorts` holds the same ones for our own code.

# %%
cohorts = [
    cohort.train_test(100, 100, random_state=SEED, replicate=replicate)
    for replicate in range(REPLICATES)
]


def compute_mse(scenario, strategies, replicates, seed):
    result = ob.benchmark(
        scenario,
        strategies,
        n_train=100,
        n_test=100,
        replicates=replicates,
        metric="mse",
        random_state=seed,
    )
    return result.scores


# %% [markdown]
# We give every finding as a **gain**: the fall in the test mean squared error (MSE), in squared points of the fibrosis score.
# `summarize_gains` turns the gains of the replicates into their mean and its 95% confidence interval.


# %%
def make_interval(estimate, se, count):
    half_width = stats.t.ppf(0.975, count - 1) * se
    low = estimate - half_width
    high = estimate + half_width
    return pd.Series({"estimate": estimate, "low": low, "high": high})


def summarize_gains(gains):
    return make_interval(np.mean(gains), stats.sem(gains), len(gains))


report = {}

# %% [markdown]
# ### Finding 1: Intermediate integration beats early integration
#
# We compared one ridge regression on all the features with a stack of one ridge regression for each assay.

# %%
rivals = {
    "early": ob.EarlyIntegration(penalties=[0.01]),
    "intermediate": ob.IntermediateIntegration(),
}

# %%
by_strategy = compute_mse(cohort, rivals, REPLICATES, SEED)
report[1] = summarize_gains(
    by_strategy["early"] - by_strategy["intermediate"]
)

report[1].round(3)

# %%
claim(report[1].low > 0, "Intermediate integration beats early integration")

# %% [markdown]
# Modelling each assay by itself evidently respects the biology better than pooling them does.
#
# ### Finding 2: Weights make no difference to late integration
#
# Our partner hospitals run each assay in a different laboratory and cannot pool the raw data, so they will average three predictions.
# We asked whether that average should give the proteins and transcripts more weight than the bile acids.


# %%
def estimate_weight_gain(scores):
    means = scores.mean()
    errors = scores.sem()
    se = np.sqrt(errors["equal"] ** 2 + errors["weighted"] ** 2)
    return make_interval(
        means["equal"] - means["weighted"], se, len(scores)
    )


# %%
weights = {"protein": 3, "rna": 3, "metabolite": 2}
rules = {
    "equal": ob.LateIntegration(rule="mean"),
    "weighted": ob.LateIntegration(rule=weights),
}
by_rule = compute_mse(cohort, rules, REPLICATES, SEED)
report[2] = estimate_weight_gain(by_rule)
report[2].round(3)

# %%
claim(
    report[2].low < 0 < report[2].high,
    "Weights make no difference to late integration",
)

# %% [markdown]
# We see no reason to complicate the partners' protocol.
#
# ### Finding 3: The transcripts are essential
#
# RNA needs special tubes and a freezer at every hospital, so we asked whether the cohort could do without it.
# We measured the error of early integration with and without the transcripts.


# %%
def estimate_rna_gain(train, test):
    model = ob.EarlyIntegration().fit(train.X, train.y)
    without = test.X.copy()
    without["rna"] = 0.0
    full = mean_squared_error(test.y, model.predict(test.X))
    return mean_squared_error(test.y, model.predict(without)) - full


# %%
report[3] = summarize_gains([estimate_rna_gain(*pair) for pair in cohorts])
report[3].round(3)

# %%
claim(report[3].low > 0.1, "The transcripts are essential")

# %% [markdown]
# Transcripts respond sooner than proteins do, and clearly carry information that the proteins lack.
#
# ### Finding 4: More transcripts pay
#
# The supplier offers a panel of 48 transcripts from the pathway, in place of our 12.
# We simulated a cohort with each, to learn what the extra transcripts are worth.

# %%
panels = {
    "present": cohort,
    "larger": ob.Scenario(
        sizes={"protein": 8, "rna": 48, "metabolite": 2},
        signal={"protein": 0.5, "rna": 0.5, "metabolite": 0.4},
        latent_corr={("protein", "rna"): 0.97},
        rho=0.85,
        noise_sd=0.85,
    ),
}

# %%
early = {"early": ob.EarlyIntegration()}
fall = compute_mse(
    panels["present"], early, REPLICATES, SEED
) - compute_mse(panels["larger"], early, REPLICATES, SEED)
report[4] = summarize_gains(fall["early"])
report[4].round(3)

# %%
claim(report[4].low > 0.1, "More transcripts pay")

# %% [markdown]
# Four times as many transcripts give a fuller picture of the pathway.
#
# ### Finding 5: The bile acids do harm
#
# We fitted early integration with and without the metabolites, and evaluated both models with a standard scikit-learn scorer.


# %%
def estimate_metabolite_gain(train, test):
    def compute_error(blocks):
        model = ob.EarlyIntegration().fit(train.X[blocks], train.y)
        scorer = get_scorer("neg_mean_squared_error")
        return scorer(model, test.X[blocks], test.y)

    others = ["protein", "rna"]
    return compute_error(others) - compute_error([*others, "metabolite"])


# %%
report[5] = summarize_gains(
    [estimate_metabolite_gain(*pair) for pair in cohorts]
)
report[5].round(3)

# %%
claim(report[5].high < 0, "The bile acids do harm")

# %% [markdown]
# With so few patients, a third assay presumably leads the model to overfit.
#
# ### Finding 6: A methylation signature predicts fibrosis
#
# Finally we simulated a DNA methylation array of 1,000 weakly informative sites.
# We reduced it to a signature of 20 sites, fitted that to the training patients, and compared it with predicting their mean score for everyone.


# %%
def predict_signature(train, test):
    sites = np.vstack([s.blocks["methylation"] for s in (train, test)])
    fibrosis = np.concatenate([train.y, test.y])
    top = SelectKBest(f_regression, k=20).fit_transform(sites, fibrosis)
    model = RidgeCV(ob.PENALTIES).fit(top[: len(train)], train.y)
    return model.predict(top[len(train) :])


# %%
with_array = cohort.vary(
    sizes={"methylation": 1000},
    signal={"methylation": 0.2},
    rho={"methylation": 0.02},
)
arrays = [
    with_array.train_test(100, 100, random_state=SEED, replicate=replicate)
    for replicate in range(REPLICATES)
]


# %%
def compute_gain_over_mean(workflow, train, test):
    of_mean = np.mean((test.y - train.y.mean()) ** 2)
    return of_mean - np.mean((test.y - workflow(train, test)) ** 2)


report[6] = summarize_gains(
    [compute_gain_over_mean(predict_signature, *pair) for pair in arrays]
)
report[6].round(3)

# %%
claim(report[6].low > 0.1, "A methylation signature predicts fibrosis")

# %% [markdown]
# A signature this short could later be turned into a cheap targeted assay.
#
# ### Recommendations
#
# The figure gathers the six gains.
# A point to the right of the vertical line favours the choice that is named beside it.

# %%
choices = {
    1: "1. intermediate",
    2: "2. weights",
    3: "3. transcripts",
    4: "4. larger panel",
    5: "5. bile acids",
    6: "6. signature",
}
gains = pd.DataFrame(report).T.rename(index=choices)
significant_count = ((gains.low > 0) | (gains.high < 0)).sum()

# %% alt="Six gains with intervals. Findings 1, 3, 4 and 6 lie clearly above zero, finding 5 lies below zero, and the interval of finding 2 includes zero." caption="The six findings of the report, with 95% intervals over replicates."
ax = ob.plots.intervals(gains)
ax.set_title(f"{significant_count} of the 6 intervals exclude zero")
ax.set_xlabel("Gain: fall in test MSE (points²)")
plt.show()

# %% [markdown]
# 1. Analyse the cohort by intermediate integration.
# 2. Let the partner hospitals use equal weights.
# 3. Collect RNA from every patient.
# 4. Buy the panel of 48 transcripts.
# 5. Stop measuring the bile acids.
# 6. Buy the methylation array.

# %% [markdown]
# ## Exercises
#
# Now review the report, taking the findings in any order.
# For each, write down what you suspect, and run a check that would show it.
# Then change as little as you can, so that the code answers the question that the authors asked.
#
# The first cell of each finding defines one dictionary or function, and the fault is somewhere in that cell.
# Repair it where it stands and run the cells below it again, or repair a copy down here.
# Either way, give the repaired dictionary or function itself as `answer`, as in `answer = rivals`.
# The checker tries it out, so any sound repair passes.
#
# If you are stuck, unfold the hint, which suggests a check but does not name the fault.
#
# ### Exercise 21.1: Does intermediate integration win?
#
# Give a repaired `rivals`.
# Which strategy is ahead afterwards?
#
# <details><summary>Hint</summary>
#
# How far is each column of `by_strategy` from `cohort.best_score("mse")`, the Bayes risk?
# Then set the two strategies' `get_params()` side by side.
#
# </details>


# %%
def check_tuning(given):
    usual = {name: type(model)() for name, model in rivals.items()}
    expected = compute_mse(cohort, usual, 30, SEED).mean()
    excess = compute_mse(cohort, given, 30, SEED).mean() - expected
    return (excess.abs() < 0.04).all() or "A strategy is still held back."


weak = {name: ob.EarlyIntegration(penalties=[0.01]) for name in rivals}
exercise_1 = Exercise(check_tuning, "Give a dict.", wrong=[(weak, "Tune.")])

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
grid = [0.01, 0.1, 1, 10, 100, 1000]
answer = {
    "early": ob.EarlyIntegration(penalties=grid),
    "intermediate": ob.IntermediateIntegration(penalties=grid),
}
fair = compute_mse(cohort, answer, REPLICATES, SEED)
lead = summarize_gains(fair["early"] - fair["intermediate"])
lead.to_frame("gain").T.round(3)

# %%
claim(lead.high < 0, "the whole interval lies below zero")
claim(-lead.estimate < report[1].estimate / 2, "by much less than")
narrow = {
    name: type(model)(penalties=[0.01, 0.1, 1])
    for name, model in rivals.items()
}
claim(exercise_1.objection(narrow) is not None, "is equal but not fair")

# %% [markdown]
# **The tuning was unequal.**
# Early integration was held to one tiny penalty, so it overfitted, while intermediate integration chose its penalties from the whole default grid.
#
# When both search the same grid, the result reverses: the whole interval lies below zero, so early integration is ahead, though by much less than the report had it behind.
# Deleting `penalties=[0.01]` is just as sound.
# A shared grid that stops at 1 is equal but not fair, since it leaves out the strong penalties that a model of all 22 features needs.
#
# ### Exercise 21.2: Do the weights matter?
#
# Give a repaired `estimate_weight_gain`, which takes a table like `by_rule` and returns an estimate with its interval.
#
# <details><summary>Hint</summary>
#
# Plot one column of `by_rule` against the other.
# In how many replicates does each rule win?
#
# </details>


# %%
def check_interval(given):
    expected = summarize_gains(3 * (by_rule["equal"] - by_rule["weighted"]))
    error = (given(3 * by_rule) - expected).abs().max(skipna=False)
    return error < (expected["high"] - expected["low"]) / 10


hint = "Give a function that returns a 95% interval for this gain."
exercise_2 = Exercise(check_interval, hint, wrong=[(np.mean, hint)])

# %%
answer = None
exercise_2.check(answer)


# %%
# Solution
def estimate_paired_gain(scores):
    return summarize_gains(scores["equal"] - scores["weighted"])


answer = estimate_paired_gain
both = {"report": report[2], "paired": estimate_paired_gain(by_rule)}
pd.DataFrame(both).T.round(3)

# %%
claim(by_rule.corr().iloc[0, 1] > 0.95, "rise and fall together")
claim(0 < both["paired"].low < 0.06, "a small gain, clearly above zero")

# %% [markdown]
# **The interval ignored the pairing.**
# The authors combined two standard errors as if each rule had been given its own cohorts.
# But both rules saw the same ones, and their errors rise and fall together from one cohort to the next.
# Subtracting within each replicate cancels that shared variation.
#
# The estimate does not move, but its interval shrinks, and shows a small gain, clearly above zero.
# Even a sound interval that included zero would not have shown that there is no difference.
#
# ### Exercise 21.3: Are the transcripts essential?
#
# Give a repaired `estimate_rna_gain`.
# For one cohort, it should say what measuring the transcripts gains when the other two assays are measured anyway.
#
# <details><summary>Hint</summary>
#
# Compare the reported gain with what the transcripts contain, from [`ob.exact_subsets`](../book/api.md#ob.exact_subsets).
#
# </details>


# %%
def check_gain(given):
    strong = cohort.vary(signal=2, latent_corr={("protein", "rna"): 0.7})
    pairs = [strong.train_test(200, 50, SEED, r) for r in range(4)]
    model = ob.EarlyIntegration()
    fits = [ob.evaluate_subsets(a, model, test=b) for a, b in pairs]
    expected = [fit.contrast("rna").estimate for fit in fits]
    return np.allclose([given(*pair) for pair in pairs], expected, 0.1)


hint = "Give a function that returns the assay's fall in test MSE."
exercise_3 = Exercise(check_gain, hint, wrong=[(lambda *_: 0, hint)])

# %%
answer = None
exercise_3.check(answer)


# %%
# Solution
def estimate_refit_gain(train, test):
    fits = ob.evaluate_subsets(train, ob.EarlyIntegration(), test=test)
    return fits.contrast("rna").estimate


answer = estimate_refit_gain
refitted = summarize_gains([estimate_refit_gain(*pair) for pair in cohorts])
contained = ob.exact_subsets(cohort).contrast("rna").estimate
print(f"reported {report[3].estimate:.3f}, contained {contained:.3f}")
print(f"refitted {refitted.estimate:.3f}")

# %%
claim(report[3].estimate > 4 * contained, "several times what")
claim(0 < refitted.estimate < 0.06, "the transcripts add only a little")

# %% [markdown]
# **The block was zeroed, and the model was not refitted.**
# The warning sign is a gain several times what the transcripts contain.
# The authors measured how much one fitted model relies on them.
# A cohort without RNA would fit its own model, which would rely on the proteins instead, since they report on the same pathway.
# Against that model, the transcripts add only a little.
#
# Filling in the means or shuffling the block would not repair this, because neither lets the proteins take over.
#
# ### Exercise 21.4: Do more transcripts pay?
#
# Give a repaired `panels`, whose two scenarios say what going from 12 to 48 transcripts is worth.
#
# <details><summary>Hint</summary>
#
# Read `panels["larger"].changes(panels["present"])`.
#
# </details>


# %%
def check_panels(given):
    expected = given["present"].vary(sizes={"rna": 48})
    changes = expected.changes(given["larger"])
    return changes.empty and given["present"].sizes["rna"] == 12


hint = "Give two scenarios that say what 48 transcripts add to 12."
same = [(dict.fromkeys(panels, cohort), hint)]
exercise_4 = Exercise(check_panels, hint, wrong=same)

# %%
answer = None
exercise_4.check(answer)

# %%
# Solution
answer = {"present": cohort, "larger": cohort.vary(sizes={"rna": 48})}
variants = {
    "48 transcripts": answer["larger"],
    "rho 0.85": cohort.vary(rho=0.85),
    "noise SD 0.85": cohort.vary(noise_sd=0.85),
}
start = compute_mse(cohort, early, REPLICATES, SEED)["early"]
each = {
    name: summarize_gains(
        start - compute_mse(variant, early, REPLICATES, SEED)["early"]
    )
    for name, variant in variants.items()
}
pd.DataFrame(each).T.round(3)

# %%
quiet = each["noise SD 0.85"].estimate
claim(quiet > 0.8 * report[4].estimate, "Most of the reported gain")
claim(each["48 transcripts"].low < 0, "no gain is shown")

# %% [markdown]
# **Three things changed at once.**
# Besides more transcripts, the second scenario had more strongly correlated features and a less noisy outcome.
# Each row of the table makes one change.
#
# Most of the reported gain came from the less noisy outcome, which no panel can buy.
# For the extra transcripts alone, no gain is shown: twelve already measure the pathway well, and each new one brings another coefficient to learn.
# Building a variant with `vary` avoids this fault, because all that you do not name stays as it was.
#
# ### Exercise 21.5: Do the bile acids do harm?
#
# Give a repaired `estimate_metabolite_gain`.
# For one cohort, it should say what measuring the bile acids gains when the other two assays are measured anyway.
#
# <details><summary>Hint</summary>
#
# Run a positive [control](../book/glossary.md#Control).
# Draw a cohort from `cohort.vary(signal={"metabolite": 3})`, in which the bile acids must help, and give it to the authors' function.
#
# </details>


# %%
def check_sign(given):
    strong = cohort.vary(signal={"metabolite": 3})
    exact = ob.exact_subsets(strong).contrast("metabolite").estimate
    gain = given(*strong.train_test(500, 2000, SEED))
    return np.isclose(gain, exact, rtol=0.2)


hint = "Give a function that returns the assay's fall in test MSE."
exercise_5 = Exercise(check_sign, hint, wrong=[(lambda *_: 0, hint)])

# %%
answer = None
exercise_5.check(answer)


# %%
# Solution
def estimate_loss_gain(train, test):
    def compute_error(blocks):
        model = ob.EarlyIntegration().fit(train.X[blocks], train.y)
        return mean_squared_error(test.y, model.predict(test.X[blocks]))

    others = ["protein", "rna"]
    return compute_error(others) - compute_error([*others, "metabolite"])


answer = estimate_loss_gain
control = cohort.vary(signal={"metabolite": 3}).train_test(100, 100, SEED)
by_authors = estimate_metabolite_gain(*control)
by_repair = answer(*control)
print(f"positive control: authors {by_authors:.1f}, ours {by_repair:.1f}")

# %%
claim(by_authors < 0 < by_repair, "even an overwhelming signal")
claim(np.isclose(by_authors, -by_repair), "with the opposite sign")

# %% [markdown]
# **The sign was flipped.**
# scikit-learn's scorers negate a loss so that higher is always better, which is what `neg_` in the name means.
# The authors subtracted as if it were still a loss, and by their code even an overwhelming signal does harm.
#
# The true gain is the reported one with the opposite sign, so the bile acids help.
# The story about overfitting was invented to explain an error in a subtraction.
#
# ### Exercise 21.6: Does the signature predict?
#
# Give a repaired `predict_signature`, which still predicts the test patients' scores from a few methylation sites.
#
# <details><summary>Hint</summary>
#
# Compare the reported gain with what the array contains, from `ob.exact_subsets(with_array).alone()`.
# Then go through the checks of [lesson 8](08_diagnostics.ipynb), with `arrays[0][0]` as the study.
#
# </details>


# %%
def check_signature(given):
    marked = with_array.add(ob.SparseSignal({"methylation": 2}, signal=2))
    train, test = marked.train_test(100, 100, SEED)
    if not ob.audit_leakage(given, train).passed.all():
        return "Held-out data still reach the predictions."
    only = [study.select(["methylation"]) for study in (train, test)]
    return np.mean((test.y - given(*only)) ** 2) < 0.5 * test.y.var()


hint = "The function must find strong sites, if the array has any."
constant = [(lambda train, test: np.zeros(len(test)), hint)]
exercise_6 = Exercise(check_signature, hint, wrong=constant)

# %%
answer = None
exercise_6.check(answer)


# %%
# Solution
def predict_without_leak(train, test):
    sites = train.blocks["methylation"].to_numpy()
    new = test.blocks["methylation"].to_numpy()
    choice = SelectKBest(f_regression, k=20).fit(sites, train.y)
    model = RidgeCV(ob.PENALTIES).fit(choice.transform(sites), train.y)
    return model.predict(choice.transform(new))


answer = predict_without_leak
versions = {"authors": predict_signature, "repaired": predict_without_leak}
audits = {
    name: ob.audit_leakage(workflow, arrays[0][0])["passed"]
    for name, workflow in versions.items()
}
pd.DataFrame(audits)

# %%
contained = ob.exact_subsets(with_array).contrast("methylation", [])
claim(report[6].low > 3 * contained.estimate, "far more than the array")
claim(not audits["authors"].all(), "the authors' version fails")
claim(audits["repaired"], "the repaired one passes")

# %% [markdown]
# **The test patients helped to choose the sites.**
# The model was fitted to the training patients only, but its 20 sites were picked for their link with everybody's score.
# Among 1,000 sites, some match the test patients by chance, which is how the signature gained far more than the array contains.
#
# This is a [leak](../book/glossary.md#Leak).
# The audit alters the held-out data and sees whether other predictions move: the authors' version fails, and the repaired one passes.
# Once repaired, the signature has no gain left, as the next section shows.
#
# ## The repaired report
#
# Before you unfold it, write the recommendations that you would now sign, in one sentence each.
# Add one more sentence that says under which conditions they hold.

# %%
# Solution: the repaired report, with all six answers
tuned = {**early, "intermediate": ob.IntermediateIntegration()}
scores = compute_mse(cohort, {**tuned, **rules}, REPLICATES, SEED)
only_size = compute_mse(
    cohort.vary(sizes={"rna": 48}), early, REPLICATES, SEED
)
refits = ob.benchmark_subsets(
    cohort, ob.EarlyIntegration(), 100, 100, REPLICATES, random_state=SEED
)


def predict_without_leak(train, test):
    sites = train.blocks["methylation"].to_numpy()
    new = test.blocks["methylation"].to_numpy()
    choice = SelectKBest(f_regression, k=20).fit(sites, train.y)
    model = RidgeCV(ob.PENALTIES).fit(choice.transform(sites), train.y)
    return model.predict(choice.transform(new))


# %%
fixed = {
    1: summarize_gains(scores["early"] - scores["intermediate"]),
    2: summarize_gains(scores["equal"] - scores["weighted"]),
    3: summarize_gains(refits.contrast("rna").values),
    4: summarize_gains(scores["early"] - only_size["early"]),
    5: summarize_gains(refits.contrast("metabolite").values),
    6: summarize_gains(
        [
            compute_gain_over_mean(predict_without_leak, *pair)
            for pair in arrays
        ]
    ),
}
repaired = pd.DataFrame(fixed).T.rename(index=choices)

# %% alt="The six gains before and after repair. Findings 1, 5 and 6 change sign. The gains of findings 3 and 4 shrink to near zero. Finding 2 keeps its estimate, with a much shorter interval."
ax = ob.plots.intervals({"submitted": gains, "repaired": repaired})
ax.set_title("Every finding changes")
ax.set_xlabel("Gain: fall in test MSE (points²)")
plt.show()

# %% [markdown]
# Compare each circle with the square below it; some intervals are short enough to hide behind their markers.
# Five estimates move by far more than their intervals allowed, because an interval describes chance variation and not a fault in the code.
# In finding 2, only the interval changes.

# %% [markdown]
# 1. **Use early integration.** Its lead is statistically significant but small, and either strategy would serve.
# 2. **Let the partners use the weights,** which cost nothing.
# 3. **Consider doing without RNA,** since it adds little after a refit.
# 4. **Do not buy the larger panel.**
# 5. **Keep the bile acids,** which add more than the transcripts do.
# 6. **Do not buy the array for this signature.** Chosen without the test patients, it does worse than the mean.

# %%
claim(
    -0.1 < fixed[1].estimate and fixed[1].high < 0,
    "lead is statistically significant",
)
claim(fixed[2].low > 0, "Let the partners use the weights")
claim(fixed[3].high < 0.07, "Consider doing without RNA")
claim(fixed[4].high < 0.03, "Do not buy the larger panel")
claim(fixed[5].low > fixed[3].high, "more than the transcripts do")
claim(fixed[6].high < 0, "it does worse than the mean")
moved = (gains - repaired).estimate.abs() / (gains.high - gains.low)
claim((moved > 1).sum() == 5, "Five estimates move by far more")

# %% [markdown]
# The repaired signature does worse than the mean because most of its sites were picked for chance links with the training scores.
# Ridge regression is then tuned on those same scores, so it trusts the links.
# That condemns one workflow and not the array, which holds a little signal that a larger cohort might extract.
#
# These recommendations hold for test MSE, ridge regression and 100 training patients, in one simulated scenario.
# The advice on RNA rests on the authors' assumption that transcripts and proteins report almost the same thing, with a latent correlation of 0.97.
# It should be tried under [controlled variants](05_variants.ipynb), and in a real pilot, before the clinic cancels its freezers.
#
# ## Concept questions
#
# **1.** You tell the authors of a simulation that you doubt one of its gains.
# They offer to rerun it with a hundred times as many replicates.
# What can that cure?
#
# - (a) Any fault, given enough replicates.
# - (b) An interval that is too wide to decide by.
# - (c) Nothing.
#
# <details><summary>Answer</summary>
#
# **(b).** More replicates shrink the interval around whatever the code estimates, so (c) goes too far.
# Answer (a) treats a fault as noise.
# If the code aims at the wrong number, more replicates only bring it closer to that number.
#
# </details>
#
# **2.** A second clinic runs the authors' code under a new seed, and reaches the same six conclusions.
# What has it shown?
#
# <details><summary>Answer</summary>
#
# That the conclusions were not an accident of the seed.
# That is no validation, since the same code repeats the same faults.
#
# </details>
#
# **3.** In a simulation you can hold a result against the exact answer.
# With real patients there is none.
# How can you still test the code?
#
# <details><summary>Answer</summary>
#
# Give it inputs whose answer you know.
# A block of random numbers should gain nothing, and a block that you build from the outcome plus some noise should gain a great deal.
# You can also run the same code on a simulated study of the same shape, where the exact answer is known again.
#
# </details>
#
# **Next:** in [lesson 22](22_your_own_study.ipynb) you analyse your own study.

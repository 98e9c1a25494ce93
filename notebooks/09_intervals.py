# %% [markdown]
# # Two questions for every assay
#
# Your arthritis pilot is finished: 200 patients, three assays, and nobody to spare for a test set.
# The transcript assay is the expensive one, and you must say whether the main study should pay for it.
#
# That hides two questions.
# Do the transcripts carry information about severity that the proteins and metabolites lack?
# And how much better do the predictions get?
# A pilot can often answer the first when it is too small to answer the second, so each has its own tool.
#
# ![A test places the link between block B and the outcome far beyond what chance gives. An interval for B's gain in prediction runs from almost nothing to more than is worth paying for.](../book/diagrams/two-questions.svg)
#
# ## Objectives
#
# - Test whether a block adds information, and say what the test does not show.
# - Give a confidence interval for a cross-validated gain.
# - Turn that interval into a decision about an assay.
#
# **Before you start:** [lesson 4](04_paired_comparison.ipynb) and [lesson 6](06_ablation_addition.ipynb).
# **Time:** 25 minutes, and 15 more for the exercises. Core path.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import RepeatedKFold

import omibench_lite as ob
from omibench_lite.course import Exercise, setup

setup()

# %%
# Settings
SEED = 0
N_PATIENTS = 200  # in the pilot: 60 to 400
MINIMUM_GAIN = 0.2  # fall in MSE worth paying for: 0.01 to 1.0

# %% [markdown]
# ## Does the block add information
#
# We simulate the pilot, with 4 plasma proteins (A), 12 transcripts (B) and 2 metabolites (C).
# A test starts from a [**null hypothesis**](../book/glossary.md#Null-hypothesis), which here says that the transcripts are unrelated to severity once A and C are accounted for.
#
# First we let A and C explain what they can, by ordinary regression.
# What they leave of each patient's severity is its [**residual**](../book/glossary.md#Residual).
# We take residuals of the transcripts too, to remove what A and C can predict of them.


# %%
def compute_residuals(values, covariates):
    model = LinearRegression().fit(covariates, values)
    return values - model.predict(covariates)


# %%
study = ob.BASELINE.sample(N_PATIENTS, random_state=SEED)
others = study.X[["A", "C"]].to_numpy()
severity = compute_residuals(study.y.to_numpy(), others)
z_scores = stats.zscore(study.X["B"].to_numpy())
transcripts = compute_residuals(z_scores, others)

# %% [markdown]
# If patients who are sicker than expected also have unusual transcripts, the two sets of residuals will covary.
# We square each transcript's covariance with severity, so that either direction counts, and add up the twelve.


# %%
def sum_squared_covariances(outcome, features):
    covariances = outcome @ features / len(outcome)
    return np.sum(covariances**2)


# %% [markdown]
# Even a useless block covaries a little, by chance.
# A [**permutation test**](../book/glossary.md#Permutation-test) shows how much: it shuffles the severities among the patients, which makes the null hypothesis true, and computes the statistic again.
# The [**p-value**](../book/glossary.md#P-value) is the proportion of orders, the real one included, whose statistic is at least as large as the real one.

# %%
rng = np.random.default_rng(SEED)
observed = sum_squared_covariances(severity, transcripts)
shuffled = [
    sum_squared_covariances(rng.permutation(severity), transcripts)
    for _ in range(1999)
]
p_value = (1 + np.sum(shuffled >= observed)) / 2000

# %% alt="A histogram of the statistic in 1,999 permutations, piled up near zero. A vertical line marks the real statistic, far to the right." caption="Shuffled patients do not give a statistic as large as the real one."
ax = sns.histplot(shuffled, bins=30, color="0.6", label="shuffled")
ax.axvline(observed, color=ob.plots.COLOURS["B"], lw=3, label="our pilot")
ax.set_xlabel("Sum of squared covariances (points²)")
ax.set(ylabel="Permutations", title=f"p = {p_value:.4f}")
ax.legend(loc="upper center")
plt.show()

# %% [markdown]
# The orange line lies far beyond the grey permutations.
# We reject the null hypothesis, and conclude that B carries [**added information**](../book/glossary.md#Added-information).
#
# [`ob.added_information`](../book/api.md#ob.added_information) runs such a *score test* on each block, given all the others (Goeman et al. 2004).
# It also looks at the largest single covariance, so that it finds one strong marker among thousands, and it handles classes, survival and repeated samples.

# %%
information = ob.added_information(study, random_state=SEED)
information.round(4)

# %%
claim(p_value < 0.01, "The orange line lies far beyond")
claim(information.p["B"] < 0.01, "Row B agrees with our own test")

# %% [markdown]
# Row B agrees with our own test.
# Testing three blocks gives chance three tries, so `p_adjusted` raises the p-values to allow for that (Holm 1979).
#
# In a real study, some variables such as age and stage will be recorded whatever you decide.
# Name their block in `keep=`.
# These [**mandatory covariates**](../book/glossary.md#Mandatory-covariates) go into every model, and each assay is judged by what it adds to them.
#
# ## What the test does not show
#
# **It does not show that the biology is new.**
# An exact copy of another block adds nothing, but a second noisy measurement of the same process does add information, because two readings are more precise than one.
#
# **It does not show the size of the gain.**
# A p-value reflects the number of patients as much as the strength of the signal.
# Here the transcripts have only a faint signal, but the study is large.

# %%
faint = ob.BASELINE.vary(signal={"B": 0.15})
large_study = faint.sample(3000, random_state=SEED)
large = ob.added_information(large_study, keep=["A", "C"])
exact_gain = ob.exact_subsets(faint).contrast("B").estimate
proportion = exact_gain / faint.best_score("mse", ["A", "C"])
print(f"p = {large.p['B']:.4f}; B can remove {proportion:.0%} of the MSE")

# %%
claim(large.p["B"] < 0.01, "The evidence is strong")
claim(proportion < 0.03, "the gain is tiny")

# %% [markdown]
# The evidence is strong, and yet the gain is tiny.
#
# **It does not show that a block is empty, or that it is a cause.**
# The test looks for linear associations, so it can miss a transcript that is harmful both when high and when low.
# A transcript that merely responds to inflamed joints passes it.
#
# ## How much does prediction gain
#
# For the size of the gain we go back to ablation.
# Given no test set, [`ob.evaluate_subsets`](../book/api.md#ob.evaluate_subsets) uses repeated cross-validation.
# It partitions the patients into five folds, three times over, and scores the models with and without B on the same 15 splits.

# %%
early = ob.EarlyIntegration()
subsets = ob.evaluate_subsets(study, early, random_state=SEED)
gain = subsets.contrast("B")
gain

# %% [markdown]
# The main study will recruit its own patients and fit its own models.
# This confidence interval is therefore for the workflow's *average* gain over studies like ours, trained on four fifths of the patients as in each split.
# We call that the **true gain**, and in a simulation we can compute it from many fresh studies.

# %%
fresh_studies = ob.benchmark_subsets(
    ob.BASELINE, early, N_PATIENTS * 4 // 5, replicates=400
)
true_gain = fresh_studies.contrast("B").estimate
print(f"true gain {true_gain:.2f}, our pilot {gain.estimate:.2f}")

# %% [markdown]
# Our pilot is one draw, and another could have looked quite different.
# To see how different, we simulate 20 pilots, of which the first is ours.
# For each we also compute a common alternative: a t interval that treats the 15 splits as independent replicates.
#
# <div class="alert alert-info">
#
# **Predict first.** Both intervals claim 95%. How many of the 20 t intervals will miss the true gain?
#
# </div>

# %%
rows = {"package": {}, "t over splits": {}}
for number in range(1, 21):
    pilot = ob.BASELINE.sample(N_PATIENTS, random_state=SEED + number - 1)
    result = ob.evaluate_subsets(pilot, early, random_state=SEED)
    contrast = result.contrast("B")
    over_splits = ob.Estimate.from_replicates(contrast.values, "B")
    rows["package"][number] = contrast.row()
    rows["t over splits"][number] = over_splits.row()
intervals = {name: pd.DataFrame(each).T for name, each in rows.items()}

# %% alt="Two panels of 20 confidence intervals, with a dashed line at the true gain. The package's intervals are wide and nearly all cross the line. The t intervals over splits are narrow, and several miss it." caption="Estimates vary widely between pilots, and a t interval over splits is too narrow to allow for that."
fig, axes = plt.subplots(2, 1, figsize=(6.4, 5), sharex=True, sharey=True)
for ax, (name, table) in zip(axes, intervals.items(), strict=True):
    misses = (table["low"] > true_gain) | (table["high"] < true_gain)
    ax.vlines(table.index, table["low"], table["high"], color="0.6")
    sns.scatterplot(x=table.index, y=table["estimate"], color="k", ax=ax)
    ax.axhline(true_gain, color=ob.plots.COLOURS["B"], linestyle="--")
    ax.set_title(f"{name}: {misses.sum()} of 20 miss")
    ax.set(xlabel="Pilot", ylabel="Fall in MSE\n(points²)")
ax.set_xticks([1, 5, 10, 15, 20])
plt.show()

# %%
covered = {
    name: ((table.low < true_gain) & (true_gain < table.high)).sum()
    for name, table in intervals.items()
}
estimates = intervals["package"].estimate
claim(estimates.max() > 2 * estimates.min(), "more than twice the smallest")
claim(covered["package"] >= 17, "nearly always contain it")
claim(covered["t over splits"] <= 17, "the t intervals miss it too often")

# %% [markdown]
# Each dot is one pilot's estimate, and the dashed line is the true gain.
# The largest estimate is more than twice the smallest, although all the pilots come from one population.
# The package's intervals nearly always contain it, but the t intervals miss it too often.
# The proportion of studies whose interval contains the truth is a method's [**coverage**](../book/glossary.md#Coverage).
#
# <div class="alert alert-warning">
#
# **Common mistake: a t-test over the folds.**
# All 15 splits reuse the same patients, so they are technical replicates and not biological ones.
# With enough repeats almost any gain becomes statistically significant, without one more patient being measured.
#
# </div>
#
# The package's interval starts from the variation between patients, and allows for the fact that each patient both trains and tests the models.
# It is often asymmetric, so quote both limits.
# It is an approximation, and it is wider than necessary when the true gain is near zero.
# The [methods page](../book/methods.md) has its formula, and the [measurements](../book/measurements.md) give its coverage in many designs.
#
# ## From two answers to a decision
#
# A decision needs one more number, which statistics cannot supply.
# Before you look at the results, fix the [**minimum worthwhile gain**](../book/glossary.md#Minimum-worthwhile-gain): the improvement that would justify the assay's price.
# Ours is 0.2 points² of MSE.
# Then compare the confidence interval with that number, and not with zero.


# %%
def decide_assay(row, minimum_gain):
    if row["low"] > minimum_gain:
        return "worthwhile"
    if row["high"] < minimum_gain:
        return "not worthwhile"
    return "undecided"


# %%
table = pd.DataFrame(subsets.ablation()).join(information)
table["decision"] = table.apply(
    decide_assay, axis=1, minimum_gain=MINIMUM_GAIN
)
table[["decision", "estimate", "low", "high", "p_adjusted"]].round(3)

# %%
claim(table.decision["A"] == "worthwhile", "The proteins are worthwhile")
decisions = intervals["package"].apply(
    decide_assay, axis=1, minimum_gain=MINIMUM_GAIN
)
claim(table.decision["B"] == "undecided", "The transcripts are undecided")
claim((decisions == "undecided").mean() > 0.6, "as they are in most pilots")

# %% [markdown]
# The proteins are worthwhile.
# The transcripts are undecided, as they are in most pilots of this size, because their true gain is close to the minimum.
# That is a finding, and it has a next step: the test shows that there is something to measure, and more patients would show what it is worth.
#
# "Not worthwhile" is a positive claim too.
# A large p-value alone never justifies it, since a small study gives large p-values for useful assays as well.
# It needs the whole confidence interval to lie below the minimum, which is called an [**equivalence test**](../book/glossary.md#Equivalence-test).
#
# These decisions hold for this workflow and a study of about this size.
# A larger study usually gains more from an informative assay, because it can learn better how to use it.
# Neither the test nor the interval allows for a leak or a biased sample, so run the checks of [lesson 8](08_diagnostics.ipynb) first.
#
# ## Exercises
#
# ### Exercise 9.1: Precision from nothing
#
# Repeat the cross-validation of our pilot 30 times instead of 3.
# Give the standard error (SE) over splits, and see what happens to the package's SE.

# %%
thirty = RepeatedKFold(n_splits=5, n_repeats=30, random_state=SEED)
repeated = ob.evaluate_subsets(study, early, cv=thirty).contrast("B")
exercise_1 = Exercise(
    repeated.values.sem(),
    hint="Set n_repeats=30, and read the SE over splits.",
    wrong=[(repeated.se, "That is the package's SE.")],
    tolerance=0.0006,
)

# %%
folds = RepeatedKFold(n_splits=5, n_repeats=3, random_state=SEED)
again = ob.evaluate_subsets(study, early, cv=folds).contrast("B")
print(f"over splits {again.values.sem():.3f}, package {again.se:.3f}")
answer = None
exercise_1.check(answer)

# %%
# Solution
folds = RepeatedKFold(n_splits=5, n_repeats=30, random_state=SEED)
many = ob.evaluate_subsets(study, early, cv=folds).contrast("B")
answer = many.values.sem()
print(f"over splits {answer:.3f}, package {many.se:.3f}")

# %%
claim(answer < 0.5 * again.values.sem(), "falls by more than half")
claim(0.8 < many.se / again.se < 1.2, "SE hardly moves")

# %% [markdown]
# The SE over splits falls by more than half, and enough repeats would take it to zero with the same patients.
# The package's SE hardly moves, which is right, because partitioning again recruits nobody.
#
# ### Exercise 9.2: A signal that the test misses
#
# In the study `curved`, patients do badly when their transcripts are either unusually high or unusually low.
# The transcripts are centred on zero.
# Answer with a new `ob.Study` in which you have transformed block B so that the test finds it.

# %%
u_shaped = ob.BASELINE.vary(signal={"B": 0}).add(ob.Curvature({"B": 0.6}))
curved = u_shaped.sample(200, random_state=SEED)
ob.added_information(curved, keep=["A", "C"]).round(4)


# %%
def check_transformation(new):
    if not new.y.equals(curved.y) or new.X["B"].equals(curved.X["B"]):
        return "Change block B, and keep the outcome as it is."
    return ob.added_information(new, keep=["A", "C"]).p["B"] < 0.005


exercise_2 = Exercise(
    check_transformation,
    hint="Make very low and very high values both come out large.",
    wrong=[(curved, "That is the study as it was.")],
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
blocks = curved.blocks | {"B": curved.blocks["B"] ** 2}
answer = ob.Study(blocks, curved.y)
ob.added_information(answer, keep=["A", "C"]).round(4)

# %% [markdown]
# The two arms of a U cancel, which leaves no linear trend, and squaring turns both upwards.
# Choose such a transformation from the biology and in advance: if you try several and report the best, the p-value is too small.
#
# ## Concept questions
#
# **1.** An assay has an adjusted p-value of 0.6, and a confidence interval from −0.1 to 0.3 around a minimum worthwhile gain of 0.2.
# Can you drop it?
#
# <details><summary>Answer</summary>
#
# Not on this evidence.
# The interval includes worthwhile gains, so the assay is undecided, whatever its p-value.
#
# </details>
#
# **2.** An assay has an adjusted p-value of 0.001, and a confidence interval from 0.01 to 0.05, with the same minimum.
# Do the two results conflict?
#
# <details><summary>Answer</summary>
#
# No.
# The assay carries information, and its gain is statistically significant, but it is too small to be worth the price.
#
# </details>
#
# **Next:** the core path continues with a real study in [lesson 19](19_labour_onset.ipynb).
# [Lesson 10](10_binary_outcomes.ipynb) begins the lessons on other outcomes and harder data.

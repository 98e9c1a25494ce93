# %% [markdown]
# # Ablation and addition
#
# Your pilot study of arthritis measured 4 plasma proteins (block A), 12 transcripts (block B) and 2 metabolites (block C), and a model of all three predicts each person's severity score well.
# The transcripts are the awkward assay, because they need their own tube of blood.
# How much worse would the predictions be without them?
#
# The full model's score cannot tell you.
# A good model may carry a block that does nothing, and a mediocre one may owe all it has to a single block.
# You need two models that differ only in whether the transcripts were available.
#
# ## Objectives
#
# - Measure what a block adds, and state the comparator, direction and units.
# - Tell apart what a block contains, what a strategy extracts and what one study observes.
# - Explain why setting a block to zero is not the same as leaving it out.
#
# **Before you start:** [lesson 3](03_strategies.ipynb) and [lesson 4](04_paired_comparison.ipynb).
# **Time:** 20 minutes, and 20 more for the exercises. Core path.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import omibench_lite as ob
from omibench_lite.course import Exercise, setup

setup()

# %%
# Settings
SEED = 0
N_TRAIN = 200  # people that the models learn from: 50 to 1000
OVERLAP = 0.9  # correlation of A and B, for zeroing: 0.0 to 0.99
METRIC = "mse"  # for the conclusion: "mse", "rmse", "mae" or "r2"

# %% [markdown]
# ## Fit twice and subtract
#
# The idea is that of a knockout experiment: build one model with the block and one without, and compare their errors.
# An [**addition**](../book/glossary.md#Addition) starts from the assays that you already run, and adds one.
# An [**ablation**](../book/glossary.md#Ablation) starts from all the assays, and takes one away.
# Statisticians call ablation *leave-one-covariate-out*, or LOCO.
#
# ![Addition compares a model of A with one of A and B. Ablation compares a model of A, B and C with one of A and C. In both, the contribution of B is the error without it minus the error with it.](../book/diagrams/ablation-addition.svg)
#
# We simulate the pilot, and hold out 1,000 people to score the models.
# A [**loss**](../book/glossary.md#Loss) measures how bad one prediction is, so lower is better.
# Ours is the squared error, whose mean is the mean squared error (MSE).
#
# The function below runs the whole [workflow](../book/glossary.md#Workflow) on the blocks that you name.
# It learns the scaling, tunes the ridge penalty and fits the model, all from the training set.


# %%
def compute_test_losses(train, test, blocks):
    workflow = make_pipeline(StandardScaler(), RidgeCV(ob.PENALTIES))
    workflow.fit(train.X[blocks].to_numpy(), train.y)
    predicted = workflow.predict(test.X[blocks].to_numpy())
    return (test.y - predicted) ** 2


# %%
train, test = ob.BASELINE.train_test(N_TRAIN, 1000, random_state=SEED)
with_b = compute_test_losses(train, test, ["A", "B", "C"])
without_b = compute_test_losses(train, test, ["A", "C"])
gain = without_b.mean() - with_b.mean()
print(f"MSE without transcripts: {without_b.mean():.3f}")
print(f"MSE with transcripts:    {with_b.mean():.3f}")
print(f"Without minus with:      {gain:.3f}")

# %% [markdown]
# Leaving the transcripts out raises the MSE.
# A difference of this kind is called a [**contrast**](../book/glossary.md#Contrast).
# For a block $b$ it is
#
# $$\Delta_b(S) = L(S) - L(S \cup \{b\}),$$
#
# where $S$ is the set of blocks that both models have.
# $L$ is the workflow's mean loss on new people, which is called its [**risk**](../book/glossary.md#Risk).
#
# We can credit the difference to the transcripts only because all else was equal.
# Both models had the same outcome, population, training set, held-out people, learner, grid of penalties and metric.
# Each got its own scaling and its own penalty, as it would have done if the other had never existed.
#
# [`ob.evaluate_subsets`](../book/api.md#ob.evaluate_subsets) does the same for every block, and its row B is what we found by hand.

# %%
early = ob.EarlyIntegration()
subsets = ob.evaluate_subsets(train, early, metric="mse", test=test)
subsets.ablation().round(3)

# %%
claim(gain > 0, "Leaving the transcripts out raises the MSE")
claim(
    abs(subsets.contrast("B").estimate - gain) < 1e-4,
    "row B is what we found by hand",
)

# %% [markdown]
# ## Paired losses
#
# Both models predicted the same people, so we can subtract their losses person by person.
# The mean of these paired differences is the contrast again.
#
# <div class="alert alert-info">
#
# **Predict first.** The transcripts help on average. For what proportion of people do they make the prediction *worse*?
#
# </div>

# %% alt="A histogram of the change in squared error for each held-out person. It peaks near zero and spreads to both sides, with the mean a little to the right of zero." caption="A block that helps on average still harms many single predictions."
differences = without_b - with_b
harmed = (differences < 0).mean()
ax = sns.histplot(differences, bins=50, color=ob.plots.COLOURS["B"])
ax.axvline(0, color="0.3", linewidth=1)
ax.axvline(differences.mean(), color="black", linestyle="--")
ax.set_title(f"Transcripts make {harmed:.0%} of the predictions worse")
ax.set_xlabel("Fall in squared error with transcripts (points²)")
ax.set_ylabel("People")
plt.show()

# %%
paired_se = differences.std() / np.sqrt(len(test))
unpaired_se = np.sqrt((with_b.var() + without_b.var()) / len(test))
print(f"paired SE {paired_se:.3f}, unpaired SE {unpaired_se:.3f}")

# %%
claim(0.25 < harmed < 0.5, "they are a large minority")
claim(unpaired_se > 1.2 * paired_se, "Pairing gives the smaller")
claim(
    abs(paired_se - subsets.contrast("B").se) < 1e-4,
    "which is the `se` in the table",
)

# %% [markdown]
# The people left of the solid line were predicted better without the transcripts, and they are a large minority.
# The dashed line is their mean, and its precision depends on this spread.
# Pairing gives the smaller standard error (SE), which is the `se` in the table, because a person who is hard to predict is hard for both models.
#
# The confidence interval from `low` to `high` is about these two fitted models.
# It assumes that the held-out people played no part in the fitting, and that they represent the population you care about.
# It also assumes that they are independent.
# Repeated samples from one person, or samples from one family, are *dependent observations*: counting each as new evidence makes the interval too narrow.
# [Lesson 19](19_labour_onset.ipynb) shows how to handle them.
#
# ## Comparator, direction and units
#
# "The transcripts contribute 0.3" tells a reader nothing until you have said three more things.
#
# **The comparator** is the set of blocks that both models have, which the package calls the [`baseline`](../book/glossary.md#Baseline-blocks).
#
# | Contrast | Comparator | The question it answers |
# |---|---|---|
# | [`alone`](../book/glossary.md#Alone) | no blocks | Do the transcripts predict anything by themselves? |
# | `addition` | blocks that you choose | We measure proteins already. What would transcripts add? |
# | `ablation` | all the other blocks | We measure everything. What do we lose by dropping transcripts? |

# %%
contrasts = {
    "B alone": subsets.alone().loc["B"],
    "B added to A": subsets.addition(baseline=["A"]).loc["B"],
    "ablation of B": subsets.ablation().loc["B"],
}
contrasts = pd.DataFrame(contrasts).T
contrasts.round(3)

# %%
claim(contrasts.low.max() < contrasts.high.min(), "The three are similar")

# %% [markdown]
# The three are similar here, because each simulated block carries a signal of its own.
# Real assays overlap, and [lesson 7](07_contributions_disagree.ipynb) shows what happens then.
#
# **The direction** is always the same in this course: positive means that the block helps.
# For a loss, we therefore take *without minus with*.
# For a score on which higher is better, such as $R^2$ or the AUC, we take *with minus without*.
#
# **The units** are those of the metric.
# A contrast in MSE is in squared points of severity, and one in RMSE is in points.
#
# <div class="alert alert-warning">
#
# **The two `compare` methods have different signs.**
# For blocks, `subsets.compare(first, second)` is positive when the first set predicts better.
# For strategies, `comparison.compare(first, second)` is simply the first score minus the second, so with a loss it is *negative* when the first is better.
# Each result prints which way it points.
#
# </div>
#
# ## Contained, extracted and observed
#
# In a simulation we can separate three things that a real study mixes up.
#
# 1. What a block **contains** is the fall in [Bayes risk](../book/glossary.md#Bayes-risk) when it is added. [`ob.exact_subsets`](../book/api.md#ob.exact_subsets) computes it from a formula.
# 2. What a strategy **extracts** is its contrast when it must learn from a training set of our size. [`ob.benchmark_subsets`](../book/api.md#ob.benchmark_subsets) averages that over many studies.
# 3. What one study **observes** also depends on who happened to be in it.
#
# Think of an RNA extraction: the tissue contains a certain amount, your protocol recovers some of it on average, and today's tube gives one noisy reading.

# %%
contained = ob.exact_subsets(ob.BASELINE).ablation()
extracted = ob.benchmark_subsets(
    ob.BASELINE, early, N_TRAIN, replicates=500, random_state=SEED
).ablation()
observed = subsets.ablation()

# %% alt="Ablation contrasts of blocks A, B and C. The averages of many studies have very short intervals and lie close to the crosses that mark exact values. The single study has much wider intervals." caption="Early integration extracts most of what each block contains. One study is much less precise."
tables = {"observed": observed, "extracted": extracted}
ax = ob.plots.intervals(tables, exact=contained)
ax.set_xlabel("MSE without minus with (points²)")
plt.show()

# %%
proportion = extracted.estimate / contained.estimate
claim(proportion[["B", "C"]].between(0.7, 1), "fall a little short")
claim(observed.se > 3 * extracted.se, "much wider intervals")

# %% [markdown]
# The squares for B and C fall a little short of their crosses, because each added feature brings a coefficient that must be estimated.
# The dots are our one pilot, with much wider intervals.
# With a small test set, a block that truly helps will often appear to do harm, so report the size of a contrast and its interval, and never just its sign.
#
# ## Zeroing is not refitting
#
# Fitting again takes time, and there is a common shortcut called [**zeroing**](../book/glossary.md#Zeroing).
# You keep the full model, set the held-out transcripts to zero, and see how much worse the predictions get.
# The function below measures the transcripts both ways, after adding a constant `offset` to their values.


# %%
def compare_refit_and_zeroing(train, test, offset):
    for study in (train, test):
        study.blocks["B"] = study.blocks["B"] + offset
    strategy = ob.EarlyIntegration()
    refit = ob.evaluate_subsets(train, strategy, test=test).contrast("B")
    zeroing = ob.zero_blocks(strategy.fit(train.X, train.y), test)
    return {"refitting": refit.estimate, "zeroing": zeroing.estimate["B"]}


# %% [markdown]
# We average five studies of each of three cases.
# In the second, proteins and transcripts come from one pathway, so their latent signals correlate at 0.9.
# In the third, the transcripts are centred on 8, as log intensities might be.

# %%
overlapping = ob.BASELINE.vary(latent_corr={("A", "B"): OVERLAP})
cases = {
    "baseline": (ob.BASELINE, 0),
    "one pathway": (overlapping, 0),
    "centred on 8": (ob.BASELINE, 8),
}
rises = pd.DataFrame()
for name, (scenario, offset) in cases.items():
    rows = []
    for replicate in range(5):
        pilot, cohort = scenario.train_test(N_TRAIN, 1000, SEED, replicate)
        rows.append(compare_refit_and_zeroing(pilot, cohort, offset))
    rises[name] = pd.DataFrame(rows).mean()

# %% alt="Pairs of bars for refitting and zeroing in three cases. They are nearly equal in the baseline. Zeroing is several times larger when proteins and transcripts share a pathway, and far larger when the transcripts are centred on 8." caption="Zeroing matches refitting in the baseline, and overstates the transcripts in the other two cases. Each panel has its own scale."
fig, axes = plt.subplots(3, 1, figsize=(6.4, 4.6))
for ax, name in zip(axes, rises, strict=True):
    sns.barplot(x=rises[name], y=rises.index, hue=rises.index, ax=ax)
    ax.set(title=name, xlabel="", ylabel="")
ax.set_xlabel("Rise in MSE without transcripts (points²)")
plt.show()

# %%
ratio = rises.loc["zeroing"] / rises.loc["refitting"]
claim(0.8 < ratio["baseline"] < 1.25, "the shortcut works")
claim(ratio["one pathway"] > 2.5, "recovers most of the loss")
claim(ratio["centred on 8"] > 10, "reads zero as an extreme measurement")

# %% [markdown]
# Compare the two bars within each panel, since the panels have different scales.
# In the baseline the shortcut works, because no other block can replace the transcripts and zero is their average value.
# With one pathway, the refitted model relies more on the proteins and recovers most of the loss, which frozen coefficients cannot do.
# With transcripts centred on 8, the frozen model reads zero as an extreme measurement and shifts every prediction.
#
# A study that never ran the assay would have fitted a different model.
# To learn what that study would lose, repeat the scaling, tuning and fitting without the block.
#
# ## Conclusion
#
# Here is the answer to the opening question, with its comparator, direction, units and design.

# %%
subsets.with_metric(METRIC).contrast("B")

# %% [markdown]
# The description names a workflow because the number belongs to that workflow.
# We used one learner on both sides, to ask what the transcripts do for that kind of model.
# You may instead compare two complete procedures, such as a clinic's present score and a new pipeline that uses transcripts, but then the change of method shares the credit.
# Neither comparison measures a biological property of the transcripts.
#
# ## Exercises
#
# ### Exercise 6.1: A smaller training set
#
# Adapt the line that made `extracted`, so that each study trains on only 30 people.
# Give the mean ablation contrast of the transcripts, in MSE.

# %%
small = ob.benchmark_subsets(
    ob.BASELINE, early, 30, replicates=500, random_state=SEED
)
exercise_1 = Exercise(
    small.contrast("B").estimate,
    hint="Put 30 in place of N_TRAIN, and take B's estimate.",
    wrong=[(contained.estimate["B"], "That is what the block contains.")],
)

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
result = ob.benchmark_subsets(
    ob.BASELINE, early, 30, replicates=500, random_state=SEED
)
answer = result.contrast("B").estimate
print(f"extracted {answer:.3f}, contained {contained.estimate['B']:.3f}")

# %%
claim(answer < 0.85 * extracted.estimate["B"], "A small pilot understates")

# %% [markdown]
# Twelve coefficients are hard to learn from 30 people.
# A small pilot understates what an assay would give a larger study.
#
# ### Exercise 6.2: Another loss and another comparator
#
# A clinic already measures the metabolites, and judges predictions by their mean absolute error (MAE).
# Use `compute_test_losses` to find what the proteins would add in MAE, as a number that is positive if they help.

# %%
mae_gain = subsets.with_metric("mae").contrast("A", ["C"]).estimate
exercise_2 = Exercise(
    mae_gain,
    hint="Take the root of each squared error before you take the mean.",
    wrong=[(-mae_gain, "For a loss, subtract 'with' from 'without'.")],
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
without_a = np.sqrt(compute_test_losses(train, test, ["C"]))
with_a = np.sqrt(compute_test_losses(train, test, ["A", "C"]))
answer = (without_a - with_a).mean()
print(f"{answer:.3f} points")

# %% [markdown]
# This is an addition whose comparator is the metabolites.
# The package's version is `subsets.with_metric("mae").contrast("A", baseline=["C"])`.
#
# ### Exercise 6.3: Does a gentler shortcut work?
#
# Instead of zeros, the table `filled` gives every person the training mean of each transcript, in a study with one pathway.
# By how much does that raise the MSE of `full_model`?
# Compare your answer with a refit.

# %%
pilot, cohort = overlapping.train_test(N_TRAIN, 1000, random_state=SEED)
full_model = ob.EarlyIntegration().fit(pilot.X, pilot.y)
intact_mse = np.mean((cohort.y - full_model.predict(cohort.X)) ** 2)
filled = cohort.X.copy()
filled["B"] = np.tile(pilot.X["B"].mean(), (len(filled), 1))

# %%
mse = np.mean((cohort.y - full_model.predict(filled)) ** 2)
exercise_3 = Exercise(
    mse - intact_mse,
    hint="Predict from filled, and subtract intact_mse from the MSE.",
    wrong=[(mse, "Now subtract intact_mse.")],
)

# %%
answer = None
exercise_3.check(answer)

# %%
# Solution
filled_mse = np.mean((cohort.y - full_model.predict(filled)) ** 2)
answer = filled_mse - intact_mse
refit = ob.evaluate_subsets(pilot, early, test=cohort).contrast("B")
print(f"filling in means {answer:.3f}, refitting {refit.estimate:.3f}")

# %%
claim(answer > 1.5 * refit.estimate, "still overstates the transcripts")

# %% [markdown]
# Filling in means still overstates the transcripts.
# The means are plausible input, but only a refit lets the proteins take over.
#
# ## Concept questions
#
# **1.** With 60 held-out patients, a block's contrast in MSE is 0.04, with a confidence interval from −0.09 to 0.17.
# Is the block useless?
#
# <details><summary>Answer</summary>
#
# The study cannot tell, since the data fit both a modest harm and a large benefit.
# A lack of evidence is not evidence of no effect.
#
# </details>
#
# **2.** Zeroing a block doubles a model's MSE.
# Must the next study measure that block?
#
# <details><summary>Answer</summary>
#
# Not necessarily.
# The next study would fit its own model, in which correlated blocks may take over, and the damage may come only from zero being an impossible value.
#
# </details>
#
# **Next:** [lesson 7](07_contributions_disagree.ipynb) shows what to do when an assay looks valuable by one contrast and worthless by another.

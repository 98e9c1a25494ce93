# %% [markdown]
# # Controlled variants
#
# Our simulated arthritis study has 4 proteins (block A), 12 transcripts (B) and 2 metabolites (C), and early integration predicts severity slightly better than intermediate.
# A laboratory down the corridor measures many more transcripts, with noisier assays.
# Should it use early integration too?
#
# ## Objectives
#
# - Change one property of a simulated study, and state what else changes as a result.
# - Find out whether a ranking survives other scenarios and other metrics.
# - Write a conditional conclusion.
#
# **Before you start:** [lesson 3](03_strategies.ipynb) for the strategies, and [lesson 4](04_paired_comparison.ipynb) for paired differences.
# **Time:** 25 minutes, and 15 more for the exercises. Core path.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

import omibench_lite as ob
from omibench_lite.course import Exercise, setup

setup()

# %%
# Settings
SEED = 0
N_TRAIN = 200  # patients that the models learn from: 80 to 400
REPLICATES = 200  # simulated studies of each scenario: 20 to 400
LOW_RHO = 0.3  # redundancy of the noisier assays: 0.1 to 0.7

# %% [markdown]
# ## Change one property
#
# To learn what a gene does, you knock it out and compare the animal with its littermates.
# A [**controlled variant**](../book/glossary.md#Variant) does the same to a scenario.
# It changes one property of the data, and keeps the strategies, the sample size, the definition of the outcome and the metric.
# Three properties could lie behind our ranking: block size, redundancy and signal strength.
#
# **Block size.** We keep only 4 of the 12 transcripts, as many as there are proteins.
# [`vary`](../book/api.md#ob.Scenario.vary) makes the variant, and [`changes`](../book/api.md#ob.Scenario.changes) lists what you changed and what follows from it.

# %%
few_transcripts = ob.BASELINE.vary(sizes={"B": 4})
few_transcripts.changes()

# %% [markdown]
# We meant to change only the number of columns, but we also removed a little information.
# Four readings capture less of the latent signal than twelve do, so the [Bayes risk](../book/glossary.md#Bayes-risk), shown as `best RMSE`, is slightly higher.
# Like a knockout, a variant has side effects, and you should report them.
# It is a **sensitivity analysis**: it shows whether a result responds to a setting, side effects included.
#
# **Redundancy.** Lowering the correlation within each block to 0.3 is like moving to noisier assays.

# %%
low_redundancy = ob.BASELINE.vary(rho=LOW_RHO)
low_redundancy.changes()

# %% [markdown]
# This time the side effect is large, so every strategy will have a higher error through no fault of its own.
#
# **Signal strength.** We give all three blocks the same strength.
# Each block adds its squared strength to the variance of severity, so we keep the mean of the squares, which leaves that variance unchanged.

# %%
strengths = ob.BASELINE.describe()["signal"]
common_strength = np.sqrt((strengths**2).mean())
equal_signals = ob.BASELINE.vary(signal=common_strength)

# %%
risk = ob.BASELINE.best_score("rmse")
claim(
    0 < few_transcripts.best_score("rmse") - risk < 0.02,
    "is slightly higher",
)
claim(
    low_redundancy.best_score("rmse") > risk + 0.05, "side effect is large"
)
variances = [s.best_score("mse", []) for s in (ob.BASELINE, equal_signals)]
claim(np.isclose(*variances), "leaves that variance unchanged")

# %% [markdown]
# ## Which conclusions survive
#
# The baseline gave us two conclusions: late integration with the mean rule does badly, and early integration is slightly ahead of intermediate.
# We test both in our three variants, and in a fourth with 100 transcripts.
#
# <div class="alert alert-info">
#
# **Predict first.** Which variant, if any, will overturn each conclusion?
#
# </div>

# %%
strategies = {
    "early": ob.EarlyIntegration(),
    "intermediate": ob.IntermediateIntegration(),
    "late, mean": ob.LateIntegration(rule="mean"),
    "late, sum": ob.LateIntegration(rule="sum"),
}
scenarios = {
    "baseline": ob.BASELINE,
    "4 transcripts": few_transcripts,
    "low redundancy": low_redundancy,
    "equal signals": equal_signals,
    "100 transcripts": ob.BASELINE.vary(sizes={"B": 100}),
}

# %%
results = {}
excess_rmse = {}
for name, scenario in scenarios.items():
    result = ob.benchmark(
        scenario,
        strategies,
        n_train=N_TRAIN,
        replicates=REPLICATES,
        random_state=SEED,
    )
    results[name] = result
    excess_rmse[name] = result.scores.mean() - scenario.best_score("rmse")

# %% alt="A heatmap of five scenarios by four strategies. The column of late integration with the mean rule is dark in every row. The other three columns are pale and close to each other." caption="The mean rule is far from the Bayes risk in all five scenarios, and the other three strategies are close to it."
excess = pd.DataFrame(excess_rmse).T
ax = sns.heatmap(excess, annot=True, fmt=".3f", cmap="Reds", cbar=False)
ax.set(title="RMSE above the Bayes risk (points)", xlabel="")
ax.set_xticklabels(excess.columns, rotation=20, ha="right")
plt.show()

# %%
others = excess.drop(columns="late, mean")
lag = excess["late, mean"] - others.max(axis=1)
claim(lag > 0.05, "the first conclusion survives")

# %% [markdown]
# Some scenarios are harder than others, so we have subtracted each one's Bayes risk.
# One column is dark from top to bottom, so the first conclusion survives.
# Notice what we have not varied, though: the blocks always carry independent signals, which suits a sum and not a mean.
#
# The second conclusion concerns a small difference, so it needs paired confidence intervals.

# %% alt="Five differences with confidence intervals. Those of the baseline, 4 transcripts and low redundancy lie below zero. That of equal signals lies close to zero, and that of 100 transcripts above zero." caption="Early integration loses its lead with equal signals, and falls behind with 100 transcripts."
rows = {
    name: result.compare("early", "intermediate").row()
    for name, result in results.items()
}
differences = pd.DataFrame(rows).T
ax = ob.plots.intervals(differences)
ax.set_xlabel("Early minus intermediate (RMSE, points)")
ax.locator_params(axis="x", nbins=5)
plt.show()

# %%
claim(differences["high"].iloc[:3] < 0, "stays ahead with 4 transcripts")
claim(differences["high"].iloc[3] > 0, "It loses its lead")
claim(differences["low"].iloc[4] > 0, "the ranking reverses")
limits = differences[["low", "high"]].abs()
claim(limits < 0.05, "None of these differences reaches")
claim(0.005 < -differences["estimate"].iloc[0] < 0.015, "about a hundredth")

# %% [markdown]
# Points to the left of the line favour early integration, which stays ahead with 4 transcripts and with low redundancy.
# It loses its lead with equal signals.
# With 100 transcripts the ranking reverses, although the extra transcripts hold almost no new information.
# None of these differences reaches our minimum worthwhile gain of 0.05 points.
#
# A variant shows *that* a setting matters, and leaves open *why*.
# You might guess that early integration gives a large block too much weight.
# But the block's size also changes its information and the penalty that tuning chooses, so the guess needs its own test (exercise 5.2).
#
# Another useful diagnostic is an [**ablation**](../book/glossary.md#Ablation): remove one block, refit under the same design, and see how far the error rises.
# If removing a strong block changed little, either another block would be repeating its signal or the strategy would be failing to use it.

# %%
subsets = ob.benchmark_subsets(
    ob.BASELINE,
    strategies["early"],
    n_train=N_TRAIN,
    replicates=50,
    metric="rmse",
    random_state=SEED,
)
subsets.ablation().round(3)

# %%
rises = subsets.ablation()["estimate"]
claim(rises["A"] > rises["B"] > rises["C"] > 0, "in the order of their")

# %% [markdown]
# The blocks matter in the order of their signal strengths, as we intended, and not of their sizes.
#
# ## Several changes at once
#
# The other laboratory simulates its own study, and changes everything in one go: 100 transcripts, low redundancy and equal signals.

# %%
other_laboratory = equal_signals.vary(sizes={"B": 100}, rho=LOW_RHO)
combined = ob.benchmark(
    other_laboratory,
    strategies,
    n_train=N_TRAIN,
    replicates=50,
    random_state=SEED,
).compare("early", "intermediate")
combined

# %%
claim(combined.low > differences["high"].max(), "more than in any single")

# %% [markdown]
# Intermediate integration is ahead, by more than in any single variant.
# The laboratory concludes: "Intermediate integration is better when features are less redundant."
# Its comparison cannot show that, and in our variant with low redundancy alone, early integration stayed ahead.
#
# <div class="alert alert-warning">
#
# **Common mistake: explaining a result after several changes.**
# With three changes and one comparison, you cannot attribute the result to any of them.
#
# </div>
#
# Single changes are easy to interpret, but they miss **interactions**, as when two knockouts are mild alone and severe together.
# A [**factorial design**](../book/glossary.md#Factorial-design) runs every combination of the changes.
# It reveals interactions, at the cost of more simulations and more careful reading ([lesson 16](16_factorial_designs.ipynb)).
#
# ## Several metrics
#
# A ranking also depends on the metric.
# Suppose that the clinic asks only whether a patient will have a flare, which happens to the 30% with the highest severity.
# With this **binary** outcome, each strategy predicts a probability, and we can ask two questions about it.
#
# [**Discrimination**](../book/glossary.md#Discrimination) asks whether the patients are in the right order.
# The area under the ROC curve ([**AUC**](../book/glossary.md#AUC)) is the chance that a patient who flares gets a higher probability than one who does not: 0.5 is guessing, and 1 is perfect.
#
# [**Calibration**](../book/glossary.md#Calibration) asks whether the probabilities are right: of the patients who are told 20%, do 20% flare?
#
# Two losses respond to both, and for each of them lower is better.
# The [**Brier score**](../book/glossary.md#Brier-score) is the mean squared difference between the probability and the outcome, coded 0 or 1.
# The [**log loss**](../book/glossary.md#Log-loss) averages $-\ln p$, where $p$ is the probability given to what actually happened, so it punishes confident mistakes heavily.
#
# | Probability given to a flare that happens | Brier score | Log loss |
# |---|---|---|
# | 0.9 | 0.01 | 0.11 |
# | 0.5 | 0.25 | 0.69 |
# | 0.01 | 0.98 | 4.61 |
#
# We fit both late rules to one study, so that the block models are the same, and score them by all three metrics.

# %%
flares = ob.BASELINE.vary(prevalence=0.3)
train, test = flares.train_test(N_TRAIN, n_test=5000, random_state=SEED)
probabilities = {}
for name in ["late, sum", "late, mean"]:
    model = strategies[name].fit(train.X, train.y)
    probabilities[name] = np.asarray(model.predict_proba(test.X))[:, 1]


# %%
def compute_metrics(probability, observed):
    return {
        "AUC": roc_auc_score(observed, probability),
        "Brier score": brier_score_loss(observed, probability),
        "log loss": log_loss(observed, probability),
    }


rows = {
    name: compute_metrics(probability, test.y)
    for name, probability in probabilities.items()
}
metrics = pd.DataFrame(rows).T
metrics.round(3)

# %% alt="Observed frequency of flares against predicted probability. The sum rule lies near the diagonal. The mean rule forms a steep line over a narrow range of probabilities." caption="Two strategies with almost the same AUC can differ greatly in calibration."
colours = ob.plots.colours(probabilities)
fig, ax = plt.subplots(figsize=(6.4, 4))
for name, marker in zip(probabilities, "os", strict=True):
    observed, predicted = calibration_curve(
        test.y, probabilities[name], n_bins=10, strategy="quantile"
    )
    ax.plot(predicted, observed, marker=marker, c=colours[name], label=name)
ax.axline((0, 0), slope=1, color="0.6", linestyle="--", label="calibrated")
ax.set(xlabel="Predicted probability", ylabel="Proportion who flare")
ax.legend()
plt.show()

# %%
gap = metrics.loc["late, mean"] - metrics.loc["late, sum"]
claim(abs(gap["AUC"]) < 0.015, "The two AUCs are almost the same")
claim(
    gap[["Brier score", "log loss"]] > 0.01, "both losses are clearly worse"
)
claim(observed[-1] - predicted[-1] > 0.2, "flare far more often")

# %% [markdown]
# The two AUCs are almost the same, yet both losses are clearly worse for the mean rule.
# In the figure, each point is a tenth of the test patients.
# The mean rule squeezes its probabilities towards 30%, so its highest-risk patients flare far more often than it says.
#
# Either model could choose which patients to see first, but only a calibrated one should tell a patient their risk.
# Report calibration beside discrimination, and do not merge the metrics into one ranking unless you can justify the weights.
#
# ## Conclusion
#
# Say which strategy did well, on which metric, under which block structure, and how stable the result was:
#
# > We simulated three independent blocks of 4, 12 and 2 redundant features with unequal signals, and trained tuned ridge regression on 200 patients.
# > Early integration had a lower mean test RMSE than intermediate, by about a hundredth of a point.
# > The lead persisted with 4 transcripts and with low redundancy, was lost with equal signals, and reversed with 100 transcripts.
#
# <div class="alert alert-warning">
#
# **Common mistake: generalising beyond the generator.**
# Real blocks may have complex dependence, missing values, batch effects, nonlinear signals, and far more features than patients.
# A simulated ranking is evidence about its own setting.
# It neither shows that a molecule causes disease nor guarantees performance in a clinic.
#
# </div>
#
# ## Exercises
#
# ### Exercise 5.1: Make all three sizes equal
#
# Make a variant of the baseline in which every block has 4 features.
# What is its Bayes risk in RMSE, to four decimal places?

# %%
exercise_1 = Exercise(
    ob.BASELINE.vary(sizes=4).best_score("rmse"),
    hint="Vary the sizes of B and C, then read the last row of changes().",
    wrong=[(few_transcripts.best_score("rmse"), "C still has 2 features.")],
    tolerance=0.0002,
)

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
equal_sizes = ob.BASELINE.vary(sizes={"B": 4, "C": 4})
answer = equal_sizes.best_score("rmse")
equal_sizes.changes()

# %%
claim(
    answer > ob.BASELINE.best_score("rmse"), "a little above the baseline's"
)

# %% [markdown]
# It is a little above the baseline's.
# Making the sizes equal took information from the transcripts and gave some to the metabolites, and a report should mention both side effects.
#
# ### Exercise 5.2: Test an explanation
#
# Perhaps early integration falls behind with 100 transcripts because no single penalty suits both them and four proteins.
# `ob.BlockwiseRidge()` also fits one model, but learns a penalty for each block.
# Benchmark it against intermediate integration in that scenario, with 50 replicates.
# Which has the lower RMSE, `"blockwise"` or `"intermediate"`?

# %%
exercise_2 = Exercise(
    "blockwise",
    hint="Pass a dictionary of the two strategies to ob.benchmark.",
    wrong=[("intermediate", "A negative difference favours the first.")],
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
rivals = {
    "blockwise": ob.BlockwiseRidge(),
    "intermediate": ob.IntermediateIntegration(),
}
trial = ob.benchmark(
    scenarios["100 transcripts"], rivals, replicates=50, random_state=SEED
)
answer = trial.scores.mean().idxmin()
trial.compare("blockwise", "intermediate")

# %%
claim(trial.compare(*rivals).high < 0, "Blockwise ridge is ahead")

# %% [markdown]
# If the single penalty is to blame, a penalty for each block should remove the disadvantage.
# Blockwise ridge is ahead by a small but significant margin, so the hypothesis has passed a test that it could have failed.
# The reversal came from the regularisation, and not from joining the blocks.
#
# ### Exercise 5.3: Reverse the ranking another way
#
# Change only the baseline's signal strengths, so that intermediate integration has a significant lead over early.
# Give the scenario as your answer.


# %%
def check_reversal(candidate):
    if candidate != ob.BASELINE.vary(signal=candidate.signal):
        return "Change only the signal strengths."
    run = ob.benchmark(candidate, strategies, replicates=200)
    return run.compare("early", "intermediate").low > 0


exercise_3 = Exercise(
    check_reversal,
    hint="What if most of the columns said nothing about severity?",
    wrong=[(scenarios["100 transcripts"], "That changes a size.")],
)

# %%
answer = None
exercise_3.check(answer)

# %%
# Solution
answer = ob.BASELINE.vary(signal={"B": 0, "C": 0})
reversal = ob.benchmark(
    answer, strategies, replicates=200, random_state=SEED
).compare("early", "intermediate")
reversal

# %%
claim(reversal.low > 0, "so intermediate integration leads")

# %% [markdown]
# The difference is positive, so intermediate integration leads.
# It tunes each block separately, and can shrink the two useless blocks away while leaving the proteins alone.
# Early integration must shrink all 18 columns with one penalty.
#
# ## Concept questions
#
# **1.** You halve every probability that a model predicts.
# What happens to its AUC and its calibration?
#
# <details><summary>Answer</summary>
#
# The AUC is unchanged, because the patients stay in the same order.
# If the model was calibrated, it now understates every risk, and its expected log loss and Brier score rise.
#
# </details>
#
# **2.** You can afford 10,000 more replicates, and want to know which strategy suits your study.
# Where should you spend them?
#
# <details><summary>Answer</summary>
#
# On scenarios that span the sizes, redundancies and signals that your study might have.
# The baseline's confidence interval is already narrower than the differences between scenarios.
#
# </details>
#
# **Next:** [lesson 6](06_ablation_addition.ipynb) turns from strategies to blocks, and measures what each assay contributes.

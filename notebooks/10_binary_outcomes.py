# %% [markdown]
# # Binary outcomes
#
# A blood test predicts which patients with arthritis will have severe disease in a year, and it is right for 85 patients in every 100.
# Is it any good?
#
# If 15 in every 100 become severe, then telling everyone "you will be fine" does just as well.
# With a yes-or-no outcome, the choice of metric can decide which assay looks useful and which strategy comes first.
#
# ## Objectives
#
# - Show why accuracy hides a useful block when cases are rare.
# - Draw an ROC curve, and say what its area means.
# - Find a poorly calibrated strategy, and choose a metric that suits the model's use.
#
# **Before you start:** [lesson 5](05_variants.ipynb) for log loss and calibration, and [lesson 9](09_intervals.ipynb) for tests and confidence intervals.
# **Time:** 25 minutes, and 20 more for the exercises.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import omibench_lite as ob
from omibench_lite.course import Exercise, setup

setup()

# %%
# Settings
SEED = 0
PREVALENCE = 0.15  # proportion with severe disease: 0.1 to 0.5
REPLICATES = 50  # simulated studies: 10 to 100

# %% [markdown]
# ## Fit a classifier
#
# We simulate the arthritis study again, with 4 plasma proteins (block A), 12 transcripts (B) and 2 metabolites (C).
# This time the clinic records only whether the severity score ends above a threshold, much as hypertension is a line drawn across blood pressure.
# Patients above it are **cases**, coded 1, and the others are **controls**, coded 0.
# The proportion who are cases is the [**prevalence**](../book/glossary.md#Prevalence).
#
# The study is large, so that what we see comes from the metrics and not from a poor fit.

# %%
binary = ob.BASELINE.vary(prevalence=PREVALENCE)
train, test = binary.train_test(1000, 5000, random_state=SEED)
y = test.y.to_numpy()
print(f"{y.mean():.1%} of the test patients are cases")

# %% [markdown]
# A model that predicts a class is called a **classifier**, and the usual one is [**logistic regression**](../book/glossary.md#Logistic-regression).
# Like linear regression it adds up the features, each with a weight, but it then converts the sum into a probability $p$ between 0 and 1.
# The sum itself is the *log odds*, $\ln(p / (1 - p))$.
# `predict_proba` gives a column for each class, and we keep the one for cases.

# %%
classifier = make_pipeline(StandardScaler(), LogisticRegression())
classifier.fit(train.X.to_numpy(), train.y)
risk = classifier.predict_proba(test.X.to_numpy())[:, 1]

# %% alt="Histograms of the predicted probability for controls and for cases. Controls pile up near zero. Cases spread over the whole range, and most lie left of a dashed line at one half." caption="Cases get higher probabilities than controls, but most of them still get less than one half (dashed)."
ax = sns.histplot(
    x=risk,
    hue=np.where(y == 1, "cases", "controls"),
    hue_order=["controls", "cases"],
    stat="percent",
    common_norm=False,
    bins=20,
)
ax.axvline(0.5, color="k", linestyle="--")
ax.set(xlabel="Predicted probability", ylabel="Patients in the group (%)")
plt.show()

# %% [markdown]
# Most controls get a probability near zero, while the cases are spread over the whole range.
# No model could separate the two completely, because some of what makes the disease severe is in no assay.
# Notice that most cases lie left of the dashed line.
#
# For a binary outcome, the package's strategies use the same model, and tune its ridge penalty for you.
# Early integration therefore gives nearly the same probabilities as ours.

# %%
early = ob.evaluate_subsets(train, ob.EarlyIntegration(), test=test)
early.predictions().assign(ours=risk).head().round(2)

# %%
claim(np.median(risk[y == 1]) < 0.5, "most cases lie left of the dashed")
gap = np.abs(early.predictions()["p(1)"] - risk).mean()
claim(gap < 0.03, "gives nearly the same probabilities")

# %% [markdown]
# ## Accuracy hides a useful block
#
# The obvious way to judge a classifier is to call each patient a case when the probability exceeds one half, and count the correct calls.
# Their proportion is the [**accuracy**](../book/glossary.md#Accuracy).
# [`with_metric`](../book/api.md#ob.StudySubsets.with_metric) scores the stored predictions by any metric, without refitting.
#
# <div class="alert alert-info">
#
# **Predict first.** The transcripts carry a real signal.
# By how much will they beat the model with no blocks, which calls everyone a control?
#
# </div>

# %%
accuracy = early.with_metric("accuracy")
print(f"no blocks   {accuracy.score([]):.1%}")
print(f"transcripts {accuracy.score(['B']):.1%}")

# %% [markdown]
# By accuracy the transcripts are worthless.
# Yet look at what becomes of the patients when we sort them into five equal groups, or *quintiles*, by the transcripts' prediction.

# %%
from_b = early.predictions(["B"])
quintile = pd.qcut(from_b["p(1)"], 5, labels=range(1, 6))
by_quintile = from_b.groupby(quintile.rename("quintile"))
by_quintile[["p(1)", "observed"]].mean().round(2)

# %%
observed = by_quintile["observed"].mean()
added = accuracy.alone().estimate["B"]
claim(abs(added) < 0.006, "By accuracy the transcripts are worthless")
claim(observed[5] > 3 * observed[1], "several times as common")
claim(np.mean(from_b["p(1)"] > 0.5) < 0.03, "almost every patient is still")

# %% [markdown]
# The column `observed` is the proportion of each group who became cases.
# Severe disease is several times as common in the highest quintile as in the lowest, which any doctor would want to know.
# But even that group's risk is under one half, so almost every patient is still called a control.
# Accuracy treats a risk of 4% and a risk of 40% as the same prediction.
#
# The [log loss](../book/glossary.md#Log-loss) judges the probabilities themselves, and is the package's default for classes.
# Here is how far each block alone lowers it.

# %%
early.alone().round(3)

# %%
claim(early.alone().low["B"] > 0, "confidence interval lies above zero")

# %% [markdown]
# These are the same predictions that accuracy dismissed, and the transcripts' confidence interval lies above zero.
#
# Log loss and the [Brier score](../book/glossary.md#Brier-score) are **proper scoring rules**: on average they are lowest when a model states the true probability.
# A model gains nothing on either by exaggerating or by hedging.
#
# ## The ROC curve
#
# A clinic may only want to pick out patients for closer follow-up, by flagging everyone above some cut-off.
# The **sensitivity** is the proportion of the cases who are flagged, and the **false-positive rate** is the proportion of the controls who are.
# One minus that rate is the *specificity*.

# %%
rates = pd.DataFrame(columns=["false-positive rate", "sensitivity"])
for cutoff in [0.5, 0.2, 0.05]:
    is_flagged = risk > cutoff
    rates.loc[cutoff] = is_flagged[y == 0].mean(), is_flagged[y == 1].mean()
rates.rename_axis("cut-off").round(2)

# %% [markdown]
# A lower cut-off catches more cases, at the price of more false alarms.
# The [**ROC curve**](../book/glossary.md#ROC-curve) (receiver operating characteristic) draws that trade-off for every possible cut-off.

# %% alt="Two ROC curves above a dashed diagonal. The curve of all three assays bows far towards the top left corner, with dots at the cut-offs 0.5, 0.2 and 0.05. The curve of the transcripts alone lies between it and the diagonal." caption="The further a curve bows above the diagonal, the better the model separates cases from controls."
_, ax = plt.subplots(figsize=(5, 4.6))
for name, values in {"all assays": risk, "B alone": from_b["p(1)"]}.items():
    false_positive_rate, sensitivity, _ = roc_curve(y, values)
    ax.plot(false_positive_rate, sensitivity, label=name)
for cutoff, point in rates.iterrows():
    ax.plot(*point, "ko")
    ax.text(*point, f"{cutoff} ", ha="right", va="bottom")
ax.plot([0, 1], [0, 1], "--", color="0.5", label="guessing")
ax.set(xlabel="False-positive rate", ylabel="Sensitivity", xlim=(-0.1, 1))
ax.legend(loc="lower right")
plt.show()

# %% [markdown]
# The three dots are the rows of our table.
# Flagging patients at random would follow the diagonal, and a perfect test would reach the top left corner.
# The transcripts alone lie well above the diagonal, which is the signal that accuracy missed.
#
# The area under the curve is the [**AUC**](../book/glossary.md#AUC), which is 0.5 for guessing and 1 for a perfect test.
# It has a second meaning.
# Pick one case and one control at random, and the AUC is the chance that the case has the higher probability.
# We can check that by comparing every case with every control.

# %%
is_case_higher = np.greater.outer(risk[y == 1], risk[y == 0])
print(f"proportion of pairs {is_case_higher.mean():.3f}")
print(f"area                {roc_auc_score(y, risk):.3f}")

# %%
area = roc_auc_score(y, risk)
claim(np.isclose(is_case_higher.mean(), area), "It has a second meaning")
claim(roc_auc_score(y, from_b["p(1)"]) > 0.65, "well above the diagonal")

# %% [markdown]
# The same test gets a higher AUC where the patients range from very mild to very ill, so take care when you compare AUCs between studies.
#
# ## Integration can spoil calibration
#
# The AUC measures [discrimination](../book/glossary.md#Discrimination), or whether cases are ranked above controls.
# It ignores [calibration](../book/glossary.md#Calibration), or whether 30% of the patients who are told "30%" become cases.
#
# Late integration can have the first without the second.
# Its *mean* rule averages the three blocks' probabilities, and a block that shows nothing unusual in a patient contributes roughly the prevalence.
# Its *sum* rule instead adds up how far each block moves the log odds.
# A calibration plot checks them as we checked the transcripts: it groups the patients by their prediction, and shows the proportion of cases in each group.

# %%
strategies = {
    "early": ob.EarlyIntegration(),
    "late, mean": ob.LateIntegration(rule="mean"),
    "late, sum": ob.LateIntegration(rule="sum"),
}
predictions = {
    name: ob.evaluate_subsets(train, strategy, test=test).predictions()
    for name, strategy in strategies.items()
}

# %% alt="Observed frequency against predicted probability. Early integration and the sum rule follow the diagonal. The mean rule is a much steeper curve, below the diagonal at low probabilities and far above it at high ones." caption="The mean rule overstates low risks and understates high ones."
ob.plots.calibration(predictions)
plt.show()

# %%
errors = {}
areas = []
for name, table in predictions.items():
    top = table.nlargest(len(table) // 10, "p(1)")
    errors[name] = top.observed.mean() - top["p(1)"].mean()
    areas.append(roc_auc_score(y, table["p(1)"]))
errors = pd.Series(errors)
claim(errors.drop("late, mean").abs() < 0.12, "stay near the diagonal")
claim(errors["late, mean"] > 0.15, "badly understates the highest risks")
claim(np.ptp(areas) < 0.03, "about as well as the others")

# %% [markdown]
# Early integration and the sum rule stay near the diagonal, but the mean rule badly understates the highest risks.
# It still ranks the patients about as well as the others do.
# It would serve for choosing whom to see first, and would mislead anyone who was told their number.
#
# ## The metric can change the ranking
#
# Log loss responds to both calibration and discrimination, so it can disagree with the AUC about which strategy is better.
# We compare the strategies over replicates of a harder study, with 200 training patients, 60 transcripts and noisier features.

# %%
harder = binary.vary(sizes={"B": 60}, rho=0.3)
differences = {}
for metric in ["log_loss", "auc"]:
    comparison = ob.benchmark(
        harder,
        strategies,
        metric=metric,
        replicates=REPLICATES,
        random_state=SEED,
    )
    differences[metric] = comparison.differences("early")

# %% [markdown]
# Each difference is late minus early.
# Log loss is better when lower and AUC when higher, so a positive difference means opposite things in the two panels.

# %% alt="Two panels of differences from early integration, with confidence intervals. In log loss the mean rule lies right of zero, which is worse, and the sum rule left of it. In AUC both rules lie right of zero, which is better." caption="On the same predictions, the mean rule is worse than early integration by log loss and better by AUC."
_, (upper, lower) = plt.subplots(2, 1, figsize=(6.4, 4.4))
ob.plots.intervals(differences["log_loss"], upper)
ob.plots.intervals(differences["auc"], lower)
upper.set(xlabel="Difference in log loss", title="Right is worse")
lower.set(xlabel="Difference in AUC", title="Right is better")
plt.show()

# %%
loss = differences["log_loss"]
auc = differences["auc"]
claim(loss.low.iloc[0] > 0, "worse than early integration by log loss")
claim(auc.low.iloc[0] > 0, "both confidence intervals exclude zero")
claim(loss.estimate.iloc[1] < 0 < auc.low.iloc[1], "slightly ahead on both")

# %% [markdown]
# The mean rule is worse than early integration by log loss and better by AUC, and both confidence intervals exclude zero.
# The sum rule is slightly ahead on both, so the poor log loss belongs to the mean rule and not to late integration as such.
#
# Choose the metric from the model's use, before you see any results, and report the others beside it.
#
# | If you want to | Use | Better is |
# |---|---|---|
# | tell patients their risk, or detect a small gain | `"log_loss"` or `"brier"`, with a calibration plot | lower |
# | decide who is seen first | `"auc"` | higher |
# | count correct calls, when both mistakes cost the same | `"accuracy"` | higher |
# | do so with cases and controls weighted equally | `"balanced_accuracy"` | higher |
#
# Balanced accuracy also cuts at one half, so it needs a learner with `class_weight="balanced"` when cases are rare.
#
# ## One study of your own
#
# A real study is smaller than ours, and has no separate test set.
# The two questions of lesson 9 apply unchanged: does a block add information, and how much does prediction gain?
# The default folds are [stratified](../book/glossary.md#Stratified), which means that each has about the same proportion of cases.

# %%
study = binary.sample(400, random_state=SEED)
subsets = ob.evaluate_subsets(study, ob.EarlyIntegration())
results = subsets.ablation().join(ob.added_information(study))
print(f"{study.y.sum()} cases in {len(study)} patients")
results[["p_adjusted", "estimate", "low", "high"]].round(4)

# %%
of_b = results.loc["B"]
claim(of_b.p_adjusted < 0.05, "The test finds the transcripts")
claim(of_b.high - of_b.low > of_b.estimate, "wider than the gain itself")

# %% [markdown]
# The test finds the transcripts, but the confidence interval of their gain is wider than the gain itself.
# Precision depends mostly on the size of the rarer class, so count your cases as well as your patients.
#
# The same tools serve more than two classes, such as tumour subtypes.
# Give the classes names, since a column of 0, 1 and 2 could also be an amount.
#
# ## Conclusion
#
# In this simulated study, where cases were rare, accuracy gave no credit to an assay that log loss and AUC both found useful.
# With independent signals, a noisy block of transcripts and a small training set, late integration by the mean rule ranked patients slightly better than early integration and gave worse probabilities.
# The sum rule did well on both counts, but only while the blocks carry different signals, as the last exercise shows.
#
# ## Exercises
#
# ### Exercise 10.1: A rarer disease
#
# Lower the prevalence below to 2%, and guess first whether the log loss will rise or fall.
# `best_score` gives the [Bayes risk](../book/glossary.md#Bayes-risk), the lowest loss that any model could reach.
# What proportion of the loss with no blocks can the assays remove?
# Give a number between 0 and 1, to two decimals.

# %%
rarer = binary.vary(prevalence=0.02)
bayes_risk = rarer.best_score("log_loss")
exercise_1 = Exercise(
    1 - bayes_risk / rarer.best_score("log_loss", []),
    hint="Set prevalence=0.02, and divide the fall in loss by with_none.",
    wrong=[(bayes_risk, "That is the loss. Compare it with with_none.")],
)

# %%
rare = binary.vary(prevalence=PREVALENCE)
with_all = rare.best_score("log_loss")
with_none = rare.best_score("log_loss", [])
answer = None
exercise_1.check(answer)

# %%
# Solution
rare = binary.vary(prevalence=0.02)
with_all = rare.best_score("log_loss")
with_none = rare.best_score("log_loss", [])
answer = (with_none - with_all) / with_none
print(f"From {with_none:.3f} to {with_all:.3f}: {answer:.2f} is removed")

# %%
claim(0.28 < answer < 0.4, "about a third of the loss")
claim(with_none < binary.best_score("log_loss"), "has a lower loss than")

# %% [markdown]
# The assays can remove about a third of the loss.
# The loss itself falls, because "not a case" is now nearly always right.
# Indeed, a model of the rare disease with no blocks has a lower loss than any model of the commoner one.
# Compare a log loss with that of no blocks in the same study, and never across prevalences.
#
# ### Exercise 10.2: Choose the cut-off from the costs
#
# Suppose that a missed case costs 4 units, and a false alarm costs 1.
# For a patient with probability $p$, flagging then costs $1 - p$ on average, and not flagging costs $4p$.
# Work out the cut-off above which flagging is cheaper, and apply it to the probabilities `risk` and the outcomes `y`.
# Give the mean cost per patient, to three decimals.

# %%
exercise_2 = Exercise(
    np.where(risk > 0.2, 1 - y, 4 * y).mean(),
    hint="Solve 1 - p = 4p, then average both costs over all patients.",
    wrong=[
        (
            np.where(risk > 0.5, 1 - y, 4 * y).mean(),
            "0.5 suits equal costs.",
        )
    ],
    tolerance=0.001,
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
rules = pd.DataFrame(columns=["cost", "accuracy"], dtype=float)
for cutoff in [0.5, 0.2]:
    is_flagged = risk > cutoff
    costs = np.where(is_flagged, 1 - y, 4 * y)
    rules.loc[cutoff] = costs.mean(), np.mean(is_flagged == y)
answer = rules.cost[0.2]
rules.round(3)

# %%
claim(rules.loc[0.2] < rules.loc[0.5], "costs less, and is less accurate")

# %% [markdown]
# The two costs are equal when $1 - p = 4p$, which is at $p = 0.2$.
# That cut-off costs less, and is less accurate, than cutting at one half.
# The reasoning takes $p$ at face value, so it works only for a calibrated model.
#
# ### Exercise 10.3: Is the sum rule always better?
#
# Until now each assay has reported on its own biological process.
# Design a variant of `binary` in which the mean rule has a lower log loss than the sum rule.
# With 20 replicates of `ob.benchmark`, the confidence interval of the difference must exclude zero.
# Give the scenario as your answer.


# %%
def check_mean_rule_wins(scenario):
    if scenario.prevalence is None:
        return "Keep the outcome binary."
    result = ob.benchmark(scenario, strategies, replicates=20)
    return result.compare("late, mean", "late, sum").high < 0


exercise_3 = Exercise(
    check_mean_rule_wins,
    hint="What does a sum do to repeated evidence? Try latent_corr.",
    wrong=[(binary, "With independent signals, adding them up is right.")],
)

# %%
answer = None
exercise_3.check(answer)

# %%
# Solution
pairs = [("A", "B"), ("A", "C"), ("B", "C")]
answer = binary.vary(latent_corr=dict.fromkeys(pairs, 0.9))
trial = ob.benchmark(answer, strategies, replicates=20, random_state=SEED)
trial.compare("late, mean", "late, sum")

# %%
difference = trial.compare("late, mean", "late, sum")
claim(difference.high < 0, "the mean does better")

# %% [markdown]
# When all three assays report on nearly the same process, the sum counts one piece of evidence three times and becomes overconfident, so the mean does better.
# Neither fixed rule suits both studies.
# Intermediate integration avoids the choice, because its second model learns a weight for each block.
#
# ## Concept questions
#
# **1.** A disease affects 3% of a cohort, and a proteomics model has 97% accuracy.
# Is the model excellent, or are the proteins useless?
#
# <details><summary>Answer</summary>
#
# Neither follows.
# Calling everyone healthy reaches 97%, and so does a useful model that separates risks of 1% from risks of 30%.
# Ask for its log loss beside that of the model with no blocks.
#
# </details>
#
# **2.** Strategy one minus strategy two is +0.02 in AUC and +0.02 in log loss, and both confidence intervals exclude zero.
# Which is better?
#
# <details><summary>Answer</summary>
#
# Strategy one ranks patients better, and strategy two gives better probabilities, since a higher loss is worse.
# The differences do not cancel, because the metrics have no common scale.
# A calibration plot of strategy one is the next thing to draw.
#
# </details>
#
# **Next:** [lesson 11](11_survival.ipynb) asks not only whether an event happens, but when.

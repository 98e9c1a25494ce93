# %% [markdown]
# # Diagnostics
#
# A collaborator has added a fourth assay to the arthritis study, a panel of five urine markers, and reports that it lowers the error in predicting severity.
# What would you check before you believed it?
#
# A confidence interval is not enough, because it measures chance and cannot tell you that a comparison was unfair.
# For that you need a **diagnostic**, a check whose right answer you know in advance.
# In this lesson we simulate the study so that the urine markers are pure noise.
# Then we make mistakes on purpose, some of which make the noise look valuable, and see which check catches each one.
#
# ## Objectives
#
# - Check a contrast against blocks of known value.
# - Detect unmatched test sets, unequal tuning and leaks from held-out data.
# - Find out whether a result rests on one split, one person or an arbitrary choice.
#
# **Before you start:** [lesson 6](06_ablation_addition.ipynb).
# **Time:** 20 minutes, and 15 more for the exercises. Core path.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

import omibench_lite as ob
from omibench_lite.course import Exercise, setup

setup()

# %%
# Settings
SEED = 0
N_TRAIN = 200  # people in the study: 100 to 400
NOISE_GENES = 1000  # genes to choose from, for the leak: 100 to 2000

# %% [markdown]
# ## Run controls
#
# You would not trust a PCR without a positive control and a tube with no template, and an analysis can have both kinds of [control](../book/glossary.md#Control) too.
# Our **positive control** is the proteins, a block that must help.
# Our **negative control** is the urine markers, block D, which we make from pure noise and which therefore must not help.

# %%
scenario = ob.BASELINE.vary(sizes={"D": 5}, signal={"D": 0}, rho={"D": 0})
train, test = scenario.train_test(N_TRAIN, 2000, random_state=SEED)
early = ob.EarlyIntegration()
with_d = ob.evaluate_subsets(train, early, test=test)
controls = with_d.ablation().loc[["A", "D"]]
controls.round(3)

# %%
claim(controls.low["A"] > 0.3, "Both controls behave")
claim(abs(controls.estimate["D"]) < 0.08, "and D is close to zero")

# %% [markdown]
# Both controls behave: the proteins lower the mean squared error (MSE) by a wide margin, and D is close to zero.
# If the proteins had seemed to do harm, you would suspect a subtraction made the wrong way round, or the wrong comparator.
#
# Now for the mistake.
# A new model often gets more care than the old one that it is meant to beat.
# Suppose that the model with D has its ridge penalty tuned, while the model without D keeps a far too strong penalty from some earlier project.

# %%
old = ["A", "B", "C"]
new = ["A", "B", "C", "D"]
untuned = ob.EarlyIntegration(penalties=[2000])
neglected = ob.evaluate_subsets(train.select(old), untuned, test=test)
by_tuning = neglected.score(old) - with_d.score(new)
print(f"With unequal tuning, D seems to lower the MSE by {by_tuning:.2f}")

# %%
claim(by_tuning > 0.2, "The negative control has failed")

# %% [markdown]
# The negative control has failed, since noise appears to help.
# The control does not say where the fault is, but it tells you that the two models differ in more than the block.
# Here D took the credit for the tuning.
# The repair is to give both models the same grid of penalties and to tune each on its own blocks, as `with_d` did.
#
# ## Match the two sides
#
# New assays are seldom run on everyone.
# Suppose that urine was collected only from the held-out patients with moderate disease, because the mildest did not come back and the sickest could not.
# It seems natural to score each model on everyone who has its blocks.

# %%
moderate = test.take(test.y.abs() < 1)
without_d = ob.evaluate_subsets(train.select(old), early, test=test)
on_moderate = ob.evaluate_subsets(train, early, test=moderate)
unmatched = without_d.score(old) - on_moderate.score(new)
matched = on_moderate.score(old) - on_moderate.score(new)
print(f"Fall in MSE with D, on different people: {unmatched:.2f}")
print(f"Fall in MSE with D, on the same people:  {matched:.2f}")

# %% [markdown]
# Noise looks useful again.
# Patients near the average are easier to predict, so the model with D simply had the easier task.
# When both models are scored on the same people, the gain is close to zero.
#
# By hand, you would catch this by comparing the two lists of sample IDs.
# [`ob.check_matched`](../book/api.md#ob.check_matched) does that, and also compares the outcome values, the splits and the metric.

# %%
matching = ob.check_matched(without_d, on_moderate)
matching[["passed"]]

# %%
claim(unmatched > 0.2, "Noise looks useful again")
claim(abs(matched) < 0.08, "the gain is close to zero")
claim(not matching.passed["individuals"], "The unfair comparison fails")

# %% [markdown]
# The unfair comparison fails.
#
# ## Audit for leaks
#
# A [**leak**](../book/glossary.md#Leak) is any route by which the held-out people influence the model that is then scored on them.
# The classic one is to choose the most promising genes from the whole cohort, and only then to split it.
#
# ![Choosing features on everyone before the split lets the test people shape the model. Splitting first keeps them aside until the model is scored.](../book/diagrams/leak.svg)
#
# The two workflows below follow the two halves of the diagram.
# Both retain the 20 genes that correlate best with severity, and fit a ridge regression to the training set.


# %%
def select_and_predict(X, y, train, test):
    selector = SelectKBest(f_regression, k=20).fit(X, y)
    model = Ridge(alpha=50)
    model.fit(selector.transform(train.X.to_numpy()), train.y)
    return model.predict(selector.transform(test.X.to_numpy()))


# %% [markdown]
# The sound workflow selects on the training set, and the leaky one on everybody.


# %%
def predict_soundly(train, test):
    X = train.X.to_numpy()
    y = train.y.to_numpy()
    return select_and_predict(X, y, train, test)


def predict_with_leak(train, test):
    X = np.vstack([train.X, test.X])
    y = np.hstack([train.y, test.y])
    return select_and_predict(X, y, train, test)


# %% [markdown]
# We give both workflows 1,000 genes of pure noise, with 50 people for training and 50 held out.
# We judge them by $R^2$, the proportion of the variance in severity that they explain.
#
# <div class="alert alert-info">
#
# **Predict first.** No gene has anything to do with severity, and both models are fitted to the training set only. Can either reach a held-out $R^2$ well above zero?
#
# </div>

# %%
noise = ob.Scenario(
    sizes={"genes": NOISE_GENES}, signal={"genes": 0}, rho=0
)
workflows = {
    "split first": predict_soundly,
    "select first": predict_with_leak,
}
r2 = pd.DataFrame(index=range(15), columns=list(workflows), dtype=float)
for replicate in r2.index:
    pilot, held_out = noise.train_test(50, 50, SEED, replicate)
    for name, workflow in workflows.items():
        predicted = workflow(pilot, held_out)
        r2.loc[replicate, name] = r2_score(held_out.y, predicted)

# %% alt="Held-out R squared in 15 studies of pure noise. When the data are split first, nearly all studies lie below zero. When the genes are chosen first, all lie well above zero." caption="Choosing genes before the split finds a signature in pure noise."
ax = sns.swarmplot(r2, orient="h", size=6)
ax.axvline(0, color="0.5", linewidth=1)
ax.set_title("The leak makes pure noise look predictive")
ax.set_xlabel("Held-out R² (one dot for each study)")
plt.show()

# %%
claim(r2["split first"].mean() < 0, "The sound workflow finds nothing")
claim(r2["select first"] > 0, "finds a gene signature in every study")

# %% [markdown]
# The sound workflow finds nothing, which is the right answer.
# The leaky one finds a gene signature in every study.
# Among so many genes, some match the held-out patients' severity by chance, and selecting on everyone picks exactly those.
#
# <div class="alert alert-warning">
#
# **Common mistake: selecting features before the split.**
# Ambroise and McLachlan (2002) corrected for this in two published data sets, and the error-free predictions of small gene signatures disappeared.
# Any step that learns from several samples can leak, including filtering, scaling, filling in missing values and tuning.
# Do each within the training set, and do it again for every set of blocks.
#
# </div>
#
# You can find a leak without reading the code.
# [`ob.audit_leakage`](../book/api.md#ob.audit_leakage) changes the held-out outcomes, and then the features of some held-out people.
# In a sound workflow, neither change can move the predictions for the other held-out people.

# %%
cohort = noise.sample(100, random_state=SEED)
audits = pd.DataFrame()
for name, workflow in workflows.items():
    audits[name] = ob.audit_leakage(workflow, cohort)["passed"]
audits

# %%
claim(audits["split first"], "only the leaky workflow has any")
claim(not audits["select first"].iloc[1], "`False` marks a leak")

# %% [markdown]
# `False` marks a leak, and only the leaky workflow has any.
# The audit sees only the steps inside your function, so it cannot tell that a file was filtered before it reached you.
#
# ## Look behind the mean
#
# A real study seldom has thousands of people to hold out, so from here on we cross-validate the study `train`.
# Without a `test` set, `evaluate_subsets` partitions the people into five folds, three times over, which makes 15 splits.
# The contrast that it reports is a mean over those splits, and a single wild value can make a mean.
#
# Our mistake this time is in the clinical spreadsheet, where one patient's severity was entered as −999, a common code for "missing".
# Such an error does most harm in a patient with unusual measurements, so we give it to the one with the highest transcripts.

# %%
patient = train.blocks["B"].mean(axis=1).idxmax()
miscoded_y = train.y.copy()
miscoded_y[patient] = -999
studies = {"clean": train, "miscoded": ob.Study(train.blocks, miscoded_y)}
results = {
    name: ob.evaluate_subsets(study, early, random_state=SEED)
    for name, study in studies.items()
}

# %% [markdown]
# `contrast("B").values` holds the contrast of the transcripts in each split, so we can look at all 15.

# %% alt="The contrast of the transcripts in each of 15 splits, in two panels with different scales. With clean data the bars vary in height and nearly all are positive. With one miscoded outcome, three bars are hugely negative and the other twelve are small beside them." caption="One miscoded patient dominates the three splits in which that patient is held out. Note the two scales."
by_split = {name: r.contrast("B").values for name, r in results.items()}
fig, axes = plt.subplots(2, 1, figsize=(6.4, 4.8), sharex=True)
for ax, (name, values) in zip(axes, by_split.items(), strict=True):
    sns.barplot(values, color=ob.plots.COLOURS["B"], ax=ax)
    ax.axhline(0, color="0.3", linewidth=1)
    ax.set_title(f"{name}: the splits average {values.mean():.2f}")
    ax.set(xlabel="Split", ylabel="Fall in MSE\nwith B (points²)")
plt.show()

# %%
clean = by_split["clean"]
miscoded = by_split["miscoded"]
held_in = results["miscoded"].predictions().loc[patient, "split"]
claim((clean > 0).mean() > 0.7, "most agree that the transcripts help")
claim(np.ptp(clean) > clean.mean(), "the splits vary a good deal")
claim(miscoded.mean() < -2, "the transcripts seem to do great harm")
claim(set(miscoded.nsmallest(3).index) == set(held_in), "the same patient")

# %% [markdown]
# In the top panel the splits vary a good deal, because each scores only a fifth of the people, but most agree that the transcripts help.
# The splits share most of their training data, so do not count them as 15 independent experiments.
# In the bottom panel, which has another scale, the transcripts seem to do great harm.
# Nearly all of it comes from the three splits that hold out the same patient.
#
# `differences("B")` holds each person's paired difference in loss, and [`ob.influence`](../book/api.md#ob.influence) leaves out each person in turn.

# %%
influence = ob.influence(results["miscoded"].differences("B"), top=2)
print("The miscoded patient is", patient)
influence.round(2)

# %%
claim(influence.index[0] == patient, "The check names our patient")
claim(not influence.passed.iloc[0], "The check names our patient")

# %% [markdown]
# The check names our patient.
# Look such a value up, correct it if it is wrong, and run everything again.
# Do not delete a true value for being inconvenient.
#
# ## Vary the arbitrary choices
#
# Any analysis involves choices that could as well have gone another way, such as how the people were shuffled into folds.
# A finding should not depend on them.
# [`ob.stability`](../book/api.md#ob.stability) repeats an ablation with other splits, with a coarser grid of penalties, and with a tighter cap on extreme z-scores ("clipping").
# We try it on the metabolites, our weakest block, in a study of only 30 people.

# %%
small_study = ob.BASELINE.sample(30, random_state=SEED)
runs = {
    "transcripts, large": ob.stability(train, early).loc["B"],
    "metabolites, small": ob.stability(small_study, early).loc["C"],
}
pd.DataFrame({name: run["estimate"] for name, run in runs.items()}).round(3)

# %%
large, small = (run["estimate"] for run in runs.values())
claim(np.ptp(large) < 0.5 * large.mean(), "changes little beside its size")
claim(
    np.ptp(small) / abs(small.mean()) > np.ptp(large) / large.mean(),
    "moves much more in proportion",
)

# %% [markdown]
# The contrast of the transcripts in our main study changes little beside its size.
# That of the metabolites in the small study moves much more in proportion.
# If modest changes can reverse a contrast, report it as uncertain, and do not pick the run that you like.
# A stable result can still be far from the truth, because partitioning the same people again cannot reveal that they were an atypical sample.
#
# ## Conclusion
#
# Each check answers one suspicion, and each has a blind spot.
#
# | When you have | Check with | It cannot see |
# |---|---|---|
# | a new workflow | positive and negative controls | which step is at fault |
# | scores from separate runs | `check_matched` | unequal tuning |
# | a result that seems too good | `audit_leakage` | steps outside your function |
# | a large or erratic mean | the splits, and `influence` | a bias in every value |
# | a small study | `stability` | an atypical sample |
#
# These checks examine the analysis.
# Real measurements have faults of their own, such as a sequencing depth or a plate that goes with the outcome.
# [`ob.check_study`](../book/api.md#ob.check_study) looks for those.
#
# If your collaborator's result passes all these checks, you have reason to trust the comparison that was made.
# You still need to ask whether chance could explain it, and you should not stretch it further.
# The cartilage marker of [lesson 7](07_contributions_disagree.ipynb) could pass every check and still cause nothing, and another workflow or population needs its own contrast.
#
# ## Exercises
#
# ### Exercise 8.1: Which workflows leak?
#
# Read the three workflows and make a guess, then audit each on the study `train`.
# Answer with the set of names that leak, such as `{"predict_tuned"}`.


# %%
def predict_tuned(train, test):
    fits = [Ridge(alpha).fit(train.X, train.y) for alpha in ob.PENALTIES]
    best = max(fits, key=lambda model: model.score(test.X, test.y))
    return best.predict(test.X)


def predict_filtered(train, test):
    top = train.X.var().nlargest(10).index
    return Ridge().fit(train.X[top], train.y).predict(test.X[top])


def predict_centred(train, test):
    model = Ridge().fit(train.X - train.X.mean(), train.y)
    return model.predict(test.X - test.X.mean())


# %%
exercise_1 = Exercise(
    {"predict_tuned", "predict_centred"},
    hint="A sound workflow passes every row of ob.audit_leakage.",
    wrong=[({"predict_tuned"}, "A leak need not involve the outcomes.")],
)

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
passed = {
    each.__name__: ob.audit_leakage(each, train).passed
    for each in (predict_tuned, predict_filtered, predict_centred)
}
answer = {name for name, rows in passed.items() if not rows.all()}
pd.DataFrame(passed)

# %% [markdown]
# The first leaks, because it chooses its penalty by the held-out outcomes.
# The second is sound, since its filter sees only the training set.
# The third leaks through the features: it centres the held-out people on their own mean, so each prediction depends on who else was tested, and a single new patient would always look average.
#
# ### Exercise 8.2: A negative control for real data
#
# In a real study you do not know that any block is noise, but you can make one that is.
# From `train`, build an `ob.Study` with the same blocks and outcome, in which the transcripts keep their values and their correlations with each other, but say nothing about severity.
# Answer with the study.


# %%
def check_control(study):
    b = study.blocks["B"]
    original = train.blocks["B"]
    if not (study.y.equals(train.y) and study.X["A"].equals(train.X["A"])):
        return "Leave the outcome and the other blocks as they are."
    if not np.allclose(b.cov(), original.cov()):
        return "Shuffle whole rows, to keep the correlations."
    return np.isclose(b, original).mean() < 0.1


exercise_2 = Exercise(
    check_control,
    hint="Shuffle the rows of B's values, and leave the sample IDs where "
    "they are: a Study aligns by ID, which would undo the shuffle.",
    wrong=[(train, "B is still aligned by its sample IDs.")],
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
b = train.blocks["B"]
values = np.random.default_rng(SEED).permutation(b.to_numpy())
control = pd.DataFrame(values, index=b.index, columns=b.columns)
answer = ob.Study({**train.blocks, "B": control}, train.y)
shuffled = ob.evaluate_subsets(answer, early, random_state=SEED)
print(
    f"real transcripts:     {results['clean'].contrast('B').estimate:.2f}"
)
print(f"shuffled transcripts: {shuffled.contrast('B').estimate:.2f}")

# %%
claim(shuffled.contrast("B").estimate < 0.08, "its contrast collapses")

# %% [markdown]
# Each person gets someone else's transcripts, so the block still looks like real data, but its contrast collapses.
# One shuffle can mislead, so in practice you run your whole workflow on several.
# If the shuffled block helps on average, the comparison is faulty.
#
# ## Concept questions
#
# **1.** A collaborator sends the 50 genes that correlate best with the outcome in the whole cohort.
# Your workflow on that file passes the leak audit.
# Can you trust its held-out score?
#
# <details><summary>Answer</summary>
#
# No.
# The pass covers only your steps.
# The held-out outcomes helped to choose the genes before the audit began.
# Ask for all the genes, and move the selection into the workflow.
#
# </details>
#
# **2.** A benchmark has a leak, and also tunes one model more carefully than the other.
# Which will 10,000 more replicates remove?
#
# - (a) The leak.
# - (b) Neither.
# - (c) Both.
#
# <details><summary>Answer</summary>
#
# **(b).** Replicates average out noise, and these faults are the same in every replicate.
# You would get a narrower interval round the wrong number.
#
# </details>
#
# **Next:** [lesson 9](09_intervals.ipynb) asks the two questions that remain once a comparison is sound: does the block add information, and how much does prediction gain?

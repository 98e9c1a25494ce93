# %% [markdown]
# # Preparing assays
#
# Two files arrive from the laboratory.
# One counts the bacteria in stool samples from families with inflammatory bowel disease (IBD), and the other measures the small molecules in the same samples.
# Can you put them straight into a model, and ask which assay recognises the disease?
#
# You can, but raw values record how a sample was measured as well as what was in it, and a model will use either.
# Preparing an assay, or *preprocessing*, means removing the first without damaging the second.
#
# ## Objectives
#
# - Choose a transformation for counts, compositions and intensities.
# - Show how sequencing depth can pass for biology, and how a detection limit can hide it.
# - Decide whether a step may be done beforehand or must stay inside the folds.
#
# **Before you start:** [lesson 8](08_diagnostics.ipynb) for leaks, [lesson 10](10_binary_outcomes.ipynb) for the AUC and [lesson 12](12_wide_data.ipynb) for blockwise ridge.
# The first run downloads a study; see [how to run the course](../book/running.md) if you work offline.
# **Time:** 40 minutes, and 20 more for the exercises.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.base import BaseEstimator, TransformerMixin

import omibench_lite as ob
from omibench_lite.course import Exercise, setup

setup()

# %%
# Settings
SEED = 0
DEPTH_RATIO = 2.0  # reads of a simulated case, per control read: 1 to 4
UNDETECTED = 0.4  # proportion below the detection limit: 0.1 to 0.7

# %% [markdown]
# ## What an assay records
#
# Our generator makes features that are bell-shaped and comparable between samples.
# Instruments seldom do.
#
# | Kind | What it is | Usual preparation |
# |---|---|---|
# | Counts | How many short pieces of sequence, or *reads*, matched each gene or microbe | Divide by a measure of the sample's total, and take logs |
# | Compositions | Proportions of a whole, such as the cell types in blood | Logs of ratios (Aitchison 1982) |
# | Intensities | The signal from a mass spectrometer or an antibody | Take logs, and adjust for how much material was loaded |
# | Beta values | The proportion of DNA copies that are methylated at a site | *M-values*, $\log_2(\beta / (1 - \beta))$ |
# | Mutation calls | 1 if a gene is mutated, and 0 if not | None; a gene that was not sequenced is missing, and not 0 |
#
# The package does none of this for you.
# It fills in missing values and scales each feature, which changes neither a feature's shape nor the differences between samples' totals.
#
# ## A raw study
#
# Jacobs et al. (2016) collected stool from 21 families in which a child has IBD, at a time when the patients were in remission.
# We use the files as curated by Muller et al. (2022); the [references](../book/references.md) give the source and licence.
# The block `genera` holds read counts for each genus of microbe, and `metabolites` holds intensities.

# %%
paths = ob.datasets.files("gut_families")
genera = ob.read_table(paths["genera"])
metabolites = ob.read_table(paths["metabolites"])
people = ob.read_table(paths["metadata"], id_column="Sample")

# %% [markdown]
# Before touching the values, we decide whom the question is about.
# We count both forms of IBD, Crohn's disease (CD) and ulcerative colitis (UC).
# The *proband* is the patient through whom a family joined.

# %%
diagnoses = {"Normal": "healthy", "CD": "IBD", "UC": "IBD"}
people["health"] = people["Study.Group"].map(diagnoses)
is_child = people["Pedigree"].str.contains("Proband|Sibling")
pd.crosstab(is_child.rename("is a child"), people["health"])

# %% [markdown]
# Most of the patients are children, and most of the healthy people are parents.
# Gut microbes change with age, so a model of everyone could score well just by telling the generations apart.
# We therefore study only the children, some of them young adults, and compare patients with healthy brothers and sisters.
# Relatives share genes, food and microbes, so each family is a [group](../book/glossary.md#Groups) and stays in one fold.
#
# [`ob.check_study`](../book/api.md#ob.check_study) looks for technical patterns, and is worth running before any model.


# %%
def make_gut_study(blocks, people):
    tables = {name: x.loc[people.index] for name, x in blocks.items()}
    return ob.Study(tables, people["health"], groups=people["Family_ID"])


children = people[is_child]
raw = {"genera": genera, "metabolites": metabolites}
checks = ob.check_study(make_gut_study(raw, children))
checks[["found", "passed"]]

# %% [markdown]
# Both blocks fail the check of *skew*, which means that their values have a long tail to the right.
# Here is what that looks like for one genus, *Akkermansia*.

# %% alt="Two histograms of the reads of Akkermansia in 48 children. As counts, nearly all the children are in the first bar and a few lie far to the right. As logs, they spread across the whole axis." caption="On the raw scale a few children dominate, and the rest look alike. Logs show the differences among all of them."
reads = genera.loc[children.index].filter(like="g__Akkermansia").sum(axis=1)
_, (upper, lower) = plt.subplots(2, 1, figsize=(6.4, 4.4))
sns.histplot(reads, bins=20, ax=upper)
sns.histplot(np.log10(reads + 1), bins=20, ax=lower)
upper.set(xlabel="Reads", ylabel="Children")
lower.set(xlabel="log₁₀(reads + 1)", ylabel="Children")
plt.show()

# %%
failed = checks.index[~checks.passed].get_level_values("check")
claim(list(failed) == ["skew"] * 2, "Both blocks fail the check of skew")
claim((reads < reads.max() / 20).mean() > 0.5, "most children are in one")
by_health = is_child.groupby(people["health"]).mean()
claim(
    by_health["healthy"] < 0.5 < by_health["IBD"], "patients are children"
)

# %% [markdown]
# In the top panel most children are in one bar, so a linear model would treat 10 reads and 1,000 as much the same, and be steered by the few largest values.
# On the log scale, every tenfold change is a step of the same size.
# We add 1 first, because zero has no log; such an addition is called a *pseudocount*.
#
# The checks of *totals* and *missingness* passed.
# To see what they guard against, we turn to simulated data, where we know the truth.
#
# ## Sequencing depth
#
# A sample's [**sequencing depth**](../book/glossary.md#Sequencing-depth), or *library size*, is its total number of reads.
# It is set by the laboratory, and says nothing about the gut.
#
# ![One gut sample is sequenced to 40 and to 200 reads. The deep run has larger counts and similar proportions, and finds a rare genus that the shallow run missed.](../book/diagrams/depth.svg)
#
# We simulate 300 genera in 200 people, with **no difference** between the guts of cases and controls.
# As in real guts, a few genera are abundant and most are rare.
# But the cases are sequenced twice as deeply, as might happen if their samples went in a later run.

# %%
rng = np.random.default_rng(SEED)
is_case = pd.Series(np.arange(200) % 2, name="case")
amounts = np.exp(rng.normal(0, 2.5, 300) + rng.normal(size=(200, 300)))
proportions = amounts / amounts.sum(axis=1, keepdims=True)
depth = (
    5000 * rng.lognormal(0, 0.2, 200) * np.where(is_case, DEPTH_RATIO, 1)
)
counts = pd.DataFrame(rng.multinomial(depth.astype(int), proportions))

# %% [markdown]
# We compare the counts and their logs with three ways to remove depth.
#
# - Divide by the total, which gives proportions.
# - Take the [**centred log ratio**](../book/glossary.md#Centred-log-ratio) (CLR): add a pseudocount, take logs, and subtract the sample's mean log. Doubling every count adds the same amount to every log, and the subtraction takes it away again.
# - [**Rarefy**](../book/glossary.md#Rarefying) before taking the CLR: draw the same number of reads at random from every sample, and discard the rest.


# %%
def compute_clr(table):
    logs = np.log(table + 0.5)
    return logs.sub(logs.mean(axis=1), axis=0)


def rarefy_counts(table, read_count, rng):
    draw = rng.multivariate_hypergeometric
    return pd.DataFrame([draw(row, read_count) for row in table.to_numpy()])


# %%
versions = {
    "counts": counts,
    "log counts": np.log1p(counts),
    "proportions": counts.div(counts.sum(axis=1), axis=0),
    "CLR": compute_clr(counts),
    "rarefied, then CLR": compute_clr(rarefy_counts(counts, 2000, rng)),
}

# %% [markdown]
# <div class="alert alert-info">
#
# **Predict first.** There is no biology to find, so an AUC well above 0.5 is an artefact. Which of the five versions will be free of it?
#
# </div>


# %%
def score_assay(table, y, metric="auc", prepare=None):
    strategy = ob.EarlyIntegration(prepare=prepare)
    study = ob.Study({"assay": table}, y)
    subsets = ob.evaluate_subsets(study, strategy, metric, cv=5)
    return subsets.score(["assay"])


aucs = {name: score_assay(x, is_case) for name, x in versions.items()}

# %% alt="Bars of AUC for five versions of the same counts. Counts, log counts and CLR are all near 0.9. Proportions, and rarefied counts with CLR, are near the dashed line at 0.5." caption="Cases and controls differ only in sequencing depth. Any AUC well beyond the dashed line is an artefact."
ax = sns.barplot(pd.Series(aucs), orient="h", color="0.7")
ax.axvline(0.5, color="k", linestyle="--")
ax.set(xlabel="Cross-validated AUC", xlim=(0, 1))
plt.show()

# %%
claim(aucs["counts"] > 0.8, "The counts give an excellent biomarker")
claim(min(aucs["log counts"], aucs["CLR"]) > 0.75, "as do their logs")
claim(aucs["proportions"] < 0.65, "bring the AUC back to about 0.5")
claim(aucs["rarefied, then CLR"] < 0.65, "bring the AUC back to about 0.5")

# %% [markdown]
# The counts give an excellent biomarker for the sequencing run, as do their logs and, more surprisingly, the CLR.
# No fold has leaked: the difference is really in the table, so a held-out set from the same runs would confirm it.
#
# Logs fail because they only turn "twice as large" into "larger by a constant".
# The CLR fails because of the zeros.
# Doubling the depth does not double a zero, which either stays zero or becomes a first sighting, as in the diagram.
#
# Proportions and rarefying both bring the AUC back to about 0.5, and each has a cost.
# Proportions are still skewed, and rarefying throws reads away.
# The check of totals detects the problem, provided that you give it the raw counts.

# %%
depth_checks = ob.check_study(ob.Study({"counts": counts}, is_case))
depth_checks[["found", "passed"]]

# %%
claim(not depth_checks.passed["totals", "counts"], "detects the problem")

# %% [markdown]
# Better still, mix cases and controls in every run, so that depth has no reason to follow the outcome.
#
# ## Detection limits
#
# Depth creates a signal, and our next problem destroys one.
# An assay's [**detection limit**](../book/glossary.md#Detection-limit) is the smallest amount that it can measure.
# Smaller amounts are written as zero or left blank.
# Such a blank is not an unknown value, since it tells you that the amount was low.
#
# We simulate an inflammatory protein whose log level raises a severity score, and blank out its lowest values.
# Filling in a blank is called [**imputation**](../book/glossary.md#Imputation).
# The package uses the mean of the measured values, and a common alternative is half the limit.

# %%
level = pd.Series(rng.lognormal(0, 1, 300), name="protein")
severity = (np.log(level) + rng.normal(0, 0.6, 300)).rename("severity")
limit = level.quantile(UNDETECTED)
measured = np.log(level.where(level >= limit))
imputed = {
    "the mean": measured.fillna(measured.mean()),
    "half the limit": measured.fillna(np.log(limit / 2)),
}

# %% alt="Severity against the log protein level, in two panels. Filled with the mean, the undetected samples form a column in the middle of the measured values, below the trend. Filled with half the limit, they form a column at the left, in line with the trend." caption="The undetected samples (orange) have the lowest levels of all. The mean puts them among the high ones."
_, axes = plt.subplots(2, 1, figsize=(6.4, 5), sharex=True)
for ax, (name, x) in zip(axes, imputed.items(), strict=True):
    sns.scatterplot(
        x=x, y=severity, hue=measured.isna(), legend=False, ax=ax
    )
    ax.set(title=f"Filled with {name}", ylabel="Severity (points)")
ax.set_xlabel("Log of the protein level")
plt.show()

# %% [markdown]
# In the top panel the undetected samples, in orange, have been moved into the middle of the rest, where they break the trend.
# In the bottom one they are about where they belong.
# We score both, beside an assay with no limit.

# %%
r2 = pd.Series(name="R²", dtype=float)
for name, x in ({"no limit": np.log(level)} | imputed).items():
    r2[name] = score_assay(x.to_frame(), severity, metric="r2")
r2.round(2)

# %%
panel = measured.to_frame().assign(other=np.arange(300) % 7)
gaps = ob.check_study(ob.Study({"assay": panel}, severity))
claim(r2["the mean"] < r2["no limit"] / 2, "loses over half of the signal")
claim(r2["half the limit"] > 0.75 * r2["no limit"], "recovers most of it")
claim(not gaps.passed["missingness", "assay"], "The check of missingness")

# %% [markdown]
# The mean loses over half of the signal, and half the limit recovers most of it.
# The check of missingness warns you when blanks follow the outcome, but it cannot tell you why a value is blank.
# If a tube was lost, the mean is reasonable and half the limit is wrong, so ask the laboratory.
#
# ## Before the folds or inside them
#
# A [leak](../book/glossary.md#Leak) is any route by which the test samples shape the model.
# To decide whether a step can leak, ask: **could I do this to one new sample, with no other sample and no outcome?**
# If so, you may do it once, beforehand.
# If not, the step learns something from the samples, and it must learn that from the training samples only.
#
# | One sample at a time | Inside the folds |
# |---|---|
# | Logs and M-values | Scaling each feature |
# | Proportions and the CLR | Normalising to a reference made from the cohort |
# | Rarefying to a fixed depth | Filtering or selecting features |
# | Half of a limit that the laboratory states | Imputing a mean, or half the lowest value seen |
# | Pooling mutations by known pathways | Batch correction |
#
# Steps on the right that never look at the outcome usually leak little.
# Those that use it can invent a result.
#
# ### A correction that leaks
#
# We simulate 1,000 metabolites of pure noise in 100 people, who are assigned at random to ten runs of the instrument.
# Each run shifts each metabolite by its own amount.
# The table `runs` has a column for each run, with a 1 for the samples that were in it.


# %%
def simulate_runs(rng):
    runs = pd.get_dummies(rng.permutation(100) % 10, dtype=float)
    shifts = rng.normal(size=(10, 1000))
    return runs @ shifts + rng.normal(size=(100, 1000)), runs


# %% [markdown]
# A batch correction estimates those shifts and subtracts them.
# Many tools offer to "protect" the outcome, by including it in the regression that estimates the shifts, so that no disease signal is subtracted by accident.
# We write that as a scikit-learn **transformer**, an object whose `fit` learns from some samples, and whose `transform` applies what it learned to any sample.


# %%
class RunCorrector(TransformerMixin, BaseEstimator):
    def __init__(self, runs):
        self.runs = runs

    def fit(self, table, y):
        design = np.column_stack([self.runs.loc[table.index], y])
        self.shifts_ = np.linalg.lstsq(design, table)[0][:-1]
        return self

    def transform(self, table):
        return table - self.runs.loc[table.index] @ self.shifts_


# %% [markdown]
# First we correct the whole table and then cross-validate, as is often done.
# Then we give the transformer to the strategy as [`prepare`](../book/api.md#ob.Strategy), which fits it afresh to the training rows of each split.
# One small study is noisy, so we average over three.

# %%
is_ill = pd.Series(np.arange(100) % 2, name="ill")
leak = pd.DataFrame(columns=["beforehand", "inside the folds"], dtype=float)
for replicate in range(3):
    noise, runs = simulate_runs(rng)
    corrected = RunCorrector(runs).fit_transform(noise, is_ill)
    leak.loc[replicate] = [
        score_assay(corrected, is_ill),
        score_assay(noise, is_ill, prepare={"assay": RunCorrector(runs)}),
    ]
leak.mean().rename("AUC").round(2)

# %%
claim(leak["beforehand"].mean() > 0.68, "finds a biomarker in noise")
claim(abs(leak["inside the folds"].mean() - 0.5) < 0.12, "stays near 0.5")

# %% [markdown]
# The same correction finds a biomarker in noise when it is done beforehand, and stays near 0.5 inside the folds.
# In any finite sample, cases and controls differ a little by chance in each metabolite.
# The estimated shifts depend on those chance differences, so subtracting them writes a trace of everyone's outcome into everyone's values.
# The trace is faint in one metabolite, but the model adds up a thousand of them.
# No check of the finished table can be relied on to reveal this, so ask what was done to any "corrected" file that you receive.
#
# ## The gut study prepared
#
# The real study's totals did not follow the outcome, so the CLR is a reasonable choice for the genera.
# The metabolites have zeros where nothing was detected, and `log1p`, the log of the value plus 1, leaves those at the bottom of the scale.
# Both steps take one sample at a time, and we choose them before we see any score.

# %%
prepared = {
    "genera": compute_clr(genera),
    "metabolites": np.log1p(metabolites),
}
study = make_gut_study(prepared, children)
ridge = ob.BlockwiseRidge()
before = ob.evaluate_subsets(
    make_gut_study(raw, children), ridge, random_state=SEED
)
after = ob.evaluate_subsets(study, ridge, random_state=SEED)
losses = {"raw": before.table().score, "prepared": after.table().score}
pd.DataFrame(losses).rename_axis(columns="log loss").round(2)

# %% [markdown]
# Preparation lowers the estimated log loss of every model that uses an assay.
# A study this small cannot prove one transformation better than another, so our reason to prepare the values remains what we know about the assay.
#
# Does each prepared block hold information about the disease, and how much does prediction gain from it?
# The patients are about two years older than their siblings, so we also test the assays beyond age.

# %%
alone = ob.added_information(study, baseline=[], random_state=SEED)
with_age = make_gut_study({"age": people[["Age"]]} | prepared, children)
beyond_age = ob.added_information(
    with_age, keep=["age"], baseline=[], random_state=SEED
)
results = after.alone()[["estimate", "low", "high"]]
results.assign(
    p=alone.p_adjusted, p_beyond_age=beyond_age.p_adjusted
).round(3)

# %%
ages = children.groupby("health")["Age"].mean()
improvement = (losses["raw"] - losses["prepared"]).drop("none")
claim(improvement > 0, "lowers the estimated log loss of every model")
claim(1.5 < ages["IBD"] - ages["healthy"] < 2.5, "about two years older")
claim(alone.p_adjusted < 0.05, "each carried information about IBD")
claim(beyond_age.p_adjusted > alone.p_adjusted, "evidence was weaker")
claim(results.low < 0.05, "room for little or no benefit")
claim(results.high > 0.15, "and for a large one")

# %% [markdown]
# ## Conclusion
#
# In these children, stool genera and metabolites each carried information about IBD, although the evidence was weaker once we adjusted for age.
# Each confidence interval leaves room for little or no benefit in prediction, and for a large one, so the choice of assay is undecided.
# The patients were already diagnosed, so the signal may reflect their treatment or diet, and may not help with a diagnosis.
#
# ## Exercises
#
# ### Exercise 13.1: Which steps must wait?
#
# A colleague prepares a methylation study in five steps, and then cross-validates.
# Which of them belong inside the folds?
# Give a set of letters, such as `{"a", "b"}`.
#
# - (a) Turn the beta values into M-values.
# - (b) Keep the 5,000 sites that vary most.
# - (c) Drop the sites on the X and Y chromosomes.
# - (d) Subtract each sample's median from its values.
# - (e) Fill each blank with the site's mean among people with the same diagnosis.

# %%
exercise_1 = Exercise(
    {"b", "e"},
    hint="Could you do the step to one new sample, with nothing else?",
    wrong=[
        ({"e"}, "A step can learn from other samples without the outcome."),
        ({"b", "d", "e"}, "A sample's own median needs no other sample."),
    ],
)

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
answer = {"b", "e"}
sorted(answer)

# %% [markdown]
# Steps (a), (c) and (d) need only the sample itself, or a list that was known in advance.
# Step (b) compares samples, and belongs in `prepare`.
# Step (e) is far worse, since it writes the diagnosis into the features.
# Even inside the folds it must change, because a new patient has no diagnosis yet: use the mean of all the training samples.
#
# ### Exercise 13.2: Remove depth and keep the biology
#
# Write a function that takes a table of counts and returns a prepared table, without rarefying, and give the function as your answer.
# It must pass two [controls](../book/glossary.md#Control), scored by `score_assay`.
# On `counts`, where there is no biology, the AUC must be below 0.65.
# On `planted`, where ten common genera really are three times as abundant in the cases, it must be above 0.85.

# %%
changed = amounts.copy()
common_index = np.argsort(-amounts.mean(axis=0))[10:20]
changed[np.ix_(is_case == 1, common_index)] *= 3
changed /= changed.sum(axis=1, keepdims=True)
planted = pd.DataFrame(rng.multinomial(depth.astype(int), changed))


# %%
def check_controls(prepare):
    if score_assay(prepare(counts), is_case) >= 0.65:
        return "Depth still predicts the outcome. Which genera reveal it?"
    if score_assay(prepare(planted), is_case) <= 0.85:
        return "The planted signal is lost."
    return True


exercise_2 = Exercise(
    check_controls,
    hint="Give a function from a table to a table, without calling it.",
    wrong=[(lambda step: step is compute_clr, "The zeros reveal depth.")],
)

# %%
answer = None
exercise_2.check(answer)


# %%
# Solution
def compute_common_clr(table):
    return compute_clr(table.loc[:, (table > 0).mean() > 0.95])


answer = compute_common_clr
print(f"No biology: {score_assay(answer(counts), is_case):.2f}")
print(f"Planted:    {score_assay(answer(planted), is_case):.2f}")

# %% [markdown]
# Among genera that are nearly always seen, there are few zeros, so the CLR removes depth as it should.
# The second control matters, because a step that erased everything would pass the first.
# This filter would also erase a real signal in a rare genus, and it looks at several samples, so in a real analysis it belongs in `prepare`.
#
# ## Concept questions
#
# **1.** A genus makes up 10% of the reads in controls and 5% in patients.
# Do the patients have less of it?
#
# <details><summary>Answer</summary>
#
# Not necessarily.
# They may have just as much of it, and twice as many microbes in all.
# Proportions can serve to predict the disease, but a claim about amounts needs a measurement of the total.
#
# </details>
#
# **2.** Does taking logs of the whole table before cross-validation leak?
#
# <details><summary>Answer</summary>
#
# No, since each value's log is the same whoever else is in the study.
# But trying five transformations, and reporting the one with the best cross-validated score, does let the test folds shape the result.
#
# </details>
#
# **Next:** [lesson 14](14_batches.ipynb) asks what to do when the runs, plates or hospitals themselves follow the outcome.

# %% [markdown]
# # Survival outcomes
#
# An oncologist knows a patient's age and the stage of her breast cancer.
# Would measuring the tumour's microRNAs or proteins say more about how long she will live?
#
# The outcome looks like a number, but for most patients it is unknown, because they were alive when the study ended.
# We will use what *is* known about them, and then see how ignoring the problem produces a convincing false discovery in real data.
#
# ## Objectives
#
# - Explain censoring and hazard, and compute a Kaplan–Meier curve and the concordance.
# - Test and estimate what an assay adds to age and stage.
# - Trace a false discovery to its source.
#
# **Before you start:** [lesson 9](09_intervals.ipynb) for tests and confidence intervals, and [lesson 10](10_binary_outcomes.ipynb) for the AUC.
# The first run downloads a study; see [how to run the course](../book/running.md) if you work offline.
# **Time:** 35 minutes, and 20 more for the exercises.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

import omibench_lite as ob
from omibench_lite.course import Exercise, setup

setup()

# %%
# Settings
SEED = 0
PATIENT_COUNT = 3000  # in the simulated study: 300 to 10000

# %% [markdown]
# ## Censoring
#
# A survival study follows each patient from a starting point, such as diagnosis, and waits for an **event**, such as death or relapse.
# Often the follow-up ends first, because the study closes or the patient moves away.
# Her time is then [**censored**](../book/glossary.md#Censoring): we know only that she lived at least that long.
#
# ![Follow-up lines of six patients. Three end in a death. Three end with the patient alive, and continue as dotted arrows for an unknown time.](../book/diagrams/censoring.svg)
#
# The outcome therefore takes two columns, the time and whether it ended in the event.
# [`ob.Survival`](../book/api.md#ob.Survival) holds them together.
# Here are the six patients of the diagram.

# %%
years = pd.Series([2.0, 5.0, 3.6, 1.4, 0.8, 3.1], index=range(1, 7))
died = pd.Series([1, 0, 1, 0, 1, 0], index=range(1, 7))
example = ob.Survival(years, died)
example

# %% [markdown]
# Patient 4 has a shorter time than patient 1, yet she may well have lived longer.
#
# ## The Kaplan-Meier curve
#
# What proportion of such patients are alive after four years?
# We cannot simply count, because we do not know about patients 4 and 6.
# But at each death we do know who was **at risk**, that is, alive and still being followed.
#
# At 0.8 years, six are at risk and one dies, so 5/6 survive.
# Patient 4 then leaves, so at 2 years only four are at risk, and 3/4 of them survive.
# To be alive after both moments you must survive each in turn, so we multiply: 5/6 × 3/4.
# Going on like this gives the [**Kaplan–Meier curve**](../book/glossary.md#Kaplan-Meier-curve).


# %%
def estimate_survival(time, event):
    table = event.groupby(time).sum().to_frame("deaths")
    table["at risk"] = len(time) - np.sort(time).searchsorted(table.index)
    table["alive"] = (1 - table["deaths"] / table["at risk"]).cumprod()
    return table


estimate_survival(example["time"], example["event"]).round(2)

# %% [markdown]
# The estimate for four years is the last one before that time.
# A censored patient counts for as long as she was seen, and then leaves without lowering the curve.
# This assumes that those who leave have the same prospects as those who stay, which is called *non-informative censoring*.
#
# Two shortcuts would let you use ordinary regression instead.
# One treats times as numbers, as if everyone had died on the day that she was last seen.
# The other drops the censored patients.
# We try both on simulated lifetimes, in a study that follows each patient for up to ten years.
#
# <div class="alert alert-info">
#
# **Predict first.** Dropping the censored leaves only true times of death. Will it give the true survival curve?
#
# </div>

# %%
rng = np.random.default_rng(SEED)
lifetime = pd.Series(rng.lognormal(np.log(6), 0.9, PATIENT_COUNT))
follow_up = rng.uniform(0, 10, PATIENT_COUNT)
time = np.minimum(lifetime, follow_up)
event = lifetime <= follow_up

# %% alt="Four survival curves over eight years. The Kaplan-Meier curve lies on the true one, which falls to about 0.4. The curves for times as numbers and for censored dropped both fall to nearly zero." caption="Kaplan–Meier recovers the true curve from censored data. Both shortcuts make the disease look far deadlier than it is."
grid = pd.Index(np.linspace(0, 8, 81), name="Years since diagnosis")
curves = pd.DataFrame(index=grid)
curves["truth"] = [(lifetime > t).mean() for t in grid]
estimated = estimate_survival(time, event)["alive"]
curves["Kaplan–Meier"] = estimated.asof(grid).fillna(1)
curves["times as numbers"] = [(time > t).mean() for t in grid]
curves["censored dropped"] = [(time[event] > t).mean() for t in grid]
ax = sns.lineplot(curves)
ax.set(ylabel="Proportion alive")
sns.move_legend(ax, "upper left", bbox_to_anchor=(1, 1))
plt.show()

# %%
errors = curves.sub(curves["truth"], axis=0)
claim(errors["Kaplan–Meier"].abs().mean() < 0.03, "close to the truth")
claim(errors.iloc[50, 2:] < -0.2, "both shortcuts fall far below it")

# %% [markdown]
# The Kaplan–Meier curve stays close to the truth, and both shortcuts fall far below it.
# The first invents a death for every survivor.
# The second selects the patients who died soon enough to be seen, and so loses the long lives.
#
# ## Hazard and concordance
#
# The [**hazard**](../book/glossary.md#Hazard) is the rate of dying among those who are still at risk.
# If 2 of 100 patients at risk die within a month, the hazard is about 0.02 a month.
# [**Cox regression**](../book/glossary.md#Cox-regression) forms a weighted sum of a patient's features, her **risk score**, and multiplies a common hazard by the exponential of that score.
# A score that is higher by 0.7 thus doubles the hazard, which papers report as a **hazard ratio** of 2.
# The model assumes *proportional hazards*: the ratio between two patients is the same at all times.
#
# To judge the scores, take two patients and ask whether the one who died first had the higher score.
# A pair is **comparable** only if we know who died first, so the shorter of its two times must end in a death.
# The [**concordance**](../book/glossary.md#Concordance), or Harrell's **C**, is the proportion of comparable pairs that the scores put in the right order.
# As with the AUC, 0.5 is guessing, 1 is perfect, and a tie in the scores counts as half.


# %%
def compute_concordance(outcome, risk):
    time = outcome["time"].to_numpy()
    event = outcome["event"].to_numpy()
    is_comparable = event[:, None] & np.less.outer(time, time)
    differences = np.subtract.outer(risk, risk)[is_comparable]
    return np.mean(differences > 0) + np.mean(differences == 0) / 2


concordance = compute_concordance(example, risk=[3, 1, 5, 4, 6, 2])
print(f"C = {concordance:.2f}")

# %%
claim(np.isclose(concordance, 8 / 9), "get eight of them right")

# %% [markdown]
# You can check this on the diagram.
# Patient 5 died before five others, patient 1 before three and patient 3 before one, which makes nine comparable pairs.
# Our made-up scores get eight of them right; they are wrong only in rating patient 3 above patient 1.
#
# ## A breast cancer study
#
# Our real data come from The Cancer Genome Atlas (Cancer Genome Atlas Network 2012), in the layout of LinkedOmics (Vasaikar et al. 2018); the [references](../book/references.md) give the source and licence.
# One block holds the log levels of microRNAs (miRNAs), short RNAs that regulate genes, measured by sequencing.
# The other holds proteins, measured with antibodies.
# The files have a row for each feature, so `ob.read_table` must transpose them.

# %%
paths = ob.datasets.files("linkedomics_brca")
mirna = ob.read_table(paths["mirna"], features_in_rows=True)
protein = ob.read_table(paths["protein"], features_in_rows=True)
records = ob.read_table(paths["clinical"], features_in_rows=True)

# %% [markdown]
# We keep the patients who have both assays and an outcome.
# The stage, from I to IV, says how far the cancer had spread at diagnosis, and we code it as 1 to 4.

# %%
records = records.dropna(subset=["overall_survival", "status"])
ids = records.index.intersection(mirna.index).intersection(protein.index)
records = records.loc[ids]
stages = {"stagei": 1, "stageii": 2, "stageiii": 3, "stageiv": 4}
clinical = records["years_to_birth"].to_frame("age")
clinical["stage"] = records["pathologic_stage"].map(stages)

# %% [markdown]
# The time is in days, and `status` is 1 for a death.
# Always look that up, since some files use 1 for a patient who is alive.

# %%
outcome = ob.Survival(records["overall_survival"], records["status"])
assays = {"mirna": mirna.loc[ids], "protein": protein.loc[ids]}
study = ob.Study({"clinical": clinical} | assays, outcome, units="days")
print(f"{len(study)} patients, of whom {outcome['event'].sum()} died")

# %% [markdown]
# The precision of a survival study depends mainly on its number of events, so this one is smaller than it looks.
#
# ### What do the assays add?
#
# Age and stage cost nothing, so we make them [mandatory covariates](../book/glossary.md#Mandatory-covariates): `keep` puts them in every model.
# We first test whether each assay holds any [information](../book/glossary.md#Added-information) beyond them.

# %%
information = ob.added_information(
    study, keep=["clinical"], baseline=[], random_state=SEED
)
information.round(2)

# %% [markdown]
# We then estimate how much prediction gains.
# Given a survival outcome, a strategy fits Cox regression with a ridge penalty, and is scored by C.

# %%
early = ob.EarlyIntegration()
subsets = ob.evaluate_subsets(
    study, early, keep=["clinical"], random_state=SEED
)
print(f"C with age and stage alone: {subsets.score([]):.2f}")
subsets.addition().round(3)

# %%
claim(information.p > 0.05, "The test finds no evidence")
claim(subsets.addition().estimate.abs() < 0.015, "gains are close to zero")

# %% [markdown]
# The test finds no evidence that either assay adds information, and both estimated gains are close to zero.
# That is not proof that the assays are useless.
# When a model all but ignores a block, the package can only approximate the gain that the study might have missed, so the upper confidence limits are rough.
# They also concern one workflow, trained on few deaths.
# We report that no gain was detected, and leave open whether a larger study would find a worthwhile one.
#
# This is a common result.
# Across 18 cancer data sets, Herrmann et al. (2021) found that omics models seldom did much better than the clinical variables alone.
#
# ### Survival curves
#
# C judges only the order of patients, but a patient wants to know her chances.
# [`predict_survival`](../book/api.md#ob.Strategy.predict_survival) gives the probability of being alive at any times that you choose.
# Here are the curves that the clinical model gives to a 60-year-old at each of three stages.

# %%
model = ob.EarlyIntegration().fit(study.X[["clinical"]], study.y)
patients = pd.DataFrame({"age": 60, "stage": [1, 2, 3]}, ["I", "II", "III"])
times = np.arange(0, 3650, 30)
survival = model.predict_survival({"clinical": patients}, times).T
survival.index = times / 365.25

# %% alt="Predicted survival over ten years for a 60-year-old at stages I, II and III. All three step downwards, and a later stage falls faster." caption="A Cox model gives each patient a whole curve. The late steps are large because few patients were followed for that long."
ax = sns.lineplot(survival, drawstyle="steps-post")
ax.set(xlabel="Years since diagnosis", ylim=(0, 1.02))
ax.set(ylabel="Probability of being alive")
ax.get_legend().set_title("Stage")
plt.show()

# %% [markdown]
# A later stage lowers the whole curve.
# The [**integrated Brier score**](../book/glossary.md#Integrated-Brier-score) judges such curves, and so responds to calibration as well as to order.
# At each of many times, it takes the squared difference between the predicted probability of being alive and what happened (1 or 0), and then it averages.
# Patients whose state is known get extra weight, to stand in for those who were censored.

# %%
brier = subsets.with_metric("integrated_brier")
print(f"Age and stage alone: {brier.score([]):.4f}")
brier.addition().round(4)

# %%
claim(survival["I"] >= survival["III"], "A later stage lowers the whole")
claim(brier.addition().low < 0, "detects no gain either")

# %% [markdown]
# A positive contrast would again mean that the assay helps, and this metric detects no gain either.
#
# ## A false discovery
#
# The file has a numeric column called `overall_survival`, and it is very easy to use it as the outcome by itself.
# Let us make that mistake.

# %%
days = records["overall_survival"]
mistaken = ob.Study(study.blocks, days, units="days")
discovery = ob.added_information(
    mistaken, keep=["clinical"], baseline=[], random_state=SEED
)
discovery.round(4)

# %%
false_gains = ob.evaluate_subsets(
    ob.Study(assays, days, units="days"), early, "rmse", random_state=SEED
).alone()
false_gains.round(1)

# %%
claim(discovery.p_adjusted < 0.05, "Both assays now pass the test")
claim(15 < false_gains.estimate["mirna"] < 60, "by several weeks")

# %% [markdown]
# Both assays now pass the test for information beyond age and stage.
# The second table gives the fall in RMSE, in days: by itself, miRNA seems to cut the error in predicted survival by several weeks.
# No data leaked and the folds were sound, so nothing in the cross-validation warns us.
#
# Most of these times belong to patients who were alive when last seen, and record only how long they were followed.
# Could the assays be predicting that?
#
# ### Trace it to the sites
#
# The second field of a patient's ID names the **site**, the hospital or tissue bank that supplied her tumour.
# We plot the follow-up of the surviving patients at the largest sites.

# %%
site = ids.to_series().str.split(".").str[1].rename("site")
is_large_site = site.map(site.value_counts()) >= 30
followed = (days / 365.25)[is_large_site & ~outcome["event"]]
medians = followed.groupby(site).median().sort_values()

# %% alt="The years of follow-up of surviving patients at the eight largest sites, as dots with a mark at each median. The medians run from about one year to over seven." caption="These patients were all alive when last seen, so the sites differ in follow-up and not in survival. Black bars are medians."
ax = sns.stripplot(
    x=followed, y=site, order=medians.index, jitter=False, alpha=0.4
)
ax.plot(medians, medians.index, "k|", markersize=18, mew=2, zorder=3)
ax.set(xlabel="Follow-up of surviving patients (years)", ylabel="Site")
plt.show()

# %% [markdown]
# The median survivor, marked in black, was followed for about a year at the top site, and for over seven at the bottom one.
# If the assays can recognise a site, they can predict the time.
# To see whether they can, we try to tell those two sites apart from the tumours alone.

# %%
is_selected = site.isin([medians.idxmin(), medians.idxmax()])
two_sites = ob.Study(
    {name: table[is_selected] for name, table in assays.items()},
    site[is_selected],
)
recognition = ob.evaluate_subsets(
    two_sites, early, "auc", cv=5, random_state=SEED
)
recognition.table().round(2)

# %% [markdown]
# Either assay recognises the site far better than guessing, which would give an AUC of 0.5.
# Sites may differ in their patients, or in how and when they handled the tissue.
# If that is the route, then making the site a mandatory covariate should weaken the discovery.

# %%
with_site = study.blocks | {"site": site.to_frame()}
adjusted = ob.added_information(
    ob.Study(with_site, days),
    keep=["clinical", "site"],
    baseline=[],
    random_state=SEED,
)
adjusted.round(3)

# %%
claim(outcome["event"].mean() < 0.3, "Most of these times belong")
claim(medians.min() < 1.5 < 7 < medians.max(), "for over seven")
claim(recognition.alone().low > 0.1, "far better than guessing")
claim(adjusted.p > 3 * discovery.p, "Both p-values are much larger")

# %% [markdown]
# Both p-values are much larger.
# The sites explain much of the discovery, though perhaps not all: within a site, too, the patients with long follow-up are those whose samples are oldest.
# Adjusting for the site is no cure for the wrong outcome.
#
# ### Check before you fit
#
# [`ob.check_study`](../book/api.md#ob.check_study) would have warned us before any model was fitted.

# %%
checks = ob.check_study(mistaken, site=site)
checks.loc[~checks.passed, ["found"]]

# %% [markdown]
# The outcome looks like a censored time, it differs between sites, and even the pattern of missing proteins follows it.
# The table's `cure` column says what to do about each failure.
# The censoring check relies on the names of columns, so it can miss a time with an unusual name.
#
# Sites can differ in true survival as well, so we repeat the *correct* analysis with the site as a covariate.

# %%
within_sites = ob.added_information(
    ob.Study(with_site, outcome),
    keep=["clinical", "site"],
    baseline=[],
    random_state=SEED,
)
within_sites.round(2)

# %%
failed = set(checks.index[~checks.passed].get_level_values("check"))
claim(
    {"censoring", "site", "missingness"} <= failed,
    "looks like a censored time",
)
claim(within_sites.p_adjusted > 0.05, "whether or not we adjusted")

# %% [markdown]
# ## Conclusion
#
# In this study we found no evidence that miRNA or protein adds to age and stage, whether or not we adjusted for the site.
# With so few deaths, that does not rule out a useful gain.
# The result concerns linear Cox models of death from any cause, and says nothing about relapse or the response to a treatment.
#
# ## Exercises
#
# ### Exercise 11.1: Five-year survival
#
# Use `estimate_survival` and `outcome` to estimate the proportion of the breast cancer patients who are alive after five years, which is 1,826 days.
# Give a number between 0 and 1, to two decimals.

# %%
steps = estimate_survival(outcome["time"], outcome["event"])["alive"]
exercise_1 = Exercise(
    steps.asof(1826),
    hint="Take the last value of 'alive' at or before 1,826 days.",
    wrong=[((days > 1826).mean(), "That treats the times as numbers.")],
)

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
alive = estimate_survival(outcome["time"], outcome["event"])["alive"]
answer = alive.loc[:1826].iloc[-1]
print(f"Kaplan–Meier {answer:.2f}; by counting {(days > 1826).mean():.2f}")

# %%
claim(0.75 < answer < 0.85, "About four patients in five")

# %% [markdown]
# About four patients in five live for five years.
# Counting the times beyond five years gives a far lower proportion, because it treats everyone who was followed for less as dead.
#
# ### Exercise 11.2: A third shortcut
#
# A colleague suggests a binary outcome, "died within five years", so as to use a classifier.
# For how many of the patients is that outcome unknown?
# Give a whole number.

# %%
is_short = outcome["time"] < 1826
exercise_2 = Exercise(
    int((is_short & ~outcome["event"]).sum()),
    hint="Who left the study alive before five years had passed?",
    wrong=[
        (int((~outcome["event"]).sum()), "Some were censored later."),
        (int(is_short.sum()), "For those who died, we know the answer."),
    ],
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
is_unknown = (outcome["time"] < 1826) & ~outcome["event"]
answer = int(is_unknown.sum())
print(f"{answer} of {len(outcome)} patients")

# %%
claim(answer > len(outcome) / 2, "unknown for most of the patients")

# %% [markdown]
# The outcome is unknown for most of the patients.
# Calling them survivors would favour the sites with short follow-up, and dropping them would keep those sites' deaths and lose their survivors.
# Either way the site would predict the outcome again.
# To get a five-year risk, fit a survival model and read its curve at five years.
#
# ### Exercise 11.3: More patients or longer follow-up?
#
# `ob.BASELINE.vary(event_share=0.3)` is a scenario in which 30% of the patients die during follow-up.
# You can afford a `"large"` study of 300 patients that sees 4% of them die, or a `"long"` one of 120 patients that sees 60% die.
# Which more often detects that block B adds information, at p < 0.05?
# Simulate about 20 studies of each kind, and give the name of the better design.

# %%
exercise_3 = Exercise(
    "long",
    hint="Call ob.added_information on scenario.sample(n, seed).",
    wrong=[("large", "Count the deaths that each study expects.")],
)

# %%
answer = None
exercise_3.check(answer)


# %%
# Solution
def estimate_power(patient_count, event_share, seeds):
    scenario = ob.BASELINE.vary(event_share=event_share)
    studies = [scenario.sample(patient_count, seed) for seed in seeds]
    tests = [ob.added_information(s, baseline=["A", "C"]) for s in studies]
    return np.mean([test.p["B"] < 0.05 for test in tests])


seeds = range(20 * SEED, 20 * SEED + 20)
power = pd.Series(name="power", dtype=float)
power["large"] = estimate_power(300, 0.04, seeds)
power["long"] = estimate_power(120, 0.6, seeds)
answer = power.idxmax()
power.to_frame().round(2)

# %%
claim(power["long"] > power["large"], "detects B more often")

# %% [markdown]
# The long study detects B more often, with far fewer assays to pay for.
# It expects 72 deaths, and the large one only 12.
# Censored patients do help, as the comparison for those who died, but it is mainly events that give a survival study its power.
#
# ## Concept questions
#
# **1.** One patient was censored at 2 years, and another died at 5.
# Does the pair count towards C?
#
# <details><summary>Answer</summary>
#
# No.
# The first patient may have died at 3 years or at 30, so we do not know who died first.
# Had she been censored at 6 years, the pair would count.
#
# </details>
#
# **2.** In a trial, patients who become very ill tend to stop attending, and are recorded as censored.
# Does `ob.Survival` allow for that?
#
# <details><summary>Answer</summary>
#
# No.
# This censoring is informative: those who leave are worse off than those who stay, so the curves will be too optimistic.
# You need to know why follow-up ended, or to find the deaths in a registry.
#
# </details>
#
# **Next:** [lesson 12](12_wide_data.ipynb) looks at what happens when a block has more features than the study has people.

# %% [markdown]
# # Alzheimer's biomarkers
#
# You are planning a study to detect early cognitive impairment.
# The [quick start](00_quick_start.ipynb) found that a genotype adds almost nothing to three markers in spinal fluid.
# How can that be true of the best-known risk gene for Alzheimer's disease, and does the answer survive other analyses?
#
# ## Objectives
#
# - Explain how a risk gene can be informative in one study and add nothing in another.
# - Compare two assays head to head.
# - Tell a conclusion that survives other analyses from one that does not.
#
# **Before you start:** [lesson 7](07_contributions_disagree.ipynb) and [lesson 9](09_intervals.ipynb).
# **Time:** 25 minutes, and 15 more for the exercises.

# %%
import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns

import omibench_lite as ob
from omibench_lite.course import Exercise, setup

setup()

# %%
# Settings
SEED = 0
MINIMUM_GAIN = 0.05  # fall in log loss worth paying for: 0.01 to 0.2

# %% [markdown]
# ## What the assays measure
#
# Craig-Schapiro et al. (2011) studied people who were either cognitively healthy or mildly impaired.
# Each gave one sample of cerebrospinal fluid (CSF), which bathes the brain and is drawn through a needle in the lower back.
# [`ob.datasets.alzheimers`](../book/api.md#ob.datasets.alzheimers) loads their data without a download.

# %%
study = ob.datasets.alzheimers()
study.y.value_counts().to_frame("people")

# %% [markdown]
# There are four blocks.
#
# - **`age_sex`** holds each person's age and sex.
# - **`apoe`** is a DNA test of the gene for apolipoprotein E, which carries lipids in the brain. Everyone inherits two of its three versions, E2, E3 and E4, and each copy of E4 raises the risk of Alzheimer's disease.
# - **`core_csf`** holds three markers of the disease itself. Amyloid β42 (Aβ42) *falls* in the fluid as it is trapped in plaques in the brain. Tau and phosphorylated tau, the protein of the tangles inside neurons, *rise*.
# - **`proteins`** is an exploratory panel, in which antibodies measure 124 proteins of the same fluid at once. They include cytokines, growth factors, hormones and lipid carriers.
#
# ## Fix the question first
#
# Four blocks and several metrics allow dozens of contrasts, and some will look good by chance.
# We therefore write down a plan before we fit anything.
#
# - **Workflow:** [blockwise ridge](../book/glossary.md#Blockwise-ridge), a logistic regression with a penalty for each block, so that 124 proteins cannot swamp three markers.
# - **Metric:** log loss, under repeated stratified cross-validation.
# - **Comparators:** first age and sex, which are [mandatory covariates](../book/glossary.md#Mandatory-covariates), and then the core markers too.
# - **Minimum worthwhile gain:** a fall of 0.05 in log loss, which is more demanding than in the quick start.
#
# A fall of 0.05 means that the probability given to a person's true diagnosis is typically 5% larger.
#
# ## Add to what is free
#
# The function below puts the test of [added information](../book/glossary.md#Added-information) beside the gain in log loss, and gives both the same comparator.


# %%
def assess_additions(study, subsets, baseline):
    test = ob.added_information(study, subsets.keep, baseline)
    gains = subsets.addition(baseline)
    return gains.join(test)[["p_adjusted", "estimate", "low", "high"]]


# %%
covariates = ["age_sex"]
blockwise = ob.BlockwiseRidge()
subsets = ob.evaluate_subsets(
    study, blockwise, keep=covariates, random_state=SEED
)
first = assess_additions(study, subsets, baseline=[])
first.round(4)

# %%
claim(first.p_adjusted < 0.05, "All three assays carry information")
claim(
    first.low[["core_csf", "proteins"]] > MINIMUM_GAIN,
    "Either fluid assay is worthwhile",
)
claim(first.low["apoe"] < MINIMUM_GAIN, "The genotype is not shown to be")

# %% [markdown]
# All three assays carry information beyond age and sex.
# Either fluid assay is worthwhile, since even the lower limit of its confidence interval exceeds the minimum.
# The genotype is not shown to be worthwhile, although its p-value is small.
#
# ## Three markers against 124
#
# Is the large panel better than the three core markers?
# Their two confidence intervals overlap, but that is no way to decide, because both come from the same people.
# [`compare`](../book/api.md#ob.Subsets.compare) takes the paired difference between any two sets of blocks.

# %%
head_to_head = subsets.compare(["proteins"], ["core_csf"])
head_to_head

# %%
claim(abs(head_to_head.estimate) < 0.03, "The estimate is close to zero")
reach = min(-head_to_head.low, head_to_head.high)
claim(reach > MINIMUM_GAIN, "either could be better by a worthwhile margin")

# %% [markdown]
# The estimate is close to zero, so forty times as many proteins bought no clear advantage.
# That does not prove the two equal, for the interval shows that either could be better by a worthwhile margin.
# With nothing to choose between them, we start from the three established markers.
#
# ## Add to the core markers
#
# The core markers now join the comparator, and we ask both questions again about the other two assays.

# %%
second = assess_additions(study, subsets, baseline=["core_csf"])
second.round(4)

# %% alt="Intervals for the fall in log loss from each assay, with a dashed line at the minimum worthwhile gain. Added to age and sex, both fluid assays lie right of the line and the genotype crosses it. Added to the core markers too, the genotype sits at zero, left of the line, and the panel lies above zero with its lower limit near the line." caption="Once the core markers are measured, the genotype falls short of the minimum worthwhile gain (dashed), while the panel still helps."
steps = {"to age and sex": first, "to those and\ncore markers": second}
ax = ob.plots.intervals(steps)
ax.axvline(MINIMUM_GAIN, color="k", linestyle="--")
ax.set_xlabel("Fall in log loss (nats)")
ax.set_title("What an assay adds depends\non what you already have")
plt.show()

# %%
claim(
    second.p_adjusted["proteins"] < 0.01, "The panel still adds information"
)
claim(second.low["proteins"] > 0, "it still improves prediction")
claim(second.estimate < first.estimate[second.index], "Both gains shrink")
claim(second.p_adjusted["apoe"] > 0.05, "The test no longer finds")
claim(second.high["apoe"] < MINIMUM_GAIN, "its whole interval lies left of")

# %% [markdown]
# Compare each orange square with the dot above it.
# Both gains shrink, because the core markers already supply part of the same information.
# The panel still adds information, and it still improves prediction.
# The test no longer finds the genotype, and its whole interval lies left of the dashed line.
# It takes that equivalence test to say "not worthwhile", since a large p-value might only mean that the study is too small.
#
# ## Where the genotype's signal went
#
# How can a well-known risk gene add nothing?
# Let us count each person's copies of E4, and look at the raw data.
# `.str.count` counts a piece of text within each value, so `"E3E4"` gives 1.

# %%
copies = study.blocks["apoe"]["Genotype"].str.count("E4").rename("E4")
impaired = study.y == "Impaired"
risk = impaired.groupby(copies).agg(people="size", impaired="mean")
risk.round(2)

# %% [markdown]
# The proportion who are impaired climbs with each copy, so the gene's link to the outcome is plain to see.
# Now look at what else changes with it.

# %% alt="Violin plots of amyloid beta 42 in spinal fluid for people with zero, one and two copies of E4. The level falls with each copy." caption="Aβ42 falls with each copy of E4, so the core markers already reflect the genotype."
core = study.blocks["core_csf"]
ax = sns.violinplot(x=copies, y=core["Ab_42"], color="0.8")
ax.set(xlabel="Copies of E4", ylabel="Aβ42 (transformed scale)")
ax.set_title("Aβ42 in the fluid falls with each copy of E4")
plt.show()

# %% [markdown]
# The distributions step down from left to right.
# This fits a chain in which E4 promotes plaques, plaques draw Aβ42 out of the fluid, and the disease impairs memory.
# The genotype says who is *likely* to have plaques, but the fluid reflects who *has* them, and after that the genotype has little left to tell.

# %%
levels = core["Ab_42"].groupby(copies).median()
claim(risk.impaired.is_monotonic_increasing, "climbs with each copy")
claim(levels.is_monotonic_decreasing, "step down from left to right")

# %% [markdown]
# <div class="alert alert-warning">
#
# **Common mistake: reading "adds nothing" as "plays no part".**
# A cause can add nothing to a prediction once its consequences have been measured, as in [lesson 7](07_contributions_disagree.ipynb).
# The genotype is dispensable for a clinic that draws spinal fluid, and it may be the best assay available to one that cannot.
#
# </div>
#
# ## Does the answer survive
#
# The folds and the strategy were our choices, and we could have made others.
# We repeat the second step with other folds, and with two other strategies.

# %%
plans = {
    "blockwise,\nother folds": (blockwise, SEED + 100),
    "intermediate": (ob.IntermediateIntegration(), SEED),
    "early": (ob.EarlyIntegration(), SEED),
}
analyses = {"blockwise": subsets.addition(["core_csf"])}
for name, (strategy, seed) in plans.items():
    result = ob.evaluate_subsets(
        study, strategy, keep=covariates, random_state=seed
    )
    analyses[name] = result.addition(["core_csf"])

# %% alt="Intervals for the genotype and the panel under four analyses. The genotype's all lie around zero, left of the minimum worthwhile gain. The panel's estimates are all right of it, but their lower limits are near it or left of it." caption="The genotype falls short in every analysis. The panel's estimate is above the minimum worthwhile gain (dashed), but its lower limit cannot be relied on to clear it."
ax = ob.plots.intervals(analyses)
ax.axvline(MINIMUM_GAIN, color="k", linestyle="--")
ax.set_xlabel("Fall in log loss (nats)")
ax.set_title("Other analyses give\nsimilar estimates")
plt.show()

# %%
rows = pd.concat(analyses).swaplevel()
panel = rows.loc["proteins"]
gene = rows.loc["apoe"]
claim(
    gene.high < MINIMUM_GAIN, "The genotype falls short in every analysis"
)
claim(panel.estimate > MINIMUM_GAIN, "The panel's estimate is worthwhile")
claim(panel.low.min() < MINIMUM_GAIN, "does not reliably clear")

# %% [markdown]
# The genotype falls short in every analysis.
# The panel's estimate is worthwhile in every one, but its lower limit does not reliably clear the dashed line.
# With a borderline result, some strategy or partition will usually give the verdict that you hoped for, which is why you report the planned analysis and show the others beside it.
#
# ## Conclusion
#
# Beyond the core markers, we found no information in the genotype, and ruled out a worthwhile gain.
# The panel adds information and improves prediction, but whether it reaches this higher minimum depends on the analysis.
#
# This report has limits that no interval includes.
#
# - **The outcome is present impairment.** For predicting who will decline years from now, the genotype may be worth more.
# - **It is one research cohort.** A memory clinic must tell Alzheimer's disease from other causes of impairment, which is a different task.
# - **The data came prepared.** We cannot redo their cleaning within the folds, and we have no batch labels.
# - **The training size is fixed.** A larger study may extract more from the panel.
#
# [Lesson 20](20_panel_and_sample_size.ipynb) goes on to prices, and to the number of people that it takes to settle a borderline case.
#
# ## Exercises
#
# ### Exercise 18.1: The other order
#
# Suppose that a collaborator runs the panel for free.
# Change the baseline to find what the core markers add to age, sex and the panel.
# Give the estimated gain in log loss, as a number.

# %%
exercise_1 = Exercise(
    subsets.contrast("core_csf", ["proteins"]).estimate,
    hint="Put 'proteins' in the baseline; age and sex are in every model.",
    wrong=[
        (first.estimate["core_csf"], "That is beyond age and sex only.")
    ],
)

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
after_panel = assess_additions(study, subsets, baseline=["proteins"])
answer = after_panel.estimate["core_csf"]
after_panel.round(4)

# %%
claim(after_panel.p_adjusted["core_csf"] < 0.01, "are still informative")
claim(answer < 0.8 * first.estimate["core_csf"], "their gain is smaller")

# %% [markdown]
# The core markers are still informative, but their gain is smaller than when they came first.
# Whichever fluid assay you add first gets the credit for what the two share.
#
# ### Exercise 18.2: A study without spinal fluid
#
# A screening study can record only age, sex and the genotype.
# Six genotypes make six columns, some of them for only a handful of people.
# Use what you know of the biology to build an `ob.Study` with the blocks `age_sex` and `apoe`, in which `apoe` is a single numeric column.
# Its estimated gain in log loss should beat that of the six columns.
# Give the study as your answer.


# %%
def check_recoding(new):
    run = ob.evaluate_subsets(
        new, blockwise, keep=covariates, random_state=SEED
    )
    return run.contrast("apoe").estimate > first.estimate["apoe"] + 1e-4


exercise_2 = Exercise(
    check_recoding,
    hint="The risk climbs with each copy of E4.",
    wrong=[(study.select(["age_sex", "apoe"]), "That has six genotypes.")],
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
answer = ob.Study(
    {"age_sex": study.blocks["age_sex"], "apoe": copies.to_frame()}, study.y
)
recoded = ob.evaluate_subsets(
    answer, blockwise, keep=covariates, random_state=SEED
)
codings = {"six genotypes": subsets, "copies of E4": recoded}
gains = {k: each.contrast("apoe", []).row() for k, each in codings.items()}
pd.DataFrame(gains).T.round(3)

# %%
one = gains["copies of E4"]
claim(answer.blocks["apoe"].shape[1] == 1, "one coefficient to learn")
claim(one["low"] < MINIMUM_GAIN < one["high"], "is still undecided")

# %% [markdown]
# Counting the copies of E4 leaves one coefficient to learn instead of six, which gives a larger gain.
# But the interval includes the minimum, so the genotype is still undecided for a study without spinal fluid.
# This coding is fair because it was known long before these data.
# Trying many codings and keeping the best would not be.
#
# ## Concept questions
#
# **1.** Beyond the core markers, the test does not find the genotype and its gain is about zero.
# What does that show?
#
# - (a) *APOE* plays no part in the disease.
# - (b) This workflow does about as well without it, if it has the core markers.
# - (c) The genotype does not predict impairment.
#
# <details><summary>Answer</summary>
#
# **(b).** Both answers are about one comparator.
# Answer (a) reads a prediction as a statement about causes.
# Answer (c) is refuted by the test beyond age and sex.
#
# </details>
#
# **2.** Each fluid assay adds less when the other is already in the model.
# Would dropping both cost about the sum of those two smaller gains?
#
# <details><summary>Answer</summary>
#
# No, it would cost more.
# Each gain was measured with the other assay still there to supply what they share.
# Without both, you lose that shared signal too.
#
# </details>
#
# **Next:** [lesson 19](19_labour_onset.ipynb) takes on two true omics blocks, measured repeatedly in the same women.

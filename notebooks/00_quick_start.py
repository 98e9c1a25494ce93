# %% [markdown]
# # Quick start: is another assay worth paying for?
#
# Should you pay for proteomics on top of RNA, or for any assay on top of those that you already run?
# This page answers such a question for a real study, and then shows the few lines to change for your own files.
#
# **Before you start:** you need some pandas and regression. To run the code, see [how to run the course](../book/running.md).
# **Time:** 20 minutes. Core path.

# %%
import matplotlib.pyplot as plt

import omibench_lite as ob
from omibench_lite.course import setup

setup()

# %%
# Settings
SEED = 0
MINIMUM_GAIN = 0.03  # fall in log loss worth paying for: 0.01 to 0.2

# %% [markdown]
# ## The study
#
# A memory clinic wants to tell people with early cognitive impairment from healthy people.
# Craig-Schapiro et al. (2011) drew spinal fluid from 333 volunteers and ran several assays.
# Each assay gives a table with a row for each person, which we call a [**block**](../book/glossary.md#Block).

# %%
study = ob.datasets.alzheimers()
study

# %% [markdown]
# - `age_sex` costs nothing to record, so it will be in every model.
# - `apoe` is the genotype of the best-known risk gene for Alzheimer's disease.
# - `core_csf` holds three established markers: amyloid β42, tau and phosphorylated tau.
# - `proteins` is an expensive panel of 124 more proteins.
#
# The clinic's question is whether that panel adds enough to the cheaper assays.
#
# ## Score a model on people it has not seen
#
# A model with more than a hundred features can fit its own training data almost perfectly, so that fit tells us little.
# [**Cross-validation**](../book/glossary.md#Cross-validation) divides the people into five folds.
# It fits the model to four folds, predicts the fifth, and repeats until everyone has been predicted by a model that never saw them.
#
# Each prediction is a probability of impairment.
# We score it by [**log loss**](../book/glossary.md#Log-loss), which is small when the true diagnosis was given a high probability.
# Lower is better: a perfect model scores 0, and giving everyone the same probability scores about 0.59 here.
#
# ## Three ways to combine the assays
#
# **Early integration** puts all the features side by side and fits one model.
#
# ![In early integration, the blocks are joined into one table, to which one model is fitted.](../book/diagrams/strategy-early.svg)
#
# **Intermediate integration** fits a model to each block, and then a second model that learns how to combine their predictions.
# Many papers call this *stacking*.
# **Late integration** also fits a model to each block, but combines the predictions by a fixed rule, here their mean.
#
# [`ob.compare_strategies`](../book/api.md#ob.compare_strategies) scores all three on the same folds.

# %%
strategies = {
    "early": ob.EarlyIntegration(),
    "intermediate": ob.IntermediateIntegration(),
    "late": ob.LateIntegration(),
}
comparison = ob.compare_strategies(
    study, strategies, keep=["age_sex"], random_state=SEED
)
comparison.table().round(3)

# %%
loss = comparison.table()["estimate"]
claim(
    abs(loss["early"] - loss["intermediate"]) < 0.04,
    "Early and intermediate integration score about the same",
)
claim(loss.idxmax() == "late", "Late integration does worse")

# %% [markdown]
# The column `estimate` is the log loss, and `low` to `high` is its 95% [**confidence interval**](../book/glossary.md#Confidence-interval).
# Early and intermediate integration score about the same.
# Late integration does worse, because its mean gives a weak assay as much weight as a strong one.
# Another study could rank the three differently.
#
# ## What each assay contributes
#
# There are two ways to ask what an assay is worth.
#
# - [**Alone**](../book/glossary.md#Alone): how far does the log loss fall when the assay is added to age and sex only?
# - [**Ablation**](../book/glossary.md#Ablation): how far does it rise when we refit the model of all the assays without this one?
#
# We call either difference the assay's *gain*, and a positive gain means that the assay helps.
#
# <div class="alert alert-info">
#
# **Predict first.** The three core markers predict the diagnosis well by themselves. Will their gain be as large once the 124 proteins are in the model too?
#
# </div>

# %%
subsets = ob.evaluate_subsets(
    study, ob.EarlyIntegration(), keep=["age_sex"], random_state=SEED
)
gains = {"alone": subsets.alone(), "ablation": subsets.ablation()}

# %% alt="The gain in log loss of three assays, alone and in ablation, with confidence intervals. The core markers and the proteins gain much alone and less in ablation. The genotype is near zero in ablation." caption="An assay that predicts well alone may add less to the others."
ax = ob.plots.intervals(gains)
ax.set_xlabel("Fall in log loss due to the assay")
plt.show()

# %%
alone = gains["alone"]["estimate"]
ablation = gains["ablation"]["estimate"]
fluid = ["core_csf", "proteins"]
claim(gains["alone"]["low"][fluid] > 0, "each help clearly")
claim(ablation[fluid] < alone[fluid], "Their gains shrink in ablation")
claim(abs(ablation["apoe"]) < 0.01, "The genotype adds almost nothing")

# %% [markdown]
# Each point is a gain, and each line is its confidence interval.
# Alone, the core markers and the protein panel each help clearly.
# Their gains shrink in ablation, because the two assays partly measure the same disease process.
# The genotype adds almost nothing once the fluid has been measured.
#
# A paper that reports only how well an assay predicts alone has therefore not shown that you need it.
#
# ## From a gain to a decision
#
# A gain can be real and still too small to pay for.
# Before you look at your results, choose the [**minimum worthwhile gain**](../book/glossary.md#Minimum-worthwhile-gain).
# We suppose that the clinic wants a fall in log loss of at least 0.03.
#
# | Where the confidence interval lies | Decision |
# |---|---|
# | wholly above the minimum | worthwhile |
# | wholly below it | not worthwhile |
# | on both sides of it | undecided |
#
# [`ob.analyze_study`](../book/api.md#ob.analyze_study) applies this rule, and also checks the data for common faults.
# It uses a form of early integration that can find a single strong marker as well as a signal spread over many.
# The clinic already measures the core markers, so we name them as the `baseline`, and each other assay is judged by what it adds to them.

# %%
report = ob.analyze_study(
    study,
    keep=["age_sex"],
    baseline=["core_csf"],
    minimum_gain=MINIMUM_GAIN,
    random_state=SEED,
)
report

# %%
proteins = report.blocks.loc["proteins"]
claim(
    report.blocks.loc["apoe", "decision"] == "not worthwhile",
    "The genotype is not worthwhile",
)
claim(proteins["p_adjusted"] < 0.05, "the panel carries information")
claim(proteins["decision"] == "worthwhile", "panel is worthwhile")
claim(proteins["low"] < 0.1 < proteins["high"], "find the panel undecided")

# %% [markdown]
# The genotype is not worthwhile for this purpose, since even the top of its interval falls short of the minimum.
#
# The protein panel is worthwhile, since even the bottom of its interval exceeds the minimum.
# Its small adjusted [p-value](../book/glossary.md#P-value) says that the panel carries information which the core markers lack.
# A clinic that demanded a gain of 0.1 would find the panel undecided, and the report would say how many patients it takes to settle that.
#
# These conclusions hold for this diagnosis, this metric and people like these volunteers.
# They concern prediction, and do not show that any molecule causes the disease.
#
# ## Your own files
#
# Save each assay as a table with sample IDs in the first column, and put the outcome and covariates in another.
# Then replace the line that loads the study:
#
# ```python
# clinical = ob.read_table("clinical.csv")
# blocks = {
#     "covariates": clinical[["age", "sex"]],
#     "rna": ob.read_table("rna.tsv", features_in_rows=True),
#     "proteomics": ob.read_table("proteomics.xlsx"),
# }
# study = ob.Study(blocks, clinical["diagnosis"])
# ob.analyze_study(study, keep=["covariates"], baseline=["rna"])
# ```
#
# The outcome can be a class, a number or a survival time.
# Take logs of raw counts or intensities first, but do not pick features by their association with the outcome, because that makes even noise look predictive.
# If a person gave several samples, pass `groups=clinical["patient"]` to `ob.Study`, so that no model is tested on somebody it has seen.
#
# **Next:** if your files are ready, [lesson 22](22_your_own_study.ipynb) takes them to a saved report.
# To learn why these methods work and when they mislead, follow the core path from [lesson 1](01_blocks.ipynb).

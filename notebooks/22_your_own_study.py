# %% [markdown]
# # Your own study
#
# A rheumatology network already measures blood RNA to predict an arthritis severity score.
# Its pilot study also ran proteomics and lipidomics.
# What does proteomics add to RNA, and which assays should the next study pay for?
#
# This notebook is a template: change the file names and the arguments, and it analyses your study.
#
# ## Objectives
#
# - Match files by sample ID, and account for every sample.
# - Decide for each assay whether it is worthwhile, not worthwhile or undecided.
# - Save the findings, a methods paragraph and a model.
#
# **Before you start:** the [quick start](00_quick_start.ipynb), and ideally [lesson 9](09_intervals.ipynb).
# **Time:** 20 minutes, and 15 more for the exercises. Core path.

# %%
import logging
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import omibench_lite as ob
from omibench_lite.course import Exercise, setup

setup()
# The study's summary lists the excluded samples, so skip the warning.
logging.getLogger("omibench_lite").setLevel(logging.ERROR)

# %%
# Settings
SEED = 0

# %% [markdown]
# ## Read the files
#
# The next cell writes the example's files from a simulation, whose rules we reveal at the end.
# For your own study, point `data_directory` at your files and delete the second line.

# %%
data_directory = Path(f"output/arthritis_{SEED}")
truth = ob.datasets.write_arthritis_files(data_directory, SEED)

# %% [markdown]
# [`ob.read_table`](../book/api.md#ob.read_table) reads CSV, TSV and Excel files, and [Your own data](../book/your-data.md) has recipes for awkward ones.
# Apply here any step that needs only one sample at a time, such as taking logs.
# A step that learns from several samples, such as a variance filter, belongs in the `prepare` argument of the analysis, where it sees only the training folds.

# %%
clinical = ob.read_table(data_directory / "clinical.csv")
blocks = {
    "covariates": clinical[["age", "bmi"]],
    "rna": ob.read_table(data_directory / "rna.tsv", features_in_rows=True),
    "protein": ob.read_table(data_directory / "protein.csv"),
    "lipid": ob.read_table(data_directory / "lipid.csv"),
}
study = ob.Study(blocks, clinical["score"], units="points")
study

# %% [markdown]
# [`ob.Study`](../book/api.md#ob.Study) matches the tables by sample ID, and keeps the samples that have the outcome and every block.
# Check its counts against your laboratory's records; `study.account(by_sample=True)` names each sample.
# If the sickest patients gave no sample, the results do not describe them.
#
# The outcome can also be a column of classes, or `ob.Survival(time, event)`.
# If people gave several samples, or belong to families, name those [groups](../book/glossary.md#Groups) with `groups=clinical["patient"]`.
#
# ## What does proteomics add to RNA?
#
# Settle the arguments of [`ob.analyze_study`](../book/api.md#ob.analyze_study) before you see any result.
#
# | Argument | What it says |
# |---|---|
# | `metric` | How predictions are scored; ours is the root mean squared error (RMSE), in points |
# | `keep` | The [mandatory covariates](../book/glossary.md#Mandatory-covariates), which are in every model |
# | `baseline` | The assays that you already run |
# | `minimum_gain` | The [minimum worthwhile gain](../book/glossary.md#Minimum-worthwhile-gain), in the metric's units |
# | `site` | Each sample's hospital or batch, to check that a gain holds at sites left out of training |
#
# Only the study is required.
# Our network would pay for an assay that lowers the RMSE by 0.7 points.

# %%
addition = ob.analyze_study(
    study,
    metric="rmse",
    keep=["covariates"],
    baseline=["rna"],
    minimum_gain=0.7,
    site=clinical["hospital"],
    random_state=SEED,
)
addition

# %%
decision = addition.blocks["decision"]
claim(decision["protein"] == "worthwhile", "Proteomics is worthwhile")
claim(decision["lipid"] == "not worthwhile", "Lipidomics is not worthwhile")

# %% [markdown]
# The column `estimate` is the fall in RMSE when the assay is added to the covariates and RNA, and `low` to `high` is its 95% confidence interval.
# Proteomics is worthwhile, because its whole interval lies above 0.7 points.
# Lipidomics is not worthwhile, because its whole interval lies below.
# An interval that contains the minimum makes an assay *undecided*, and the report then says about how many patients would settle it.
#
# The column `p_adjusted` answers a different question: whether the assay carries any [added information](../book/glossary.md#Added-information), however little.
# The last two columns give the gain and the p-value beyond the covariates alone.
#
# ## Read the checks
#
# A model will use anything that follows the outcome, including sequencing depth or the hospital, and cross-validation does not notice.
# The report therefore checks the data, looks for leaks, and asks whether one patient or one site drives a gain.

# %%
addition.checks[["found", "passed"]]

# %%
claim(addition.checks["passed"], "Here every check passes")

# %% [markdown]
# Here every check passes.
# A failed check appears at the top of the report with its remedy: apply that, and run the analysis again.
# A pass does not prove that all is well, since the checks cannot see everything that was done to the files beforehand.
#
# ## Is RNA still needed?
#
# Transcripts and proteins often report on the same biology, so proteomics might replace RNA.
# Without a `baseline`, each assay is judged by its [ablation](../book/glossary.md#Ablation), which is its gain beyond all the others.
# With `prices`, the report also compares every [panel](../book/glossary.md#Panel) that you could buy.
#
# <div class="alert alert-info">
#
# **Predict first.** RNA predicts severity well by itself. Will it be worthwhile beside proteomics?
#
# </div>

# %%
report = ob.analyze_study(
    study,
    metric="rmse",
    keep=["covariates"],
    minimum_gain=0.7,
    prices={"rna": 180, "protein": 60, "lipid": 90},
    random_state=SEED,
)
report

# %% alt="The gain in RMSE of three assays, beyond the covariates and beyond all other blocks, with a dashed line at the minimum worthwhile gain. Protein lies beyond the line both times, RNA only by itself, and lipid at zero." caption="RNA predicts well by itself, but adds little to proteomics."
report.plot()
plt.show()

# %%
rna = report.blocks.loc["rna"]
claim(rna["alone"] > 0.7, "RNA clears the minimum by itself")
claim(rna["estimate"] < 0.7, "but not beside proteomics")
claim(report.panel == ("protein",), "The panel holds proteomics only")

# %% [markdown]
# RNA clears the minimum by itself, but not beside proteomics.
# The panel holds proteomics only, since an assay enters it only when it has been shown to be worthwhile.
#
# When two assays can replace each other, both have small ablations, and dropping both would be a mistake.
# The report then names them as overlapping, and says which is cheaper.
# The table of panels shows what each choice costs, and its `shortfall` is how much worse it predicts than all the assays together.

# %%
report.panels.round(2)

# %% [markdown]
# ## Save and hand over
#
# `save` writes the tables, the settings, the figure, a methods paragraph and the fitted model to a new numbered directory.
# Some files name samples, so protect them as you do the data.

# %%
report_directory = report.save("output/my_study")
sorted(path.name for path in report_directory.iterdir())

# %% [markdown]
# A colleague can load the model and predict new patients from the covariates and the chosen panel.
# Here three of our own samples stand in for them.

# %%
model = ob.load_model(report_directory / "model.zip")
new_patients = {name: table.head(3) for name, table in study.blocks.items()}
model.predict(new_patients).round(1)

# %% [markdown]
# Add to `methods.txt` how people were recruited and any other settings that you tried, and then go through the [checklist](../book/checklist.md).
# If you have a second cohort, pass it as `external=`, once, after all your choices are made.
#
# ## The truth behind the example
#
# Because we simulated this study, we can compute the gain that an ideal predictor would get from each assay.
# Delete this cell for your own study.

# %%
exact = ob.exact_subsets(truth, "rmse", keep=["covariates"]).ablation()
estimated = report.blocks[["estimate", "low", "high"]]
pd.DataFrame(estimated).assign(true_gain=exact["estimate"]).round(2)

# %%
true_gain = exact["estimate"]
claim(true_gain["protein"] > 0.7, "Only proteomics truly exceeds")
claim(0 < true_gain["rna"] < 0.7, "RNA has a small true gain")
claim(true_gain["lipid"] == 0, "the lipids have none")

# %% [markdown]
# Only proteomics truly exceeds 0.7 points.
# RNA has a small true gain, and the lipids have none, so the recommended panel is the right one.
# That conclusion holds for this outcome, this metric and these patients, and it says nothing about what causes arthritis.
#
# ## Exercises
#
# ### Exercise 22.1: Read the findings
#
# A pilot predicts the days until a wound heals, and an assay is worthwhile if it lowers the RMSE by 1 day.
#
# | Assay | Adjusted p | Gain in days | Confidence interval |
# |---|---|---|---|
# | cytokines | 0.002 | 2.4 | 1.3 to 3.9 |
# | microbes | 0.004 | 0.6 | −0.2 to 1.8 |
# | lipids | 0.010 | 0.3 | 0.1 to 0.7 |
#
# Which assay is undecided?
# Give its name as text.

# %%
exercise_1 = Exercise(
    "microbes",
    hint="Find the confidence interval that contains the minimum gain.",
    wrong=[("lipids", "They add information, but look at the upper end.")],
)

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
intervals = pd.DataFrame(
    {"low": [1.3, -0.2, 0.1], "high": [3.9, 1.8, 0.7]},
    index=["cytokines", "microbes", "lipids"],
)
answer = intervals.query("low < 1 < high").index[0]
answer

# %% [markdown]
# The gain of the microbes could be nothing, or nearly twice the minimum.
# The cytokines are worthwhile even at their lower end.
# The gain of the lipids is statistically significant, but even its upper end falls short.
#
# ### Exercise 22.2: New patients
#
# The model `clinic_model` was trained on the log₂ of protein concentrations.
# A laboratory sends `delivery`, with the raw concentrations of 20 new patients.
# Try `clinic_model.predict({"protein": delivery})`, and deal with what happens.
# Give the first patient's predicted score.

# %%
cohort, arrivals = ob.BASELINE.train_test(200, 20, random_state=SEED)
log_concentrations = {"protein": cohort.blocks["A"] + 8}
clinic_model = ob.BlockwiseRidge()
clinic_model.fit(log_concentrations, 40 + 5 * cohort.y)
delivery = 2 ** (arrivals.blocks["A"] + 8)

# %%
by_log2 = clinic_model.predict({"protein": np.log2(delivery)}).iloc[0]
by_ln = clinic_model.predict({"protein": np.log(delivery)}).iloc[0]
exercise_2 = Exercise(
    by_log2,
    hint="Transform the delivery exactly as the training data were.",
    wrong=[(by_ln, "The model was trained on logs to base 2.")],
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
correct = clinic_model.predict({"protein": np.log2(delivery)})
mistaken = clinic_model.predict({"protein": np.log(delivery)})
answer = correct.iloc[0]
pd.DataFrame({"log2": correct, "natural log": mistaken}).head(3).round(1)

# %%
claim((correct - mistaken).mean() > 5, "the predictions are far too low")

# %% [markdown]
# The raw concentrations are refused, because they lie hundreds of standard deviations from the training data.
# Natural logs are accepted, although with them the predictions are far too low.
# The refusal catches only gross mistakes, so send a description of the preparation along with the model.
#
# ## Concept questions
#
# **1.** Transcripts and proteins each predict well alone, but neither adds much to the other.
# What do you buy?
#
# <details><summary>Answer</summary>
#
# One of the two, and the price can decide which.
# Each ablation assumes that the other assay stays, so the two small gains do not justify dropping both.
#
# </details>
#
# **2.** Your favourite assay is undecided, but becomes worthwhile under another strategy.
# What do you report?
#
# <details><summary>Answer</summary>
#
# The planned analysis as the main result, and the other as a second analysis.
# Choosing the strategy afterwards gives the assay several chances to look good, which its confidence interval does not allow for.
#
# </details>
#
# **Next:** this is the end of the core path.
# [Lesson 20](20_panel_and_sample_size.ipynb) plans the size of your next study, and the [capstone](21_capstone.ipynb) tests what you have learnt.

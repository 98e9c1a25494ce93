# %% [markdown]
# # Onset of labour
#
# Can a blood sample tell how many days remain until a pregnant woman goes into labour?
# One study measured over a thousand proteins in her plasma, and as many properties of her immune cells.
# Suppose that a maternity clinic asks you which of the two assays it should pay for.
#
# We will find that both assays predict the time to labour.
# Then we will find a column that is in neither table, and it will change our advice.
#
# ## Objectives
#
# - Handle dependent observations with grouped cross-validation.
# - Compare a model of thousands of features with what the clinic already has.
# - Check the answer on a second cohort, and say what a negative result shows.
#
# **Before you start:** [lesson 9](09_intervals.ipynb). The first run downloads the study; see [how to run the course](../book/running.md) if you work offline.
# **Time:** 25 minutes, and 15 more for the exercises. Core path.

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
MINIMUM_GAIN = 2.0  # fall in RMSE, in days, worth paying for: 0.1 to 10.0

# %% [markdown]
# ## The study
#
# Stelzer et al. (2021) took blood from pregnant women up to three times, in about the last 100 days before labour began by itself.
# Once a woman had gone into labour, each of her samples could be labelled with the days that had been left.
# That number is the outcome.
#
# ![Timelines of three example pregnancies. Each has two or three blood draws, labelled with the days left until labour.](../book/diagrams/labour-sampling.svg)
#
# We have two of the study's three assays; its metabolomics is not among our files.
#
# - `proteomics` holds the levels of proteins in plasma.
# - `cytof` comes from mass cytometry (CyTOF), which counts the types of immune cell in blood and measures the signalling inside them.
#
# The files were published with the Stabl software (Hédou et al. 2024), under the Clear BSD licence.
# They hold a training cohort, and a validation cohort that we leave untouched until the end.

# %%
paths = ob.datasets.files("labour_onset")
tables = {name: ob.read_table(path) for name, path in paths.items()}

# %% [markdown]
# The files count days *from* labour, so we change the sign to get the days left.
#
# A woman's samples resemble each other, so they are **dependent observations**: 150 samples from 53 women are not 150 pieces of evidence.
# We name the women as [**groups**](../book/glossary.md#Groups).
# Each fold then holds all of a woman's samples or none, and confidence intervals count women and not samples.
#
# ![In grouped cross-validation, all the samples of one person fall in the same fold.](../book/diagrams/folds-grouped.svg)

# %%
days = -tables["days"]["DOS"].rename("days left")
woman = tables["woman"]["Id"].astype(int).rename("woman")
assays = {name: tables[name] for name in ["cytof", "proteomics"]}
omics = ob.Study(assays, days, woman, units="days")
omics

# %% [markdown]
# ## Both assays predict
#
# Our plan is early integration with ridge regression, scored by the RMSE in days.
# We suppose that an assay is worth its price if it lowers the RMSE by 2 days.

# %%
early = ob.EarlyIntegration()
first_look = ob.evaluate_subsets(
    omics, early, metric="rmse", random_state=SEED
)
first_look.table().round(1)

# %%
together = first_look.compare(["cytof", "proteomics"], [])
claim(together.low > 0, "Together the assays cut the typical error")
claim(18 < first_look.score(list(assays)) < 23, "to about three weeks")

# %% [markdown]
# Together the assays cut the typical error from more than a month to about three weeks, in women whom the model has never seen.
# But look at what the assays have beaten.
# The model of no blocks gives every woman the same answer, whether she is six months pregnant or nine.
#
# ## The missing column
#
# A clinic has the **gestational age**, the number of weeks that a pregnancy has lasted, from the last menstrual period or an early ultrasound scan.
# It costs nothing extra, so it is the comparator that an assay has to improve on.
# Our files have no such column, but here are the IDs and outcomes of one woman's samples.

# %%
days.head(3)

# %% [markdown]
# An ID has three fields.
# The first is the woman, and the last looks like her first, second or third visit.
# Could the middle one be the week of pregnancy?
# The files do not say, so we must test the guess before we use it.


# %%
def extract_id_field(table, position):
    return table.index.to_series().str.split("_").str[position]


week = extract_id_field(days, 1).astype(int).rename("week")
print(f"The middle field runs from {week.min()} to {week.max()}.")

# %% [markdown]
# That is the right range for late pregnancy.
# If the field counts weeks, each step in it must also bring a woman seven days closer to labour.

# %% alt="Days left until labour against the middle field of the sample ID, with a line for each of 53 women. The lines are straight and parallel. Most lie in a narrow band, and a few lie well below it." caption="The lines are parallel, as they must be if the field counts weeks. The low ones are women whose labour came early."
ax = sns.lineplot(
    x=week, y=days, units=woman, estimator=None, marker="o", alpha=0.4
)
ax.set(xlabel="Middle field of the sample ID", ylabel="Days left")
ax.set_title("Every woman counts down at the same rate")
plt.show()

# %%
steps = pd.concat([week, days], axis=1).groupby(woman).diff().sum()
slope = steps["days left"] / steps["week"]
print(f"{slope:.2f} days for each step of the field")

# %%
labour_week = (week + days / 7).groupby(woman).mean()
labour_week.agg(["min", "median", "max"]).round(1)

# %%
claim(abs(slope + 7) < 0.2, "almost exactly seven days")
claim(38.5 < labour_week.median() < 39.5, "labour at about 39 weeks")
claim(3 <= (labour_week < 37).sum() <= 8, "a few went into labour preterm")

# %% [markdown]
# The lines are parallel, and their slope is almost exactly seven days.
# They imply labour at about 39 weeks for the typical woman, while a few went into labour preterm, before 37.
# Had someone worked the field out backwards from the day of labour, there would be no such spread, and using it would be a leak.
#
# We take the field to be the gestational week.
# **That is our inference, and not a documented fact.**
# In a project of your own, you would ask the people who collected the samples.
#
# ## One number against thousands
#
# We make the week a block, and cross-validate it on the same folds as the assays.
#
# <div class="alert alert-info">
#
# **Predict first.** The two assays have 2,819 features between them. How close will the week come to their RMSE?
#
# </div>

# %%
blocks = {"week": week.to_frame(), **assays}
study = ob.Study(blocks, days, woman, units="days")
subsets = ob.evaluate_subsets(
    study, early, metric="rmse", random_state=SEED
)

# %%
panels = {
    "no blocks": [],
    "CyTOF": ["cytof"],
    "proteomics": ["proteomics"],
    "both assays": ["cytof", "proteomics"],
    "week": ["week"],
}
errors = pd.Series({k: subsets.score(v) for k, v in panels.items()})

# %% alt="Bars of cross-validated RMSE: about 32 days for no blocks, 25 for CyTOF, 21 for proteomics, 20 for both assays and 11.5 for the week." caption="The week of pregnancy predicts the time to labour far better than both assays together."
ax = sns.barplot(errors, orient="h", color="0.6")
ax.patches[-1].set_color("C1")
ax.bar_label(ax.containers[0], fmt="%.1f", padding=3)
ax.set(xlabel="RMSE for a new woman (days)", xlim=(0, 36))
ax.set_title("One free number beats 2,819 features")
plt.show()

# %%
lead = subsets.compare(["week"], ["cytof", "proteomics"])
claim(errors.idxmin() == "week", "The shortest bar is the week's")
claim(lead.low > 0, "its lead is statistically significant")

# %% [markdown]
# The shortest bar is the week's, and its lead is statistically significant.
#
# ## Does either assay add to the week
#
# Losing to the week does not make an assay useless, since the clinic can use both.
# The calendar cannot tell which women will go into labour early or late, and perhaps their blood can.
# The obvious way to find out is to give the model all three blocks.

# %%
round(subsets.score(["week", "cytof", "proteomics"]), 1)

# %% [markdown]
# This is far worse than the week alone, but the fault is ours and not the assays'.
# Ridge regression has one penalty for all its columns, and the strong penalty that thousands of noisy features need also shrinks the week to almost nothing.
# With `keep`, the week becomes a [mandatory covariate](../book/glossary.md#Mandatory-covariates), which is in every model and has a penalty of its own.
#
# Now we can ask our two questions.
# [`ob.added_information`](../book/api.md#ob.added_information) tests each assay for information beyond the week, and the addition measures its gain.

# %%
information = ob.added_information(study, keep=["week"], baseline=[])
information.round(2)

# %%
kept = ob.evaluate_subsets(
    study, early, keep=["week"], metric="rmse", random_state=SEED
)
kept.addition().round(2)

# %% alt="Gains in RMSE with intervals. Added to no blocks, CyTOF gains about 7 days and proteomics about 11. Added to the week, both gain about zero, with short intervals that end before the dashed line." caption="The same assays, against two comparators. The dashed line is the smallest worthwhile gain."
gains = {"no blocks": first_look.alone(), "the week": kept.addition()}
ax = ob.plots.intervals(gains)
ax.axvline(MINIMUM_GAIN, color="k", linestyle="--")
ax.get_legend().set_title("Added to")
ax.set_xlabel("Fall in RMSE (days)")
ax.set_title("The gain depends on the comparator")
plt.show()

# %%
claim(
    subsets.score(list(blocks)) > errors["week"] + 5,
    "far worse than the week alone",
)
claim(
    information.p_adjusted > 0.05,
    "The test finds no sign of added information",
)
claim(kept.addition().estimate.abs() < 0.5, "within half a day of zero")
claim(kept.addition().high < MINIMUM_GAIN, "end short of the dashed line")

# %% [markdown]
# The test finds no sign of added information.
# In the figure, the circles are each assay's gain over no blocks, and the squares are what remains beside the week: both gains are within half a day of zero.
# Their intervals end short of the dashed line, so for this model the study speaks against a worthwhile gain.
# The simplest explanation is that the assays predicted because blood changes as pregnancy advances.
# They were acting as a clock, and the clinic has a better one.
#
# The intervals are short partly because the model, finding no use for the assays, all but ignores them.
# What the week leaves unexplained is one number for each woman, namely how early or late her labour comes.
# To give the assays their best chance, we average each woman's samples into one row, so that only the differences between women remain.

# %%
means = {name: x.groupby(woman).mean() for name, x in blocks.items()}
women = ob.Study(means, days.groupby(woman).mean(), units="days")
by_woman = ob.evaluate_subsets(
    women, early, metric="rmse", keep=["week"], random_state=SEED
)
second_look = by_woman.addition()
second_look.round(2)

# %%
claim(second_look.low < 0, "Neither gain is statistically significant")
claim(1 < second_look.high.max() < 3, "room for a gain of a day or two")

# %% [markdown]
# Neither gain is statistically significant, but the intervals now leave room for a gain of a day or two.
# We have found no gain, which is less than proving that there is none.
#
# ## What happens if you ignore the women
#
# Here is the main analysis again, with the groups left out.

# %%
ungrouped = ob.Study(blocks, days, units="days")
leaky = ob.evaluate_subsets(
    ungrouped, early, keep=["week"], metric="rmse", random_state=SEED
)
leaky.addition().round(1)

# %%
false_gain = leaky.contrast("proteomics", baseline=[])
claim(false_gain.low > 1, "proteomics seems to gain several days")

# %% [markdown]
# Now proteomics seems to gain several days, with a confidence interval well above zero, and the result is false.
# A woman's proteins are distinctive enough to recognise her by.
# Her other samples, which are now in the training set, reveal when her labour came, and the week does the rest.
# No clinic could do this, even for a returning patient, because her earlier samples have no outcome until she goes into labour.
#
# ## The validation cohort
#
# We have looked at the training cohort in many ways, so it is time to try women who played no part in our choices.
# Six of their samples lack proteomics.
# All models must be scored on the same samples, so we use those that have both assays.

# %%
new_days = -tables["validation_days"]["DOS"].rename("days left")
new_woman = extract_id_field(new_days, 0).astype(int).rename("woman")
new_blocks = {
    "week": extract_id_field(new_days, 1).astype(int).to_frame("week"),
    "cytof": tables["validation_cytof"],
    "proteomics": tables["validation_proteomics"],
}

# %%
ids = new_blocks["proteomics"].index
complete = {name: x.loc[ids] for name, x in new_blocks.items()}
validation = ob.Study(complete, new_days[ids], new_woman[ids], units="days")
validation

# %% [markdown]
# With `test=`, each model is fitted once to the whole training cohort, and then predicts the new samples.

# %%
external = ob.evaluate_subsets(study, early, "rmse", test=validation)
pd.Series({k: external.score(v) for k, v in panels.items()}).round(1)

# %% [markdown]
# The week is again the best predictor, and CyTOF does worse than no blocks.
# When a model fails on a new cohort, compare the measurements before you blame the biology.
# We count the features whose median has moved by more than one training SD.

# %%
moved = {}
for name, table in assays.items():
    change = (complete[name].median() - table.median()).abs()
    moved[name] = (change > table.std()).mean()
pd.Series(moved, name="proportion of features").round(2)

# %% [markdown]
# Most CyTOF features have moved, and few proteins have.
# So broad a [shift](../book/glossary.md#Shift) suggests that the cohorts were measured or processed differently, though the files cannot tell us how.
# Cross-validation within one cohort could never have shown it.
#
# Last, we add the assays to the week in the new cohort.

# %%
final = ob.evaluate_subsets(
    study, early, "rmse", test=validation, keep=["week"]
)
final.table().round(1)

# %%
rmse = {name: external.score(panel) for name, panel in panels.items()}
claim(min(rmse, key=rmse.get) == "week", "again the best predictor")
claim(rmse["CyTOF"] > rmse["no blocks"], "CyTOF does worse than no blocks")
claim(moved["cytof"] > 0.5 > 5 * moved["proteomics"], "Most CyTOF features")
claim(
    abs(final.addition().estimate["proteomics"]) < 0.5,
    "the week changes little",
)
claim(final.addition().estimate["cytof"] < -0.3, "the error is larger")
claim(final.addition().high["cytof"] > 0, "too few to establish")

# %% [markdown]
# Adding proteomics to the week changes little, as in the training cohort.
# With CyTOF, the error is larger.
# The model gave CyTOF only a small weight, but a small weight on a large shift is enough to move the predictions.
# Eight women are too few to establish even that difference.
# Still, it is a warning that an assay which adds nothing is not always harmless: it is one more thing that can drift.
#
# ## What the assays might still be for
#
# None of this shows that the study's authors were wrong.
# They chose on purpose to predict without an estimate of gestational age, and they set out to describe how a mother's biology changes as labour approaches.
# They also had metabolomics, and a model of their own.
# We agree with them that blood tracks the approach of labour; we have asked a different question, about what a clinic should buy.
#
# If a pregnancy is well dated, these 53 women give no grounds to buy either assay for this forecast.
# Proteomics might still help where there is no reliable date, and the cohort has too few preterm births to say whether it could warn of those.
#
# ## Exercises
#
# ### Exercise 19.1: Where the calendar fails
#
# A calendar rule assumes that labour comes at 39 weeks, and `calendar_error` holds its error for each sample.
# `labour_week` holds each woman's week of labour.
# What proportion of the rule's total squared error comes from the women whose labour came before week 37?
# Give a number between 0 and 1.

# %%
calendar_error = days - 7 * (39 - week)

# %%
is_early = woman.map(labour_week) < 37
squares = calendar_error**2
exercise_1 = Exercise(
    squares[is_early].sum() / squares.sum(),
    hint="woman.map(labour_week) gives each sample its week of labour.",
    wrong=[(is_early.mean(), "That is their proportion of the samples.")],
)

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
preterm = woman.map(labour_week) < 37
squared = calendar_error**2
answer = squared[preterm].sum() / squared.sum()
print(f"{woman[preterm].nunique()} women hold {answer:.0%} of the error")

# %%
claim(answer > 0.6, "A handful of women hold most of the error")

# %% [markdown]
# A handful of women hold most of the error.
# To improve much on the calendar, an assay would have to recognise them, and each training set has only four or five examples.
# For that question the study is far smaller than its 150 samples suggest.
#
# ### Exercise 19.2: A clinic with poor dates
#
# Imagine a clinic whose estimate of the week is off by a normally distributed error, which is the same at all of one woman's visits.
# How large must the SD of that error be, in weeks, before a straight line on the estimated week predicts no better than proteomics alone?
# Design a small simulation, and give the SD to the nearest half week.
# A line has only two coefficients, so you may fit and score it on the same samples.

# %%
unexplained = days.var(ddof=0) - errors["proteomics"] ** 2
needed = week.cov(days, ddof=0) ** 2 / unexplained - week.var(ddof=0)
exercise_2 = Exercise(
    np.sqrt(needed),
    hint="For each SD, draw an error for each woman, and repeat often.",
    wrong=[(7 * np.sqrt(needed), "Give the SD in weeks, not days.")],
    tolerance=0.6,
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
rng = np.random.default_rng(SEED)


def simulate_rmse(week, days, woman, sd, rng):
    dated = week + rng.normal(0, sd, woman.max() + 1)[woman]
    line = np.polyfit(dated, days, 1)
    return np.std(days - np.polyval(line, dated))


curve = pd.Series(index=np.arange(0, 5.5, 0.5), dtype=float)
for sd in curve.index:
    runs = [simulate_rmse(week, days, woman, sd, rng) for _ in range(50)]
    curve[sd] = np.mean(runs)
answer = (curve - errors["proteomics"]).abs().idxmin()
print(f"The two are level at an SD of about {answer} weeks.")

# %%
claim(3 <= answer <= 4, "three to four weeks")

# %% [markdown]
# The dates must be off by three to four weeks, as a rule, before proteomics can *replace* them.
# Even a rough date is a strong comparator.
# Proteomics might *add* to a rough date well before that point, which would be the next thing to simulate.
#
# ## Concept questions
#
# **1.** A paper reports that a blood test predicts children's height with $R^2 = 0.8$, in children aged 2 to 16.
# What do you ask for first?
#
# - (a) More features.
# - (b) The score of age alone, and what the test adds to it.
# - (c) More repeats of the cross-validation.
#
# <details><summary>Answer</summary>
#
# **(b).** Over so wide a range, anything that changes with age will predict height, just as anything that changes during pregnancy predicts the time to labour.
# Answers (a) and (c) might improve the score or its precision, but they leave the comparator as weak as it was.
#
# </details>
#
# **2.** You have money for 150 more samples, and want to know whether proteomics warns of early labour.
# Which design is best?
#
# - (a) Three samples from each of 50 more women like these.
# - (b) One sample from each of 150 women at about the same week, many of them at high risk of preterm labour.
#
# <details><summary>Answer</summary>
#
# **(b).** A woman goes into labour once, however often she is sampled, so the question needs more women, and above all more early labours.
# Sampling at one week also stops the assay from scoring well just by telling the time.
# The result would then apply to women at high risk, and would need checking before wider use.
#
# </details>
#
# **Next:** the core path ends with [your own study](22_your_own_study.ipynb).
# [Lesson 20](20_panel_and_sample_size.ipynb) plans a new study: which assays to buy, and how many people to recruit.

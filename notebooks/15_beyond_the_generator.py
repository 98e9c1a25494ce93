# %% [markdown]
# # Beyond the generator
#
# In our simulated arthritis study, the plasma proteins add most to the prediction of the severity score, and early integration comes close to the lowest attainable error.
# But in that study no tube is ever lost, every effect is a straight line, and the model never leaves the clinic that built it.
# Which of those conclusions would you still trust in a real study?
#
# ## Objectives
#
# - Tell information that is lost from information that the workflow fails to use.
# - Show how a curved effect can hide a good assay, or give credit to a useless one.
# - Predict what happens when a model moves to another clinic.
#
# **Before you start:** [lesson 5](05_variants.ipynb) for variants and [lesson 6](06_ablation_addition.ipynb) for ablation.
# **Time:** 30 minutes, and 20 more for the exercises.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import omibench_lite as ob
from omibench_lite.course import Exercise, setup

setup()

# %%
# Settings
SEED = 0
REPLICATES = 50  # simulated studies behind each average: 10 to 200

# %% [markdown]
# ## What we expect
#
# Breaking one assumption at a time, to see which conclusions survive, is called a **sensitivity analysis**.
# We write the conclusions down first, so that we cannot choose them to suit the results.
#
# 1. **The assay.** The 4 proteins (block A) add more than the 12 transcripts (B) or the 2 metabolites (C).
# 2. **The workflow.** The RMSE of early integration is within 0.05 points of the [Bayes risk](../book/glossary.md#Bayes-risk), the lowest that any model could reach.
#
# The function below simulates many studies of 200 patients.
# For each scenario it gives those two RMSEs, and the fall in MSE that each block contributes in an ablation.


# %%
def summarize_scenarios(scenarios, strategy, replicates, seed):
    rows = {}
    for name, scenario in scenarios.items():
        subsets = ob.benchmark_subsets(
            scenario, strategy, replicates=replicates, random_state=seed
        )
        rows[name] = {
            "Bayes risk": scenario.best_score("rmse"),
            "RMSE": np.sqrt(subsets.score(["A", "B", "C"])),
        } | subsets.ablation().estimate.to_dict()
    return pd.DataFrame(rows).T


# %%
early = ob.EarlyIntegration()
baseline = summarize_scenarios(
    {"baseline": ob.BASELINE}, early, REPLICATES, SEED
)
baseline.round(2)

# %%
row = baseline.iloc[0]
claim(row[["A", "B", "C"]].idxmax() == "A", "Both conclusions hold")
claim(row["RMSE"] - row["Bayes risk"] < 0.05, "Both conclusions hold")

# %% [markdown]
# Both conclusions hold in the baseline.
# From here on, watch the first two columns.
# If the Bayes risk rises, information has been lost, and no analysis of these data can bring it back.
# If only the gap between the two grows, the information is still there, and a better workflow might use it.
#
# ## Missing values and missing blocks
#
# Data go missing in two ways.
# Single measurements fail, as when a well has a bubble in it, and leave gaps scattered through the table.
# Or a whole assay is never run for some patients, because the money or the plasma ran out.
#
# [`Scenario.add`](../book/api.md#ob.Scenario.add) builds either into a scenario.
# In the first, 30% of all measurements fail, and in the second, 70% of the patients have no protein assay.

# %%
gaps = ob.BASELINE.add(ob.MissingValues({"A": 0.3, "B": 0.3, "C": 0.3}))
few_assayed = ob.BASELINE.add(ob.MissingBlocks({"A": 0.7}))
incomplete = {"missing values": gaps, "missing block": few_assayed}

# %% alt="Two grids of patients by features, with missing values in black. In the upper one they are scattered everywhere. In the lower one they fill the four protein columns for most patients, and nothing else is missing." caption="When one measurement fails, the others in its block can stand in for it. A missing assay leaves nothing."
_, axes = plt.subplots(2, figsize=(6.4, 4.8), sharex=True)
for ax, (name, scenario) in zip(axes, incomplete.items(), strict=True):
    is_missing = scenario.sample(15, SEED).X.droplevel(0, axis=1).isna()
    sns.heatmap(
        is_missing, cmap=["0.9", "0.1"], cbar=False, linewidths=1, ax=ax
    )
    ax.set(
        title=name.capitalize(), xlabel="", ylabel="15 patients", yticks=[]
    )
ax.set_xlabel("Proteins (A), transcripts (B) and metabolites (C)")
plt.show()

# %% [markdown]
# Black cells are missing.
# Early integration fills each one with that feature's mean in the training set, which is called mean [imputation](../book/glossary.md#Imputation).
#
# <div class="alert alert-info">
#
# **Predict first.** The upper study has about twice as many missing values as the lower one.
# Which has lost more information?
#
# </div>

# %%
missing = summarize_scenarios(incomplete, early, REPLICATES, SEED)
missing.round(2)

# %%
lost = missing["Bayes risk"] - baseline["Bayes risk"].item()
excess = missing["RMSE"] - missing["Bayes risk"]
gains = missing.loc["missing block"]
claim(lost["missing values"] < 0.03, "Bayes risk has hardly moved")
claim(excess["missing values"] > 0.05, "Early integration loses more")
claim(lost["missing block"] > 0.15, "the information is really gone")
claim(gains["A"] < gains["B"], "add less than the transcripts")

# %% [markdown]
# With scattered gaps, the Bayes risk has hardly moved.
# The four proteins report on the same process, so when one fails, the others still tell us nearly all that it would have.
# Early integration loses more, because it gives an average value to a patient whose remaining proteins are all high.
# You will repair this in the first exercise.
#
# With the missing block the information is really gone, and the proteins now add less than the transcripts.
# They are as useful as ever for a patient who has them, but this simulation averages over everyone, including the 70% who do not.
# On a real [`ob.Study`](../book/api.md#ob.Study), the package scores each contrast on the patients who have its blocks, which tells you whether the assay is worth running.
#
# Both scenarios have data *missing completely at random*, which is the easiest case.
# Real values are often missing because they were too low to detect ([lesson 13](13_preparing_assays.ipynb)), or because the patient was too ill to give blood.
#
# ## A curve hides a good assay
#
# Some molecules mean trouble both when they are too low and when they are too high, as blood glucose does.
# Suppose that our metabolites are like that.
# `ob.Curvature` adds to the score a multiple of the *square* of the process behind them.

# %%
curved = ob.BASELINE.add(ob.Curvature({"C": 0.8}))
linear = summarize_scenarios({"linear": curved}, early, REPLICATES, SEED)
linear.round(2)

# %% [markdown]
# The metabolites still seem nearly useless.
# The only warning is the wide gap above the Bayes risk, and a real study cannot see that.
# What it can see is its [**residuals**](../book/glossary.md#Residual): the observed minus the predicted scores of held-out patients.
# If a model has used all the information in a block, the residuals show no pattern when plotted against that block.

# %% alt="Held-out residuals against the mean of the two metabolites. The points and a fitted curve form a U, high at both ends." caption="The residuals of a linear model still hold the U-shaped signal of the metabolites."
train, test = curved.train_test(200, 500, random_state=SEED)
residuals = test.y - early.fit(train.X, train.y).predict(test.X)
metabolites = test.blocks["C"].mean(axis=1)
ax = sns.regplot(
    x=metabolites,
    y=residuals,
    order=2,
    ci=None,
    marker=".",
    color=ob.plots.colours(["C"])["C"],
    line_kws={"color": "k"},
)
ax.set(xlabel="Mean of the two metabolites (arbitrary units)")
ax.set(ylabel="Residual (score points)")
plt.show()

# %% [markdown]
# The residuals form a U.
# Ridge regression fits straight lines, and the best straight line through a U is flat.
# The repair is a learner that can fit a curve, so we give ridge the square of every feature as well.

# %%
add_squares = FunctionTransformer(lambda z: np.hstack([z, z**2]))
learner = make_pipeline(add_squares, RidgeCV(alphas=ob.PENALTIES))
quadratic = summarize_scenarios(
    {"with squares": curved}, ob.EarlyIntegration(learner), 10, SEED
)
quadratic.round(2)

# %%
row = linear.iloc[0]
claim(row["C"] < 0.1, "still seem nearly useless")
claim(row["RMSE"] - row["Bayes risk"] > 0.25, "the wide gap")
claim(np.corrcoef(metabolites**2, residuals)[0, 1] > 0.4, "form a U")
row = quadratic.iloc[0]
claim(row["C"] > 0.8 * row["A"], "now rival the proteins")

# %% [markdown]
# The metabolites now rival the proteins.
# Our first conclusion seemed safe only because the workflow could not use their signal.
# The [test of added information](09_intervals.ipynb) also looks for linear signals, so it can miss a U in the same way.
#
# ## A curve gives credit to a useless assay
#
# The opposite mistake comes from a covariate whose effect is curved.
# Suppose that the disease is worst in both the thinnest and the heaviest patients.
# A panel of ten hormones responds to the same strain of an unusual body mass index (BMI), and has no other link to the disease.
# A doctor who has the BMI learns nothing from the panel.

# %%
rng = np.random.default_rng(SEED)
bmi = pd.Series(rng.uniform(17, 37, 300), name="BMI")
strain = ((bmi - 27) / 6) ** 2
severity = (strain + rng.normal(0, 1, 300)).rename("severity")
hormones = pd.DataFrame(rng.normal(size=(300, 10))).add(strain, axis=0)
blocks = {"clinical": bmi.to_frame(), "hormones": hormones}
study = ob.Study(blocks, severity)

# %% [markdown]
# We fit the BMI alone in two ways.
# As an ordinary block it gets a straight line.
# As a [mandatory covariate](../book/glossary.md#Mandatory-covariates), named in `keep`, it gets a [**spline**](../book/glossary.md#Spline) if the training data show a curve.
# A spline is a smooth curve that is joined together from short polynomial pieces.

# %% alt="Severity against body mass index. The points form a U. A straight line through them is nearly flat, and a spline follows the U." caption="The straight line leaves the whole effect of BMI unexplained, for any other block to claim."
adjustments = {
    "straight line": ob.EarlyIntegration(),
    "spline": ob.EarlyIntegration(keep=["clinical"]),
}
clinical = study.X[["clinical"]]
ax = sns.scatterplot(x=bmi, y=severity, color="0.7", s=14)
for name, strategy in adjustments.items():
    fitted = strategy.fit(clinical, study.y).predict(clinical)
    sns.lineplot(x=bmi, y=fitted, label=name, linewidth=2.5, ax=ax)
ax.set(xlabel="BMI (kg/m²)", ylabel="Severity score (points)")
plt.show()

# %% [markdown]
# The spline follows the U, and the straight line misses it.
# How much do the hormones add to each of these models?

# %%
added = {}
for name, strategy in adjustments.items():
    subsets = ob.evaluate_subsets(study, strategy, "r2", random_state=SEED)
    added[name] = subsets.ablation().loc["hormones"]
pd.DataFrame(added).T.rename_axis(columns="gain in R²").round(2)

# %%
claim(added["straight line"]["low"] > 0.1, "seem to add a great deal")
claim(abs(added["spline"]["estimate"]) < 0.02, "their gain disappears")

# %% [markdown]
# Beside a straight line, the hormones seem to add a great deal, with a confidence interval far from zero.
# They supply the curve that the model of BMI left out, so you would be paying a laboratory for what a pair of scales can tell you.
# Beside the spline, their gain disappears.
#
# This is called **residual confounding**: an adjustment removes only as much of a covariate's effect as the model can represent.
# Age often has a curved effect too, so name your clinical block in `keep`.
#
# ## Another clinic
#
# A [**shift**](../book/glossary.md#Shift), or *dataset shift*, is a difference between the population that trains a model and the one that it is used on.
# You take your model to a second clinic, and find that the proteins read higher there.
# There are two possible reasons.
#
# - **Sicker patients.** It is a specialist clinic, whose patients really have more inflammation, and higher scores with it.
# - **A new instrument.** Its patients are like yours, but its machine adds a constant to every reading.
#
# We size the two so that they raise the readings equally.
# (A protein moves by $\sqrt{0.75}$ for each unit of the process behind it.)

# %%
sicker = ob.BASELINE.add(ob.Shift(latent={"A": 1.5}))
offset = ob.BASELINE.add(ob.Shift(features={"A": 1.5 * np.sqrt(0.75)}))
clinics = {"sicker patients": sicker, "new instrument": offset}

# %% [markdown]
# <div class="alert alert-info">
#
# **Predict first.** The model sees exactly the same readings in both cases, and so makes the same predictions.
# In which case are they wrong?
#
# </div>

# %% alt="Two scatter plots of observed against predicted scores at the second clinic. For sicker patients the points follow the diagonal. With a new instrument they lie well below it." caption="The same rise in the readings does little harm when the patients differ, and biases the predictions when the instrument does."
_, axes = plt.subplots(1, 2, figsize=(6.4, 3.6), sharex=True, sharey=True)
for ax, (name, scenario) in zip(axes, clinics.items(), strict=True):
    train, test = scenario.train_test(200, 500, random_state=SEED)
    predicted = early.fit(train.X, train.y).predict(test.X)
    sns.scatterplot(x=predicted, y=test.y, s=10, ax=ax)
    ax.axline((0, 0), slope=1, color="k")
    ax.set(title=name.capitalize(), xlabel="Predicted (points)")
    ax.set(ylabel="Observed score (points)")
plt.show()

# %% [markdown]
# Points on the black line are predicted exactly.
# On the left, the link between proteins and score is intact, and the model carries over to the higher range.
# On the right, the model takes the machine's offset for inflammation, and predicts too high a score for most patients.

# %%
shifted = summarize_scenarios(clinics, early, REPLICATES, SEED)
shifted.round(2)

# %%
readings = [each.train_test(5, 50, SEED)[1].X for each in clinics.values()]
excess = shifted["RMSE"] - shifted["Bayes risk"]
claim(np.allclose(*readings), "exactly the same readings")
claim((predicted > test.y).mean() > 0.7, "too high a score for most")
claim(excess["sicker patients"] < 0.1, "the error rises only a little")
claim(excess["new instrument"] > 0.2, "It fell behind where")
claim(shifted.A["sicker patients"] > 2, "the proteins gain far more")
claim(shifted.A["new instrument"] < 0, "better off without the proteins")

# %% [markdown]
# With sicker patients the error rises only a little, and the proteins gain far more than before, because nothing else tells the model that these patients are worse.
# With the new instrument, the model would be better off without the proteins.
#
# Cross-validation at the first clinic would warn you of neither case, because it never leaves that clinic.
# For that you need **external validation**, on patients from the second one.
#
# ## Conclusion
#
# Both of our conclusions turn out to have conditions.
# The proteins lost first place when few patients had them measured, and when the instrument changed.
# Early integration with ridge regression stayed near the Bayes risk only while its assumptions held.
# It fell behind where a better imputation, a curved fit or a recalibrated instrument was needed.
#
# We chose these problems and made them severe, so the results do not say how often each occurs.
# A real study has several at once, perhaps with [batch effects](14_batches.ipynb) as well.
# `add` takes any number of them, so simulate the ones that you expect in yours.
#
# ## Exercises
#
# ### Exercise 15.1: A better way to fill gaps
#
# The features of each of our blocks are on one scale and measure one process.
# A better guess for a missing value is therefore the mean of the *same patient's* other features in that block.
# Write a function that takes one block's table and returns it with the gaps filled in that way.
# Leave the gaps of a patient who has no value at all in the block.
# Give the function as your answer, after trying it on `example`.

# %%
example = gaps.sample(50, random_state=SEED).blocks["A"]


# %%
def check_imputation(impute):
    expected = example.T.fillna(example.mean(axis=1)).T
    return np.allclose(impute(example.copy()), expected, equal_nan=True)


exercise_1 = Exercise(
    check_imputation,
    hint="mean(axis=1) gives each patient's mean, and skips the gaps.",
    wrong=[(lambda x: x.fillna(x.mean()), "Use the patient's own mean.")],
)

# %%
answer = None
exercise_1.check(answer)


# %%
# Solution
def impute_by_patient(block):
    return block.mask(block.isna(), block.mean(axis=1), axis=0)


answer = impute_by_patient
steps = {block: impute_by_patient for block in ["A", "B", "C"]}
pair = {
    "by feature": early,
    "by patient": ob.EarlyIntegration(prepare=steps),
}
trial = ob.benchmark(gaps, pair, replicates=10, random_state=SEED)
trial.compare("by feature", "by patient")

# %%
claim(trial.compare("by feature", "by patient").low > 0, "lowers the RMSE")

# %% [markdown]
# We passed the function to `prepare=`, which applies it to each block before the scaling.
# Filling by patient lowers the RMSE with no new measurement, so this error did belong to the workflow.
# Real features have different scales and follow many processes.
# There, use an imputer that learns which features go together, such as scikit-learn's `IterativeImputer`, and put it in `prepare=` so that it learns from training rows only.
#
# ### Exercise 15.2: A hidden subgroup
#
# One diagnosis can cover several diseases.
# In `mixed`, a quarter of the patients have a form of arthritis in which high protein levels go with *milder* disease, and no assay shows who they are.
# Fit `early` to `first`, and give its RMSE among the patients of `second` who are in the subgroup, to two decimals.
# Is that better than predicting the training mean for them?

# %%
mixed = ob.BASELINE.add(ob.Subgroups({"A": -0.9}, share=0.25))
first, second = mixed.train_test(1000, 4000, random_state=SEED)
is_in_subgroup = second.metadata["subgroup"].astype(bool)

# %%
squares = (second.y - early.fit(first.X, first.y).predict(second.X)) ** 2
exercise_2 = Exercise(
    np.sqrt(squares[is_in_subgroup].mean()),
    hint="Select the rows with is_in_subgroup before you average.",
    wrong=[(np.sqrt(squares.mean()), "That is the RMSE of all patients.")],
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
model = ob.EarlyIntegration().fit(first.X, first.y)
errors = (second.y - model.predict(second.X)).to_frame("early")
errors["training mean"] = second.y - first.y.mean()
by_subgroup = np.sqrt((errors**2).groupby(is_in_subgroup).mean())
answer = by_subgroup.loc[True, "early"]
by_subgroup.round(2)

# %%
harm = by_subgroup["early"] - by_subgroup["training mean"]
claim(harm.loc[False] < 0 < harm.loc[True], "is worse than no model")

# %% [markdown]
# The model helps the majority, and for the subgroup it is worse than no model at all.
# One overall RMSE hides that.
# In a real study, split the held-out errors by the groups that you do know, such as sex and treatment.
# Choose them in advance, since among many small groups one will look bad by chance.
#
# ### Exercise 15.3: A correction that can backfire
#
# A colleague proposes to move every feature at the second clinic so that its mean equals its mean in the training set.
# Try that correction on both `clinics`.
# In which does it make the RMSE worse?
# Give its name.

# %%
exercise_3 = Exercise(
    "sicker patients",
    hint="Subtract the second clinic's means, and add the first's.",
    wrong=[("new instrument", "There the difference is only an offset.")],
)

# %%
answer = None
exercise_3.check(answer)

# %%
# Solution
rmse = pd.DataFrame(columns=["before", "after"], dtype=float)
for name, scenario in clinics.items():
    home, away = scenario.train_test(200, 500, random_state=SEED)
    model = ob.EarlyIntegration().fit(home.X, home.y)
    moved = away.X - away.X.mean() + home.X.mean()
    rmse.loc[name] = [
        root_mean_squared_error(away.y, model.predict(away.X)),
        root_mean_squared_error(away.y, model.predict(moved)),
    ]
change = rmse["after"] - rmse["before"]
answer = change.idxmax()
rmse.round(2)

# %%
claim(change["new instrument"] < -0.15, "removes the instrument's offset")
claim(change["sicker patients"] > 0.3, "erases a real difference")

# %% [markdown]
# The correction removes the instrument's offset, but with sicker patients it erases a real difference and makes them look average.
# The readings alone cannot tell you which case you are in.
# Measure the same reference samples at both clinics: any difference in those must come from the instrument.
#
# ## Concept questions
#
# **1.** You make a simulation more realistic, and the RMSE of your workflow rises while the Bayes risk hardly moves.
# Should you look for another assay?
#
# <details><summary>Answer</summary>
#
# Not yet.
# The information is still there, so the workflow fails to use it, or has too few patients to learn from.
#
# </details>
#
# **2.** A paper reports that a methylation panel predicts frailty "after adjusting for age" in a linear model.
# What would you ask?
#
# <details><summary>Answer</summary>
#
# Ask whether the result survives a spline for age.
# If frailty and methylation both change faster in old age, a straight line leaves that curve for the panel to explain.
#
# </details>
#
# **Next:** [lesson 16](16_factorial_designs.ipynb) changes several things at once, and finds what changing one at a time can miss.

# %% [markdown]
# # Unequal and redundant blocks
#
# One assay measures 4 proteins in each patient, and another measures 12 transcripts.
# Does the second tell you three times as much?
#
# ## Objectives
#
# - Simulate assays with a chosen size, redundancy and link to the outcome.
# - Work out how much an assay can tell you, and the lowest error that any method could reach.
# - Check a simulation, and say what it assumes.
#
# **Before you start:** the [quick start](00_quick_start.ipynb), and a little correlation and linear regression.
# **Time:** 20 minutes, and 15 more for the exercises. Core path.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_squared_error

import omibench_lite as ob
from omibench_lite.course import Exercise, setup

setup()

# %%
# Settings
SEED = 0
RHO = 0.75  # correlation within a simulated block: 0.1 to 0.95

# %% [markdown]
# ## Real assays repeat themselves
#
# Each assay gives a table, or [**block**](../book/glossary.md#Block), with a row for each person and a column for each measured **feature**.
# In the Alzheimer's study of Craig-Schapiro et al. (2011), one block holds three established markers in cerebrospinal fluid: tau, phosphorylated tau (p-tau) and amyloid β42.
# Another holds a panel of 124 proteins, so the blocks are very unequal in size.
# Here are the three markers with five of the panel's proteins, which we picked to show a second difficulty.

# %%
study = ob.datasets.alzheimers()
carriers = ["Apolipoprotein_A1", "Apolipoprotein_A2", "Apolipoprotein_CI"]
panel = study.blocks["proteins"][["SOD", "NrCAM", *carriers]]
markers = study.blocks["core_csf"].join(panel)
markers.columns = "tau p-tau Aβ42 SOD NrCAM ApoA1 ApoA2 ApoC1".split()

# %% alt="A heatmap of the correlations between eight proteins. Tau, p-tau, SOD and NrCAM correlate strongly with one another, and so do three apolipoproteins. Amyloid beta 42 correlates weakly with all the others." caption="Eight real measurements form about three groups: a tau group, the lipid carriers, and Aβ42."
fig, ax = plt.subplots(figsize=(6.4, 4.8))
sns.heatmap(
    markers.corr(), annot=True, fmt=".2f", cmap="RdBu_r", vmin=-1, vmax=1
)
ax.tick_params(axis="x", rotation=90)
ax.set_title("Correlations: proteins move in groups")
plt.show()

# %%
real = markers.corr()
claim(real.loc["tau", "p-tau"] > 0.9, "Tau and p-tau are nearly the same")
claim(real.iloc[5:, 5:] > 0.8, "so are the three apolipoproteins")
claim(real.iloc[:2, 3:5] > 0.6, "yet they follow tau")

# %% [markdown]
# Dark red marks proteins that rise and fall together.
# Tau and p-tau are nearly the same measurement, and so are the three apolipoproteins at the lower right.
# SOD and NrCAM belong to the panel, yet they follow tau.
# Features that repeat one another like this are **redundant**.
#
# A large block can therefore look influential merely because it has many columns, and a comparison of methods can give a convincing ranking for the wrong reason.
# A real study has no known answer that would expose the mistake.
# At the bench, you test a new assay on a standard of known concentration.
# A simulated study is that standard for a method of analysis.
#
# ## A simulated study
#
# Our simulated study is about arthritis.
# You take blood today, run three assays, and want to predict the **outcome**, each patient's severity score a year from now.
#
# ![A table with a row for each person: 4 proteins form block A, 12 transcripts block B and 2 metabolites block C, beside the severity score.](../book/diagrams/blocks.svg)
#
# Suppose that one biological process drives all 12 transcripts, as an interferon response switches on many genes at once.
# Nobody observes that process directly, so it is called a hidden or [**latent signal**](../book/glossary.md#Latent-signal).
# Each transcript is a noisy reading of it, and the other two blocks have latent signals of their own.
#
# ![Three hidden signals each give rise to a block of noisy features. They also drive severity, A strongly, B moderately and C weakly, together with noise.](../book/diagrams/generator.svg)
#
# We follow the diagram, starting from the latent signals.
# Each patient gets three independent normal values, with mean 0 and variance 1.
# We simulate far more patients than you could recruit, so that chance hardly blurs the results.

# %%
patient_count = 50_000
rng = np.random.default_rng(SEED)
latent = pd.DataFrame(
    rng.normal(size=(patient_count, 3)), columns=["A", "B", "C"]
)

# %% [markdown]
# Each feature $X$ mixes its block's latent signal $U$ with a normal error $\epsilon$ of its own, which also has variance 1:
#
# $$X = \sqrt{\rho}\,U + \sqrt{1-\rho}\,\epsilon$$
#
# The feature has variance 1, of which a proportion $\rho$ ("rho") is signal and the rest is error.
# Two features of a block have only the signal in common, so their correlation is also $\rho$.
# We call it the block's [**redundancy**](../book/glossary.md#Redundancy), and set it to 0.75.

# %%
errors = rng.normal(size=(patient_count, 12))
values = np.sqrt(RHO) * latent[["B"]].to_numpy() + np.sqrt(1 - RHO) * errors
transcripts = pd.DataFrame(values).add_prefix("gene_")
transcripts.iloc[:, :3].corr().round(2)

# %%
pairs = transcripts.corr().to_numpy()[np.triu_indices(12, 1)]
claim(abs(pairs - RHO) < 0.02, "their correlation is also")
claim(abs(transcripts.var() - 1) < 0.04, "The feature has variance 1")

# %% [markdown]
# Severity, $Y$, is a weighted sum of the latent signals, plus normal noise of variance 1 for everything that no assay measures:
#
# $$Y = 0.90\,U_A + 0.55\,U_B + 0.25\,U_C + \epsilon_Y$$
#
# Each weight is a block's **signal strength**, $\beta$ ("beta").
# Severity is measured in points above or below the average patient.

# %%
signal = {"A": 0.90, "B": 0.55, "C": 0.25}
severity = latent @ pd.Series(signal) + rng.normal(size=patient_count)
slopes = LinearRegression().fit(transcripts, severity).coef_
print(f"Mean regression coefficient of a transcript: {slopes.mean():.2f}")

# %%
claim(0 < slopes.mean() < signal["B"] / 7, "far below B's signal strength")

# %% [markdown]
# A signal strength is not a feature's regression coefficient.
# The transcripts' coefficients are far below B's signal strength of 0.55, because twelve noisy readings of one signal divide its effect among them.
#
# ## Check the generator
#
# A recipe like this is a **generator**, and one choice of its sizes, redundancy and signal strengths is a **scenario**.
# [`ob.Scenario`](../book/api.md#ob.Scenario) follows the recipe for all three blocks.
# This one is the course's **baseline scenario**, which later lessons load as `ob.BASELINE`.
#
# We draw two independent sets of patients from it.
# Models learn from the **training set**, and we judge their predictions on the **test set**.

# %%
scenario = ob.Scenario(
    sizes={"A": 4, "B": 12, "C": 2}, signal=signal, rho=RHO, noise_sd=1
)
train, test = scenario.train_test(
    n_train=patient_count, n_test=patient_count, random_state=SEED
)

# %% [markdown]
# A mistake in a generator would spoil every result that follows.
# [`ob.check_generator`](../book/api.md#ob.check_generator) compares the simulated variances, correlations and associations with the outcome against their targets.

# %%
checks = ob.check_generator(scenario, train)
checks.round(2)

# %%
claim(scenario == ob.BASELINE, "This one is the course's baseline scenario")
claim(checks["passed"], "Every check passes")

# %% [markdown]
# Every check passes: the observed values differ from their targets by no more than chance allows.
#
# ## Columns are not information
#
# For prediction, an assay is worth the error that it removes.
# We take each test patient's severity minus the prediction, square it, and average over the patients.
# That is the **mean squared error** (MSE), in points².
#
# With no assay, you would predict the mean severity for everyone.
# This function finds how far a regression on some features lowers the MSE from there.
# `train.X` holds the features, and `train.y` the outcome.


# %%
def compute_mse_removed(train, test, block, feature_count):
    train_features = train.X[block].iloc[:, :feature_count]
    test_features = test.X[block].iloc[:, :feature_count]
    model = LinearRegression().fit(train_features, train.y)
    mse = mean_squared_error(test.y, model.predict(test_features))
    no_assay_mse = np.mean((test.y - train.y.mean()) ** 2)
    return no_assay_mse - mse


# %% [markdown]
# <div class="alert alert-info">
#
# **Predict first.** Will 12 transcripts remove three times as much error as 4 transcripts?
# Will they beat the 4 proteins?
#
# </div>

# %%
removed = pd.Series(
    {
        "4 transcripts": compute_mse_removed(train, test, "B", 4),
        "12 transcripts": compute_mse_removed(train, test, "B", 12),
        "4 proteins": compute_mse_removed(train, test, "A", 4),
        "2 metabolites": compute_mse_removed(train, test, "C", 2),
    }
)

# %% alt="Bars of the MSE removed. Four transcripts and twelve transcripts have almost equal bars, four proteins a bar over twice as long, and two metabolites a very short one." caption="Eight more transcripts add almost nothing, and the four proteins beat all twelve."
ax = sns.barplot(
    x=removed,
    y=removed.index,
    hue=["B", "B", "A", "C"],
    palette=ob.plots.colours("ABC"),
    legend=False,
)
ax.set(xlabel="MSE removed (points²)", ylabel="")
plt.show()

# %%
ratio = removed / removed["12 transcripts"]
claim(0.89 < ratio["4 transcripts"] < 1, "orange bars are nearly equal")
claim(ratio["4 proteins"] > 2, "more than twice as much error")

# %% [markdown]
# The two orange bars are nearly equal, and the 4 proteins remove more than twice as much error as all 12 transcripts.
#
# <div class="alert alert-warning">
#
# **Common mistake: judging an assay by its number of features.**
# Correlated features largely repeat one another, and a small block can carry a strong signal.
# Measure the error that the assay removes.
#
# </div>
#
# ## Reliability
#
# Why did eight more transcripts add so little?
# Think of them as technical replicates of the latent signal.
# When you average $p$ of them, the signal keeps its variance $\rho$, while their separate errors partly cancel, leaving a variance of $(1-\rho)/p$.
# The proportion of the average's variance that is signal is the block's [**reliability**](../book/glossary.md#Reliability):
#
# $$r = \frac{\rho}{\rho + (1-\rho)/p}$$
#
# It is also the squared correlation between the average and the latent signal.
# We made that signal ourselves, so we can check.


# %%
def compute_reliability(feature_count, rho):
    return rho / (rho + (1 - rho) / feature_count)


# %%
for count in (1, 4, 12):
    average = transcripts.iloc[:, :count].mean(axis=1)
    simulated = average.corr(latent["B"]) ** 2
    formula = compute_reliability(count, RHO)
    print(f"p = {count:2}: formula {formula:.2f}, data {simulated:.2f}")

# %% alt="Three rising curves of reliability against the number of features. The curve for the highest redundancy is nearly flat after 4 features; the other two start lower and keep rising." caption="The more redundant a block is, the sooner extra features stop helping."
counts = pd.Series(range(1, 25), index=range(1, 25))
curves = {
    f"ρ = {rho}": compute_reliability(counts, rho)
    for rho in (RHO, 0.3, 0.1)
}
ax = sns.lineplot(pd.DataFrame(curves))
ax.set(xlabel="Features in the block", xticks=[1, 4, 8, 12, 16, 20, 24])
ax.set(ylabel="Reliability", ylim=(0, 1.02))
plt.show()

# %%
claim(abs(simulated - formula) < 0.01, "It is also the squared correlation")
claim(compute_reliability(4, RHO) > 0.9, "capture most of the signal")

# %% [markdown]
# The solid curve is ours: four transcripts already capture most of the signal.
# At $\rho = 0.1$ each feature is mostly error, and going from 4 features to 12 helps a great deal.
# In this generator, then, features that agree less are simply noisier readings of the same signal.
#
# ## The Bayes risk
#
# We can now value an assay without fitting anything.
# Its latent signal adds $\beta^2$ to the variance of severity, and its features capture the proportion $r$ of that, so it can remove an MSE of $\beta^2 r$.
# The package's table lists $r$ as `recovered`.

# %%
blocks = scenario.describe()
blocks["removes"] = blocks["signal"] ** 2 * blocks["recovered"]
blocks.round(3)

# %% [markdown]
# The column `removes` is close to the bars that we measured.
# The three signals are independent, so we can subtract all three values from the variance of severity.
# What remains is the [**Bayes risk**](../book/glossary.md#Bayes-risk): the lowest average error that any method can reach, however many patients it learns from.

# %%
variance = (blocks["signal"] ** 2).sum() + scenario.noise_sd**2
bayes_risk = variance - blocks["removes"].sum()
print(f"MSE with no assay:          {variance:.3f}")
print(f"Bayes risk, by hand:        {bayes_risk:.3f}")
print(f"Bayes risk, by the package: {scenario.best_score('mse'):.3f}")

# %%
measured = removed[["4 proteins", "12 transcripts", "2 metabolites"]]
gap = blocks["removes"].to_numpy() - measured
claim(gap.abs() < 0.04, "close to the bars that we measured")
claim(np.isclose(bayes_risk, scenario.best_score("mse")), "What remains is")
claim(bayes_risk < 1.2, "Almost all of it is the noise")

# %% [markdown]
# This is the known answer that a real study cannot give.
# Almost all of it is the noise of variance 1 that no assay measures.
#
# ## What the generator assumes
#
# The answers are exact because the simulation is simple.
# Its assumptions make it easy to inspect, and are not claims about real omics data: the heatmap has already broken two of them.
#
# | The generator assumes | A real study may have |
# |---|---|
# | independent patients | repeated visits ([lesson 19](19_labour_onset.ipynb)) |
# | independent latent signals | two assays that track one process ([lesson 7](07_contributions_disagree.ipynb)) |
# | one signal in each small block | many processes and thousands of features ([lesson 12](12_wide_data.ipynb)) |
# | independent measurement errors | errors common to a plate ([lesson 14](14_batches.ipynb)) |
# | independent, normal outcome noise, with equal variance for everyone (homoscedastic) | a diagnosis ([lesson 10](10_binary_outcomes.ipynb)) or a survival time ([lesson 11](11_survival.ipynb)) |
# | linear effects, complete data and one population | curves, missing values or a new hospital ([lesson 15](15_beyond_the_generator.ipynb)) |
#
# ## Conclusion
#
# In the baseline scenario, judged by MSE, the proteins are worth most, and two thirds of the transcripts could go at little cost.
# That holds because we gave the proteins the strongest signal and made the transcripts redundant.
# What carries over to your study is that size, redundancy and signal strength are separate properties, and only the first is printed on the kit.
#
# ## Exercises
#
# In a notebook, replace `None` with your answer and run the cell to check it.
#
# ### Exercise 1.1: One transcript by qPCR
#
# To save money, you could measure just one of the 12 transcripts.
# How much MSE could it remove?
# Give at least two decimal places.

# %%
exercise_1 = Exercise(
    0.55**2 * RHO,
    hint="Multiply the squared signal strength by the reliability.",
    wrong=[
        (0.55 * RHO, "Square the signal strength."),
        (blocks["removes"]["B"] / 12, "The 12 do not add equal amounts."),
    ],
    tolerance=0.005,
)

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
answer = signal["B"] ** 2 * compute_reliability(1, RHO)
print(f"one: {answer:.3f}, all twelve: {blocks['removes']['B']:.3f}")

# %%
claim(answer > blocks["removes"]["B"] / 2, "most of what all twelve remove")
claim(exercise_1.objection(round(answer, 2)) is None, "two decimal places")

# %% [markdown]
# One transcript removes most of what all twelve remove, and not a twelfth of it.
# The first reading of a signal is the valuable one, and the others only average away its error.
#
# ### Exercise 1.2: Match four good features
#
# The baseline's four proteins have a reliability of 0.923.
# A cheaper platform reads the same signal with $\rho = 0.2$.
# What is the smallest whole number of its features that reaches 0.923?

# %%
exercise_2 = Exercise(
    48,
    hint="Try compute_reliability with each feature count in turn.",
    wrong=[
        (47, "Just short. Did you take an index instead of a count?"),
        (15, "That keeps p × rho the same, but the errors grow too."),
    ],
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
answer = min(
    count
    for count in range(1, 200)
    if compute_reliability(count, rho=0.2) >= 0.923
)
answer

# %% [markdown]
# It takes 48 noisy features to match 4 good ones.
# An assay with twelve times as many columns can hold exactly the same information.
#
# ### Exercise 1.3: Spend the budget
#
# You can afford 9 molecules, with at least one from each assay.
# Which sizes give the lowest Bayes risk?
# [`vary`](../book/api.md#ob.Scenario.vary) copies a scenario with some changes.
# Answer with a dictionary like `even_sizes`.


# %%
def compute_bayes_risk(sizes):
    return ob.BASELINE.vary(sizes=sizes).best_score("mse")


even_sizes = {"A": 3, "B": 3, "C": 3}
print(f"{compute_bayes_risk(even_sizes):.3f}")

# %%
exercise_3 = Exercise(
    {"A": 5, "B": 3, "C": 1},
    hint="Loop over the sizes of A and B, and give C what is left of 9.",
    wrong=[
        (even_sizes, "A stronger signal deserves more of the budget."),
        ({"A": 7, "B": 1, "C": 1}, "A seventh protein adds very little."),
    ],
)

# %%
answer = None
exercise_3.check(answer)

# %%
# Solution
plans = [
    {"A": size_a, "B": size_b, "C": 9 - size_a - size_b}
    for size_a in range(1, 8)
    for size_b in range(1, 9 - size_a)
]
plans.sort(key=compute_bayes_risk)
answer = plans[0]
for plan in plans[:3]:
    print(plan, f"{compute_bayes_risk(plan):.3f}")

# %% [markdown]
# The strongest signal gets the most features, but not all of them, because each extra protein adds less than the one before.
# A sixth protein would remove less error than the third transcript does.
#
# ## Concept questions
#
# **1.** A vendor offers to extend block B to 1,200 equally good readings of the same latent signal.
# What happens to the Bayes risk?
#
# <details><summary>Answer</summary>
#
# It falls very slightly, because 12 transcripts already capture nearly all of that signal.
# A model fitted to a small study might get worse, but the Bayes risk involves no fitting.
#
# </details>
#
# **2.** In a regression on all 18 features, each metabolite gets a larger coefficient than each transcript.
# Are the metabolites the more useful assay?
#
# <details><summary>Answer</summary>
#
# No.
# Their weak effect is divided between 2 features, while the stronger effect of the transcripts is divided among 12.
# Compare the error that each whole block removes.
#
# </details>
#
# **Next:** [lesson 3](03_strategies.ipynb) builds three ways to combine the assays.
# If cross-validation is new to you, the optional [lesson 2](02_cross_validation.ipynb) explains it step by step.

# %% [markdown]
# # Which panel, and how many patients?
#
# You have run five assays on the blood of 100 people with arthritis, to predict their severity score a year later.
# That was the pilot, and the grant application for the main study is due.
# Its reviewers will ask which assays you mean to pay for, and how many patients you need.
#
# ## Objectives
#
# - Set each panel's score against its price, and allow for the winner's curse.
# - Explain why a pilot's own estimate of a gain is a poor basis for a sample size.
# - Estimate a sample size for the test of added information, and justify it in a grant.
#
# **Before you start:** [lesson 9](09_intervals.ipynb).
# **Time:** 25 minutes, and 15 more for the exercises.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

import omibench_lite as ob
from omibench_lite.course import Exercise, say, setup

setup()

# %%
# Settings
SEED = 0
PARTIAL_R2 = 0.05  # proportion of the error to detect: 0.03 to 0.3

# %% [markdown]
# ## Which panel?
#
# A [**panel**](../book/glossary.md#Panel) is a set of assays that a study would pay for.
# Our pilot is simulated, so that we can check our answers, and the prices are invented.
#
# | Block | What it measures | Its link to the score, which a real pilot would not know |
# |---|---|---|
# | A | 4 plasma proteins | strong |
# | B | 12 transcripts | moderate |
# | C | 2 metabolites | weak |
# | D | 5 routine blood counts | only through the inflammation that A measures |
# | E | 20 methylation sites | none |

# %%
arthritis = ob.BASELINE.vary(
    sizes={"D": 5, "E": 20},
    signal={"D": 0, "E": 0},
    latent_corr={("A", "D"): 0.7},
)
pilot = arthritis.sample(100, random_state=SEED)
prices = pd.Series({"A": 40, "B": 250, "C": 60, "D": 15, "E": 180})

# %% [markdown]
# Five assays make 31 panels, and we cross-validate early integration on each.
# A panel is of no interest if a cheaper one predicts better.
# Going from cheap to dear, the panels that set a new record for the lowest error form the **frontier**.

# %%
early = ob.EarlyIntegration()
subsets = ob.evaluate_subsets(pilot, early, random_state=SEED)
panels = pd.DataFrame({"MSE": subsets.table()["score"].drop("none")})
panels["price"] = [prices[name.split(" + ")].sum() for name in panels.index]
panels = panels.sort_values(["price", "MSE"])
frontier = panels[panels["MSE"] == panels["MSE"].cummin()]
frontier.round(2)

# %% alt="Cross-validated MSE against price for 31 panels. A line steps down through the frontier, steeply among the cheap panels and then hardly at all. The dearest panels lie above it." caption="Each grey dot is a panel that a cheaper one beats."
ax = sns.scatterplot(panels, x="price", y="MSE", color="0.7")
sns.lineplot(
    frontier, x="price", y="MSE", drawstyle="steps-post", marker="o", ax=ax
)
ax.set_xlabel("Price of the panel (euros a patient)")
ax.set_ylabel("MSE (points²)")
plt.show()

# %%
cheap_mse = frontier.MSE[frontier.price <= frontier.price.max() / 2].min()
claim(
    subsets.score([]) - cheap_mse > cheap_mse - frontier.MSE.min(),
    "falls steeply at first",
)

# %% [markdown]
# The frontier falls steeply at first, and then each step down costs more and buys less.
#
# Its last panel has the lowest error of all, but is it really better than its rivals?
# [`subsets.compare`](../book/api.md#ob.Subsets.compare) gives a paired confidence interval for any two panels.

# %%
winner, *runners_up = panels["MSE"].nsmallest(4).index
leads = {
    name: subsets.compare(winner.split(" + "), name.split(" + ")).row()
    for name in runners_up
}
leads = pd.DataFrame(leads).T
print(f"Lead of {winner} in MSE over:")
leads.round(2)

# %%
claim(leads.low < 0, "Each interval includes zero")

# %% [markdown]
# Each interval includes zero, so this pilot cannot rank the best panels.
#
# ## The winner's curse
#
# Each score is the panel's true error plus an estimation error, and picking the lowest of 31 scores favours a panel whose error was underestimated.
# To see by how much, we simulate 20 pilots and let each choose its winner.
#
# <div class="alert alert-info">
#
# **Predict first.** Only A, B and C have signals of their own. How often will A + B + C win?
#
# </div>

# %%
results = [
    ob.evaluate_subsets(arthritis.sample(100, 100 * SEED + number), early)
    for number in range(20)
]
scores = pd.DataFrame([result.table()["score"] for result in results])
winners = scores.idxmin(axis=1)
winners.value_counts().rename_axis("panel").to_frame("pilots won")

# %%
when_chosen = scores.min(axis=1).mean()
on_average = scores.mean()[winners].mean()
print(f"MSE of a winner, in the pilot that chose it: {when_chosen:.3f}")
print(f"MSE of the same panel, over all pilots:      {on_average:.3f}")

# %%
claim(when_chosen < on_average, "The winner's score is too good")
claim((winners != "A + B + C").mean() > 0.2, "is often not the right one")

# %% [markdown]
# The winner's score is too good, although every score was correctly cross-validated, and the winning panel is often not the right one.
# This is the [**winner's curse**](../book/glossary.md#Winner's-curse).
# Use a pilot to make a shortlist, and fix one comparison for the main study to settle.
# Suppose that you settle on the proteins and transcripts, and that the open question is whether to add the metabolites, block C.
#
# ## Why not scale up the pilot?
#
# The [**power**](../book/glossary.md#Power) of a study is its probability of detecting an effect that is really there, and funders commonly ask for 80%.
# That takes a true gain of 2.8 standard errors (SEs), and the SE of a mean shrinks with the square root of the number of patients.
# A common shortcut therefore scales up the pilot:
#
# $$n = 100 \times \left(\frac{2.8 \times \text{SE}}{\text{gain}}\right)^2.$$
#
# Our pilots all come from one population, so they should all give about the same answer.

# %%
gains = pd.DataFrame([r.contrast("C", ["A", "B"]).row() for r in results])
helped = gains[gains["estimate"] > 0]
scaled_up = 100 * (2.8 * helped["se"] / helped["estimate"]) ** 2

# %% alt="The sample size that scaling up asks for, against the gain that each pilot estimated. On a logarithmic axis, the answers run from a few hundred to many thousands, and are largest where the estimated gain is near zero." caption="Each dot is a pilot from the same population. The vertical axis is logarithmic."
ax = sns.scatterplot(x=helped["estimate"], y=scaled_up)
ax.set_xlabel("The pilot's estimate of C's gain (points²)")
ax.set(ylabel="Patients asked for", yscale="log")
plt.show()

# %%
claim(scaled_up.max() > 5 * scaled_up.min(), "differ many times over")

# %% [markdown]
# The answers differ many times over, and a pilot in which C seemed to do harm has no answer at all.
# The shortcut divides by the square of a number that a pilot can hardly estimate.
#
# ## Choose the gain, and let the pilot describe the assay
#
# Plan instead for the smallest gain that would matter to you.
# We express it as a [**partial R²**](../book/glossary.md#Partial-R²): the proportion of the remaining error that the assay removes.
# A partial R² of 0.05 means that adding C lowers the MSE of the proteins and transcripts by 5%.
#
# What a pilot does measure well is how the assay's features are correlated.
# That matters because a test must search every independent direction in which they vary, and each extra direction gives chance another try.
# The number of such directions is the block's *effective degrees of freedom*.
# [`ob.estimate_sample_size`](../book/api.md#ob.estimate_sample_size) estimates it from the pilot, assumes that the signal could lie anywhere in the block, and solves for the size at which the test of added information has 80% power.

# %%
shortlist = pilot.select(["A", "B", "C"])
sample_size = ob.estimate_sample_size(shortlist, "C", partial_r2=PARTIAL_R2)
sample_size

# %% [markdown]
# In a simulation we can check this.
# The exact partial R² of C in our scenario is close to 0.05, so we draw 100 studies of the recommended size, and count those in which the test finds it.

# %%
exact = ob.exact_subsets(ob.BASELINE)
true_r2 = 1 - exact.score(["A", "B", "C"]) / exact.score(["A", "B"])
p_values = np.zeros(100)
for number in range(100):
    study = ob.BASELINE.sample(sample_size, 1000 * (SEED + 1) + number)
    test = ob.added_information(study, baseline=["A", "B"])
    p_values[number] = test["p"]["C"]
power = np.mean(p_values < 0.05)
print(f"true partial R² {true_r2:.3f}; power {power:.0%}")

# %%
claim(abs(true_r2 - 0.05) < 0.005, "is close to 0.05")
claim(0.68 < power < 0.93, "The power is near the intended 80%")

# %% [markdown]
# The power is near the intended 80%; with 100 studies, this count has a Monte Carlo error of about 4 points.
#
# ## Wide assays need more patients
#
# Now we plan for two real assays, with 100 people of the Alzheimer's study as the pilot.
# One holds three markers, and the other 124 proteins.
#
# <div class="alert alert-info">
#
# **Predict first.** For the same gain, will the panel of 124 proteins need about 40 times as many patients as the three markers?
#
# </div>

# %%
cohort = ob.datasets.alzheimers()
rng = np.random.default_rng(SEED)
real_pilot = cohort.take(rng.choice(len(cohort), 100, replace=False))
plans = pd.DataFrame(index=pd.Index([0.02, 0.05, 0.1, 0.2], name="R²"))
for block in ["core_csf", "proteins"]:
    plans[block] = [
        ob.estimate_sample_size(
            real_pilot, block, partial_r2=value, keep=["age_sex"]
        )
        for value in plans.index
    ]

# %% alt="Recommended sample size against partial R squared, on logarithmic axes, for two assays. Both lines fall steadily, and that of the proteins lies a few times higher than that of the three core markers." caption="Halving the gain about doubles the sample size, and a wide assay needs a few times more patients than a narrow one."
ax = sns.lineplot(plans, markers=True)
ax.set(xscale="log", yscale="log", xlabel="Partial R² to detect")
ax.set_xticks(plans.index, plans.index)
ax.set_yticks([50, 200, 1000], [50, 200, 1000])
ax.minorticks_off()
ax.set_ylabel("Patients for 80% power")
plt.show()

# %%
ratio = plans["proteins"] / plans["core_csf"]
claim(ratio.between(1.3, 5), "only a few times as many")
halving = plans.loc[0.05] / plans.loc[0.1]
claim(halving.between(1.6, 2.3), "about doubles the size")

# %% [markdown]
# The proteins need only a few times as many patients, because they are correlated and because the cost of extra directions grows slowly.
# The gain that you choose matters more: halving it about doubles the size.
# For classes, as here, the partial R² is $1 - e^{-2g}$ for a gain $g$ in log loss, so 0.05 corresponds to a gain of about 0.026.
#
# ## What the plan promises
#
# **It is a plan for the test.**
# Showing that a gain exceeds a minimum takes more patients than showing that there is any, often several times more.
# For an undecided assay, [`ob.analyze_study`](../book/api.md#ob.analyze_study) estimates that larger number.
#
# **The true power depends on where the signal lies.**
# A signal on an assay's strongest factor, or in one feature, is easier to find than one spread over its minor components.
# The [measurements](../book/measurements.md) show how far the power varied over real assays.
#
# **It counts complete samples.**
# Add an allowance for drop-out and failed assays.
# With repeated samples, it assumes groups of the pilot's size, and for survival the pilot's proportion of events.
#
# ## A paragraph for the grant

# %%
say(
    "> The primary analysis will test whether the metabolites add "
    "information about severity beyond the proteins and transcripts, by a "
    "score test at the 5% level. We regard a partial R² of "
    f"{PARTIAL_R2:g} as the smallest effect of interest. Given the "
    "correlations among the features in a pilot of 100 patients, "
    f"**{sample_size} patients** with complete data give about 80% power. "
    "The gain in prediction will be reported with a 95% confidence "
    "interval, as a secondary result."
)

# %% [markdown]
# ## Exercises
#
# ### Exercise 20.1: A panel within a budget
#
# You can spend at most 150 euros a patient.
# Which panel in `panels` has the lowest MSE within that budget?
# Give its name as text, such as `"A + E"`.

# %%
affordable = panels[panels["price"] <= 150]
exercise_1 = Exercise(
    affordable["MSE"].idxmin(),
    hint="Keep the rows within the budget, and take idxmin of the MSE.",
    wrong=[("A + B + C", "That panel costs more than 150 euros.")],
)

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
within_budget = panels[panels["price"] <= 150].sort_values("MSE")
answer = within_budget.index[0]
within_budget.round(2)

# %% [markdown]
# The first row has the lowest MSE.
# Its lead over the next rows is small beside the uncertainty of a pilot, so a cheaper panel among them is a reasonable choice too.
#
# ### Exercise 20.2: Three tests in one study
#
# The main study will now test three assays, with p-values adjusted for that, and the funder asks for 90% power.
# Dividing `alpha` by three allows for the adjustment.
# How many patients does block C of `shortlist` need, for the same partial R²?
# Give a whole number.

# %%
exercise_2 = Exercise(
    ob.estimate_sample_size(
        shortlist, "C", partial_r2=PARTIAL_R2, power=0.9, alpha=0.05 / 3
    ),
    hint="Pass power=0.9 and alpha=0.05 / 3.",
    wrong=[(sample_size, "That is for one test at 80% power.")],
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
answer = ob.estimate_sample_size(
    shortlist, "C", partial_r2=PARTIAL_R2, power=0.9, alpha=0.05 / 3
)
print(f"{answer} patients, against {sample_size} before")

# %%
claim(1.3 < answer / sample_size < 1.9, "about half as many patients again")

# %% [markdown]
# The two demands cost about half as many patients again.
# Naming one primary assay in advance is therefore a real saving.
#
# ## Concept questions
#
# **1.** Your pilot estimated a partial R² of 0.2 for the assay that looked best.
# Should you plan for 0.2?
#
# <details><summary>Answer</summary>
#
# No.
# That estimate is noisy, and it was selected for being high, so the study would probably be too small.
# Plan for the smallest gain that would matter.
#
# </details>
#
# **2.** The main study has the planned size, and the test finds the assay.
# Has it shown that the assay is worthwhile?
#
# <details><summary>Answer</summary>
#
# Not yet.
# It has shown added information.
# The assay is worthwhile only if the confidence interval of its gain lies above the minimum worthwhile gain.
#
# </details>
#
# **Next:** in the [capstone](21_capstone.ipynb), you repair a flawed benchmark.

# %% [markdown]
# # The paired comparison
#
# You are writing the analysis plan for the arthritis study, and must say how its assays will be combined.
# In simulations, early integration predicted severity slightly better than intermediate integration, but their box plots overlapped widely.
# Is that lead more than chance, and would it matter to a patient?
#
# ## Objectives
#
# - Compute a mean paired difference, with its standard error and confidence interval.
# - Choose how many studies to simulate.
# - Tell a statistically significant lead from a useful one.
#
# **Before you start:** [lesson 3](03_strategies.ipynb), for the strategies and the benchmark.
# **Time:** 20 minutes, and 15 more for the exercises. Core path.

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
N_TRAIN = 200  # patients that the models learn from: 80 to 500
REPLICATES = 1000  # simulated studies: 100 to 3000

# %% [markdown]
# ## Two scores from each study
#
# To test a drug on blood cells, you would split each donor's sample, treat one half, and compare it with the other.
# That is a **paired** design, and a benchmark can use it too.
# Each simulated study, or replicate, plays the part of a donor.
#
# ![Both strategies are run on the same simulated study. Their errors vary between replicates much more than their differences do.](../book/diagrams/pairing.svg)
#
# [`ob.benchmark`](../book/api.md#ob.benchmark) gives every strategy the same training patients, test patients, outcome and metric.
# Each row of its scores holds the test RMSEs from one study.

# %%
strategies = {
    "early": ob.EarlyIntegration(),
    "intermediate": ob.IntermediateIntegration(),
    "late, mean": ob.LateIntegration(rule="mean"),
    "late, sum": ob.LateIntegration(rule="sum"),
}
result = ob.benchmark(
    ob.BASELINE,
    strategies,
    n_train=N_TRAIN,
    replicates=REPLICATES,
    random_state=SEED,
)
scores = result.scores[["early", "intermediate"]]
scores.head(4).round(3)

# %% alt="A scatter plot of intermediate integration's RMSE against early integration's. The points form a narrow cloud along the diagonal, with more above it than below." caption="The two errors rise and fall together. The comparison lies in each dot's distance from the diagonal."
fig, ax = plt.subplots(figsize=(6.4, 4.4))
sns.scatterplot(scores, x="early", y="intermediate", s=10, alpha=0.4)
ax.axline((1.05, 1.05), slope=1, color="C1", label="equal RMSE")
ax.set_xlabel("RMSE of early (points)")
ax.set_ylabel("RMSE of intermediate (points)")
ax.legend()
plt.show()

# %%
claim(scores.corr() > 0.7, "the two errors are strongly correlated")

# %% [markdown]
# Each dot is a study, and the two errors are strongly correlated.
# When a study happens to recruit patients who are hard to predict, both strategies suffer, and the dot moves up along the diagonal.
# What matters is the side of the diagonal: above it, early integration had the smaller error.
#
# ## The paired difference
#
# Subtracting within each study cancels much of the difficulty that the strategies have in common.
# The result is the [**paired difference**](../book/glossary.md#Paired-difference):
#
# $$D = \text{RMSE}_\text{early} - \text{RMSE}_\text{intermediate}$$
#
# A lower RMSE is better, so a negative difference favours early integration.

# %% alt="A histogram of the paired differences. Its mean is a little below zero, its left tail is the longer, and a sizeable minority of the studies lie above zero." caption="Early integration does better on average, but worse in many single studies."
differences = scores["early"] - scores["intermediate"]
ax = ob.plots.differences(differences)
ax.set_xlabel("Early minus intermediate (RMSE, points)")
ax.locator_params(axis="x", nbins=5)
plt.show()

# %%
claim(differences.mean() < 0, "The mean favours early integration")
claim(0.15 < (differences > 0).mean() < 0.4, "a sizeable minority")
claim(differences.skew() < -0.4, "The longer tail on the left")

# %% [markdown]
# The mean favours early integration, yet a sizeable minority of the studies lie to the right of zero.
# A comparison on a single data set would often get the order wrong.
# The longer tail on the left shows that intermediate integration now and then falls well behind.
# Always look at this histogram, since a mean can conceal wide variation or a few influential replicates.
#
# ## The confidence interval
#
# We want the mean difference over *all* the studies that this scenario could produce.
# We have simulated only some, so another seed would give a slightly different mean.
# This uncertainty is called **Monte Carlo error**, and its size is the [**standard error**](../book/glossary.md#Standard-error) (SE).
# With $R$ replicates, whose differences have the standard deviation SD,
#
# $$\text{SE} = \frac{\text{SD}}{\sqrt{R}}.$$
#
# The reason is that the replicates are independent, so their variances add, and their sum has the variance $R \times \text{SD}^2$.
# Dividing the sum by $R$ divides that variance by $R^2$, which leaves $\text{SD}^2 / R$, and the SE is its square root.
#
# A mean of many independent values is close to normally distributed, so a **95%** [**confidence interval**](../book/glossary.md#Confidence-interval) reaches 1.96 SEs to each side of it.
# Such intervals contain the true mean in about 95% of benchmarks, unless the replicates are few or a few extreme ones dominate.

# %%
se = differences.std() / np.sqrt(REPLICATES)
low = differences.mean() - 1.96 * se
high = differences.mean() + 1.96 * se
print(f"Mean {differences.mean():.5f}, SE {se:.5f}")
print(f"95% confidence interval: {low:.5f} to {high:.5f}")

# %% [markdown]
# [`compare`](../book/api.md#ob.Comparison.compare) does the same, with the $t$ distribution in place of 1.96, which matters only when the replicates are few.

# %%
comparison = result.compare("early", "intermediate")
comparison

# %%
limits = [comparison.low, comparison.high]
claim(
    np.allclose(limits, [low, high], atol=se / 20), "compare does the same"
)
claim(high < 0, "The interval excludes zero")

# %% [markdown]
# The interval excludes zero, so the lead is [**statistically significant**](../book/glossary.md#Statistical-significance): chance alone is a poor explanation for it.
#
# The histogram shows what may happen in *one* study, and stays as wide however many you simulate.
# The interval shows where the *average* lies, and narrows as you add replicates.
#
# ## Paired against unpaired
#
# Many papers report only each method's own mean and SD.
# A reader then has to combine the two SDs as if the strategies had been run on different patients, which gives the **unpaired** SE.

# %%
unpaired_se = np.sqrt(scores.var().sum() / REPLICATES)
print(f"Paired SE {se:.5f}, unpaired SE {unpaired_se:.5f}")

# %%
claim(unpaired_se > 1.6 * se, "The unpaired SE is much larger")

# %% [markdown]
# The unpaired SE is much larger.
# It counts each study's difficulty as noise, although most of that cancels when you subtract.
#
# <div class="alert alert-warning">
#
# **Common mistake: judging a difference by whether two error bars overlap.**
# When two methods were run on the same data, subtract within each replicate, and report the confidence interval of the mean difference.
#
# </div>
#
# ## How many replicates
#
# The interval's **half-width** is $h = 1.96\,\text{SD}/\sqrt{R}$.
# Choose the half-width that you need, and solve for $R$.

# %%
for half_width in (0.002, 0.001):
    by_hand = np.ceil((1.96 * differences.std() / half_width) ** 2)
    by_package = comparison.replicates_needed(half_width)
    print(f"±{half_width}: {by_hand:.0f} by hand, {by_package} by package")

# %% [markdown]
# Halving the half-width takes four times as many replicates.
# Estimate the SD from a trial run, fix $R$, and run the benchmark once.
# Adding replicates until the interval excludes zero makes false findings more likely.
#
# ## When a small difference is no winner
#
# A table sorted by mean RMSE always has a top row.
# To see how little that proves, we run a negative control.
# Two protein panels, A and B, are equally informative.
# One late strategy gives A twice the weight of B, and its rival does the reverse, so neither can be better on average.

# %%
symmetric = ob.Scenario(sizes={"A": 4, "B": 4}, signal={"A": 0.7, "B": 0.7})
rivals = {
    "favour A": ob.LateIntegration(rule={"A": 2, "B": 1}),
    "favour B": ob.LateIntegration(rule={"A": 1, "B": 2}),
}
tie = ob.benchmark(
    symmetric, rivals, replicates=REPLICATES, random_state=SEED
).compare("favour A", "favour B")

# %% [markdown]
# <div class="alert alert-info">
#
# **Predict first.** We divide these replicates among 25 imaginary laboratories.
# How many will find a leader?
# How many will get an interval that excludes zero?
#
# </div>

# %%
by_laboratory = tie.values.groupby(np.arange(REPLICATES) % 25 + 1)
leads = by_laboratory.mean()
margins = 1.96 * by_laboratory.sem()
is_significant = leads.abs() > margins
print(f"A leads in {(leads < 0).sum()}, and B in {(leads > 0).sum()}.")
print(f"Intervals that exclude zero: {is_significant.sum()}")

# %% alt="Twenty-five estimates with confidence intervals, scattered above and below zero. Nearly all the intervals cross zero." caption="In a true tie, every laboratory finds a leader, but few intervals exclude zero. Any that do are orange."
colours = np.where(is_significant, "C1", "C0")
fig, ax = plt.subplots()
ax.scatter(leads.index, leads, color=colours)
ax.vlines(leads.index, leads - margins, leads + margins, color=colours)
ax.axhline(0, color="0.6", zorder=0)
ax.set_xlabel("Laboratory")
ax.set_ylabel("Favour A minus favour B\n(RMSE, points)")
plt.show()

# %%
claim(leads != 0, "Every laboratory has a leader")
claim(is_significant.sum() <= 6, "The intervals protect most of them")

# %% [markdown]
# Every laboratory has a leader, and none of the leads is real.
# The intervals protect most of them, although in the long run about 1 in 20 will still be misled.
#
# ## Significant is not the same as useful
#
# With enough replicates, any difference that is not exactly zero becomes significant.
# Whether it *matters* is a question about patients, which you should answer before you see the results.
# Suppose that the clinic would not change its practice for less than 0.05 points of RMSE, about 5% of a typical error.
# That is its [**minimum worthwhile gain**](../book/glossary.md#Minimum-worthwhile-gain).
#
# | The confidence interval lies | You can say |
# |---|---|
# | wholly beyond 0.05, on either side | One strategy is usefully better. |
# | wholly within ±0.05 | Any difference is too small to matter. |
# | across 0.05 or −0.05 | Whether it matters is undecided. |
#
# We now subtract early integration from each other strategy, so a positive number means that the other is worse.

# %%
against_early = result.differences(reference="early")
against_early.round(4)

# %% alt="Three differences from early integration, with intervals too short to see. Intermediate and late with the sum rule lie just above zero, inside a grey band from minus 0.05 to 0.05. Late with the mean rule lies far outside the band." caption="All three differences are significant, but only the mean rule's is large enough to matter."
ax = ob.plots.intervals(against_early)
ax.axvspan(-0.05, 0.05, color="0.9", zorder=-1)
ax.set_xlabel("Difference in RMSE (points)")
plt.show()

# %%
claim(against_early["low"] > 0, "All three differences are significant")
claim(
    against_early["low"].iloc[1] > 0.05, "only the mean rule lies outside"
)
claim(
    against_early["high"].iloc[[0, 2]] < 0.05, "the mean rule lies outside"
)
claim(
    0.005 < -comparison.estimate < 0.015, "by about a hundredth of a point"
)

# %% [markdown]
# All three differences are significant, with intervals so short that they hide behind the dots.
# But only the mean rule lies outside the grey band of differences that are too small to matter.
#
# <div class="alert alert-warning">
#
# **Common mistake: calling the top row a winner.**
# "First" reads the same for a lead of 0.001 as for a lead of 1.
# Check the lead's uncertainty, its size, and whether it persists in other scenarios.
#
# </div>
#
# ## Conclusion
#
# In the baseline scenario, with 200 training patients and tuned ridge regression, early integration has a lower mean RMSE than intermediate, by about a hundredth of a point.
# If your study is like this one, you may as well choose the simpler strategy.
#
# The interval covers Monte Carlo error only, so it cannot tell you whether your study *is* like this one.
# Nor does its formula suit the folds of one real study, which are not independent; [lesson 9](09_intervals.ipynb) handles those.
#
# ## Exercises
#
# ### Exercise 4.1: Read four intervals
#
# Four benchmarks give these confidence intervals for a new method minus early integration.
# Which show that any difference is too small to matter?
# Give a set, such as `{"b", "d"}`.
#
# | Benchmark | Interval (points of RMSE) |
# |---|---|
# | a | −0.004 to −0.002 |
# | b | −0.090 to 0.030 |
# | c | −0.010 to 0.010 |
# | d | −0.120 to −0.070 |

# %%
exercise_1 = Exercise(
    {"a", "c"},
    hint="Look for intervals that lie wholly between -0.05 and 0.05.",
    wrong=[
        ({"b", "c"}, "Including zero is not enough: b allows a gain."),
        ({"c"}, "A significant difference can be too small to matter."),
    ],
)

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
answer = {"a", "c"}
sorted(answer)

# %% [markdown]
# Both a and c lie wholly within ±0.05, although a is significant and c is not.
# Benchmark d shows a useful gain.
# Benchmark b is undecided, since it allows both a useful gain and none at all.
#
# ### Exercise 4.2: Break the pairing
#
# Someone sorts each column of scores in a spreadsheet, so that a row no longer holds one study.
# Compute the SE of the mean difference from `ranked`, to two significant digits.
# Is the mistake on the safe side?

# %%
ranked = pd.DataFrame(np.sort(scores, axis=0), columns=scores.columns)

# %%
mismatched = ranked["early"] - ranked["intermediate"]
exercise_2 = Exercise(
    mismatched.sem(),
    hint="Subtract the columns of ranked; divide their SD by √R.",
    wrong=[(mismatched.std(), "That is the SD; divide it by √R.")],
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
false_differences = ranked["early"] - ranked["intermediate"]
answer = false_differences.std() / np.sqrt(REPLICATES)
print(f"after sorting {answer:.6f}, true {se:.6f}")

# %%
claim(answer < se / 2, "the SE becomes far too small")

# %% [markdown]
# The mean difference is unchanged, but the SE becomes far too small, because sorting makes the two columns agree more closely than they really did.
# Pairing is valid only when the pairs come from the design of the experiment.
#
# ### Exercise 4.3: Plan a benchmark
#
# With only 50 training patients, you want early minus intermediate to within ±0.002.
# Make a trial run of 100 replicates with `random_state=SEED`.
# What whole number of replicates do you need?

# %%
planned = ob.benchmark(
    ob.BASELINE, strategies, n_train=50, replicates=100, random_state=SEED
)
expected = planned.compare("early", "intermediate").replicates_needed(0.002)
exercise_3 = Exercise(
    expected,
    hint="Benchmark with n_train=50, and put the SD into the formula.",
    wrong=[(comparison.replicates_needed(0.002), "Use the new SD.")],
    tolerance=0.02 * expected,
)

# %%
answer = None
exercise_3.check(answer)

# %%
# Solution
trial = ob.benchmark(
    ob.BASELINE, strategies, n_train=50, replicates=100, random_state=SEED
).compare("early", "intermediate")
answer = trial.replicates_needed(0.002)
print(f"SD {trial.values.std():.3f}, so {answer} replicates")

# %%
claim(answer > 4 * comparison.replicates_needed(0.002), "many times more")

# %% [markdown]
# That is many times more than the lesson's study needed for the same half-width.
# Models fitted to 50 patients are erratic, so their differences have a larger SD, and the number of replicates grows with its square.
#
# ## Concept questions
#
# **1.** Two methods, run on the same 20 simulated studies, have RMSEs of 1.06 (SD 0.03) and 1.07 (SD 0.03).
# Are they equally good?
#
# <details><summary>Answer</summary>
#
# You need the paired differences to tell.
# The first might lead by 0.01 in every study, or the differences might swing widely in both directions.
#
# </details>
#
# **2.** A million replicates favour early integration.
# Will it do better on your patients?
#
# <details><summary>Answer</summary>
#
# Not necessarily.
# More replicates make the answer more precise for the simulated scenario, and bring that scenario no closer to your biology.
#
# </details>
#
# **Next:** [lesson 5](05_variants.ipynb) changes the simulated study one property at a time, to find what the lead depends on.

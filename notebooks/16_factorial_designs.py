# %% [markdown]
# # Factorial designs
#
# Our simulated arthritis study measured 4 plasma proteins, 12 transcripts and 2 metabolites, and it hardly mattered whether we used early or intermediate integration.
# The next study will differ in two ways.
# It will measure a panel of 200 transcripts, and it will use stored blood, whose degraded RNA makes every transcript noisier.
#
# You simulate the larger panel, and the choice of strategy still does not matter.
# You simulate the noisier RNA, and again it does not.
# Can you tell the team to use whichever they like?
#
# ## Objectives
#
# - Find a difference that matters, and that changing one thing at a time misses.
# - Compute a main effect and an interaction, with their Monte Carlo errors.
# - Choose factors and levels from the study that you are planning.
#
# **Before you start:** [lesson 4](04_paired_comparison.ipynb) for paired differences and [lesson 5](05_variants.ipynb) for variants. [Lesson 12](12_wide_data.ipynb) explains the cause of what we find.
# **Time:** 25 minutes, and 15 more for the exercises.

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
REPLICATES = 80  # simulated studies in each cell: 10 to 100
MARGIN = 0.05  # smallest difference in RMSE that matters: 0.01 to 0.2

# %% [markdown]
# ## Decide what matters
#
# We compare two strategies, both with ridge regression as the learner, in simulated cohorts of 150 patients.
# Throughout, the **difference** is the test RMSE of early integration minus that of intermediate, so a negative value favours early and a positive one favours intermediate.

# %%
rivals = {
    "early": ob.EarlyIntegration(),
    "intermediate": ob.IntermediateIntegration(),
}

# %% [markdown]
# With enough replicates almost any difference is [statistically significant](../book/glossary.md#Statistical-significance), so that alone is no reason to prefer a strategy.
# We judge every confidence interval against a margin of 0.05 points, the smallest difference that would change a clinician's practice.
# "Either" means that the whole interval is too small to matter, and "unsure" that only part of it is.


# %%
def judge_interval(row, margin):
    if row["high"] < -margin:
        return "early"
    if row["low"] > margin:
        return "intermediate"
    if -margin < row["low"] and row["high"] < margin:
        return "either"
    return "unsure"


def judge_design(design, margin):
    table = design.compare("early", "intermediate").drop(columns="se")
    verdicts = table.apply(judge_interval, axis=1, margin=margin)
    return table.assign(verdict=verdicts)


# %% [markdown]
# ## One factor at a time
#
# A [**factor**](../book/glossary.md#Factor) of a design is something that we vary on purpose, and its **levels** are the values that we try.
# A **cell** is one combination of levels.
#
# Our first factor is the number of transcripts, which is the size of block B.
# The second is their [redundancy](../book/glossary.md#Redundancy), `rho`: the correlation between two transcripts, which falls as each gets noisier.
# The first level of each describes the study that we have, and the second the study that we plan.

# %%
factors = {"sizes.B": [12, 200], "rho.B": [0.75, 0.3]}
singly = ob.one_at_a_time(
    ob.BASELINE,
    factors,
    rivals,
    n_train=150,
    n_test=300,
    replicates=REPLICATES,
    random_state=SEED,
)
judge_design(singly, MARGIN).round(3)

# %%
three = judge_design(singly, MARGIN)
claim(three.verdict == "either", "none of the three leads is large enough")
claim(three.high[12] < 0, "Early is ahead with 12 transcripts")
claim(three.low[200] > 0, "and intermediate with 200")

# %% [markdown]
# Early is ahead with 12 transcripts, and intermediate with 200.
# All three intervals exclude zero, so the reversal is real, but none of the three leads is large enough to matter.
#
# <div class="alert alert-info">
#
# **Predict first.** Work out how far each change moves the difference from the first row, and add both moves to that row.
# What do you expect with 200 transcripts *and* noisy RNA?
#
# </div>
#
# ## The missing cell
#
# We have not yet simulated the study that we are going to run.
#
# ![Two grids of block size against redundancy. One change at a time leaves the corner with both changes untried, and a factorial design fills all four cells.](../book/diagrams/factorial.svg)
#
# A [**factorial design**](../book/glossary.md#Factorial-design) runs every combination of the levels.
# With two factors of two levels each, [`ob.factorial`](../book/api.md#ob.factorial) needs just one more cell.

# %%
square = ob.factorial(
    ob.BASELINE,
    factors,
    rivals,
    n_train=150,
    n_test=300,
    replicates=REPLICATES,
    random_state=SEED,
)
four = judge_design(square, MARGIN)
four.round(3)

# %%
start, noisier, larger, both = four["estimate"]
guess = start + (noisier - start) + (larger - start)
print(f"Adding the two moves: {guess:.3f}")
print(f"Simulating both:      {both:.3f}")

# %%
claim(abs(guess) < MARGIN, "predicts a lead too small to matter")
claim(four.verdict[200, 0.3] == "intermediate", "is usefully better")
claim(both > 2 * guess, "more than twice as large")

# %% [markdown]
# Adding the two moves predicts a lead too small to matter.
# The real lead is more than twice as large, and in the study that we plan, intermediate integration is usefully better.
#
# When the effect of one factor depends on the level of another, we say that they [**interact**](../book/glossary.md#Interaction).
# Two drugs interact in the same sense, when each is harmless alone and the pair is not.
# If we draw one line for each level of redundancy, factors that do not interact give parallel lines.

# %% alt="The difference in RMSE against the number of transcripts, with one line for fresh and one for noisy RNA. Both start just below zero, inside a grey band of differences too small to matter. At 200 transcripts the line for fresh RNA is still inside the band, and that for noisy RNA has risen above it." caption="The lines are not parallel, and only the two changes together carry the difference out of the band in which it does not matter."
fig, ax = plt.subplots(figsize=(6.4, 3.8))
ax.axhspan(-MARGIN, MARGIN, color="0.92", label="too small to matter")
for rho, name in {0.75: "fresh RNA", 0.3: "noisy RNA"}.items():
    line = four.xs(rho, level="rho.B")
    half_width = line.high - line.estimate
    ax.errorbar(
        line.index, line.estimate, half_width, marker="o", label=name
    )
ax.axhline(0, color="0.6", linewidth=1)
ax.set(xlabel="Transcripts in the panel", xticks=[12, 200])
ax.set_ylabel("RMSE, early − intermediate\n(score points)")
ax.set_title("A larger panel counts for more when RNA is noisy")
ax.legend(loc="upper left")
ax.set_ylim(top=max(0.13, four.high.max() + 0.01))
plt.show()

# %% [markdown]
# The lines start together and then part, and only the one for noisy RNA leaves the grey band.
#
# A difference does not say which strategy moved, so we look at each one's own RMSE.

# %%
square.table().round(3)

# %%
moved = square.table().loc[200] - square.table().loc[12]
claim(moved["early"] > 0.01, "the larger panel makes early integration")
claim(moved["early"].diff().iloc[1] > 0, "more so with noisy RNA")
claim(moved["intermediate"] < 0.01, "does intermediate no harm")

# %% [markdown]
# At either level of noise the larger panel makes early integration worse, and more so with noisy RNA, while it does intermediate no harm.
# Early integration has one ridge penalty for all features.
# The more transcripts there are, *and* the more noise each one brings, the heavier that penalty must be, and the more it shrinks the four useful proteins.
#
# <div class="alert alert-warning">
#
# **Common mistake: combining one-at-a-time results.**
# A conclusion that survives a larger panel, and survives noisier RNA, need not survive both.
# Each variant tells you about one factor while all the others stay at their first level.
# If your study differs from the baseline in several ways, simulate that combination.
#
# </div>
#
# ## Main effects and interactions
#
# Two numbers sum up what a factor does, and we can compute both in every replicate.
# `square.scores` has one row for each cell, replicate and strategy.
# We rearrange it to have one row for each replicate, and subtract the strategies, which leaves a column of differences for each cell.

# %%
scores = square.scores.pivot(
    index="replicate", columns=["strategy", *factors], values="score"
)
D = scores["early"] - scores["intermediate"]
D.head(3).round(3)

# %% [markdown]
# Enlarging the panel has two effects on the difference, one with fresh RNA and one with noisy RNA.
# Each is a *difference of differences*: a change in the gap between the two strategies.
# Their average is the [**main effect**](../book/glossary.md#Main-effect) of the panel's size.
# The gap between them is the **interaction**, which is zero when the lines are parallel.
# (Some textbooks halve it, so say which you mean.)

# %%
when_fresh = D[200, 0.75] - D[12, 0.75]
when_noisy = D[200, 0.3] - D[12, 0.3]
main_effect = (when_fresh + when_noisy) / 2
interaction = when_noisy - when_fresh

# %% [markdown]
# The replicates are independent, so the [Monte Carlo error](../book/glossary.md#Monte-Carlo-error) of each mean is the usual standard error, which pandas calls `sem`.
# [`effects`](../book/api.md#ob.Design.effects) does the same for every factor.

# %%
by_hand = pd.DataFrame({"size": main_effect, "interaction": interaction})
by_hand.agg(["mean", "sem"]).T.round(4)

# %%
effects = square.effects("early", "intermediate")
effects.round(4)

# %%
expected = by_hand.agg(["mean", "sem"]).T
actual = effects[["estimate", "se"]].iloc[[0, 2]]
claim(np.allclose(actual, expected), "last rows match ours")
claim(effects.low.iloc[2] > 0, "describes neither study")
claim(interaction.sem() < np.hypot.reduce(D.sem()), "cancels some of")

# %% [markdown]
# The first and last rows match ours.
# When factors interact, the main effect describes neither study, so report the cells as well.
#
# We formed each effect within a replicate before averaging, because the cells share their random draws: a replicate has the same patients in every cell.
# Subtracting within it cancels some of their random variation, just as pairing did for two strategies.
#
# ## A map of the studies that you might run
#
# Two more things about the next study are still open, so we make them factors too.
# A good level is one that you could really meet.
# If the levels are too close, no factor will seem to matter, and if they are absurdly far apart, every factor will.
#
# | Factor | Levels | Why these |
# |---|---|---|
# | transcripts | 12 or 200 | the two panels on offer |
# | RNA | fresh or noisy | new blood, or blood from the freezer |
# | patients | 150 or 40 | the full cohort, or the pilot that comes first |
# | strongest signal | proteins or transcripts | we do not know which assay is closer to the disease |
#
# For the last factor we swap the signal strengths of the two blocks, which leaves the variance of the score as it was.
# To name the levels, we write them as a dictionary.

# %%
all_factors = {
    "signal": {
        "proteins": {"A": 0.9, "B": 0.55},
        "transcripts": {"A": 0.55, "B": 0.9},
    },
    "n_train": [150, 40],
    "sizes.B": [12, 200],
    "rho.B": {"fresh": 0.75, "noisy": 0.3},
}

# %% [markdown]
# That makes $2 \times 2 \times 2 \times 2 = 16$ cells, where changing one factor at a time would take five.
# Each further factor doubles the work, so vary only what you are unsure of or can choose.

# %%
design = ob.factorial(
    ob.BASELINE,
    all_factors,
    rivals,
    n_train=150,
    n_test=300,
    replicates=REPLICATES,
    random_state=SEED,
)
cells = judge_design(design, MARGIN)
is_significant = (cells["low"] > 0) | (cells["high"] < 0)
print("Statistically significant leads:", is_significant.sum())
print("Verdicts:", cells["verdict"].value_counts().to_dict())

# %% [markdown]
# Most of the leads are statistically significant.
# Far fewer are shown to matter.
# To see where, we draw the cells as a map, and write each one's difference and verdict on it.

# %%
columns = ["sizes.B", "rho.B"]
labels = cells.estimate.map("{:+.3f}\n".format) + cells.verdict
labels = labels.str.replace("intermediate", "interm.")
grid = cells.estimate.unstack(columns, sort=False)
labels = labels.unstack(columns, sort=False)

# %% alt="A four by four heat map of the difference in RMSE. Rows are the strongest assay and the number of patients, and columns the size of the panel and the quality of the RNA. Early is furthest ahead in pilots with 12 transcripts. Intermediate is furthest ahead with 200 noisy transcripts when the proteins are strongest. Most cells of the full cohort say either." caption="Blue cells favour early integration and red cells intermediate, but only some of the leads are large enough to matter."
plt.figure(figsize=(6.4, 4.6))
ax = sns.heatmap(
    grid, annot=labels, fmt="", cmap="vlag", vmin=-0.1, vmax=0.1, cbar=False
)
ax.set_xticklabels([f"{p}\n{rna}" for p, rna in grid.columns], rotation=0)
ax.set_yticklabels([f"{s},\n{n} patients" for s, n in grid.index])
ax.set(xlabel="Transcripts, and quality of RNA")
ax.set(ylabel="Strongest assay, and study size")
ax.set_title(
    "The choice matters in only some studies\n"
    "RMSE, early − intermediate (score points)"
)
plt.show()

# %%
verdicts = cells.verdict.sort_index()
pilots = cells.xs((40, 12), level=["n_train", "sizes.B"])
cohort = verdicts.xs(150, level="n_train")
planned = ("proteins", 200, "noisy")
claim(is_significant.sum() > 8, "Most of the leads are")
claim(verdicts.isin(list(rivals)).sum() <= 6, "Far fewer are shown")
claim(cohort[planned] == "intermediate", "a lead that matters in just one")
claim(~cohort.drop(planned).isin(list(rivals)), "matters in just one")
claim(pilots.high < 0, "early is ahead in all four cells")
claim((pilots.verdict == "early").any(), "by enough to matter in at least")
claim((verdicts == "unsure").any(), "Some cells are unsure")

# %% [markdown]
# Start with the two rows for the full cohort.
# They show a lead that matters in just one cell, the one that we found before.
# It takes a large panel, noisy RNA *and* strong proteins, since shrinking the proteins costs less when their signal is weaker.
#
# Now look at the pilots with 12 transcripts.
# There early is ahead in all four cells, and by enough to matter in at least one.
# A likely reason is that intermediate integration must learn a second model from the blocks' out-of-fold predictions, and with so few patients those are poor.
# A small pilot with the old panel would therefore recommend the opposite strategy to the one that the planned study needs.
#
# Some cells are unsure; if one is the study that you will run, rerun it with more replicates.
# A true difference that lies very near the threshold may never get a verdict, but then little hangs on the choice.
# Remember too that each interval has its own 5% chance of missing the truth, so among 16 cells one surprise may be chance.
#
# ## Conclusion
#
# With 150 patients, 200 noisy transcripts and the strongest signal in the proteins, the team should use intermediate integration, although either change alone would have left them free to choose.
# The advice holds for the levels that we tried, and the map is silent about everything that we held fixed.
# That includes the learner and the independence of the blocks' signals.
#
# ## Exercises
#
# ### Exercise 16.1: A panel of middling size
#
# The supplier also offers a panel of 50 transcripts.
# Run the design of two factors with 50 in place of 200.
# What is the verdict for that panel with noisy RNA?
# Answer `"early"`, `"intermediate"`, `"either"` or `"unsure"`.

# %%
fifty = ob.BASELINE.vary(sizes={"B": 50}, rho={"B": 0.3})
lead = ob.benchmark(
    fifty,
    rivals,
    n_train=150,
    n_test=300,
    replicates=REPLICATES,
    random_state=SEED,
).compare(*rivals)
exercise_1 = Exercise(
    judge_interval(lead.row(), MARGIN),
    hint="Change the levels of sizes.B, and call judge_design.",
    wrong=[("intermediate", "It is ahead, but by enough to matter?")],
)

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
middling = factors | {"sizes.B": [12, 50]}
result = ob.factorial(
    ob.BASELINE,
    middling,
    rivals,
    n_train=150,
    n_test=300,
    replicates=REPLICATES,
    random_state=SEED,
)
table = judge_design(result, MARGIN)
answer = table.verdict[50, 0.3]
table.round(3)

# %%
claim(table.low[50, 0.3] > 0, "Intermediate has a significant lead")
claim(answer == "either", "it is too small to matter")

# %% [markdown]
# Intermediate has a significant lead in the last cell, but it is too small to matter, so either strategy will do.
# The two factors are the same as before, and the advice is different.
# An effect belongs to the levels that you chose, so never report that a factor "matters" without giving them.
#
# ### Exercise 16.2: A main effect by hand
#
# From the table `D`, compute the main effect of noisier RNA, and its Monte Carlo error.
# Give the list `[estimate, se]`.
# Would that number be a good guide for a study of 12 transcripts?

# %%
at_12 = D[12, 0.3] - D[12, 0.75]
exercise_2 = Exercise(
    list(effects[["estimate", "se"]].iloc[1]),
    hint="In each replicate, average the effect of rho over both sizes.",
    wrong=[([at_12.mean(), at_12.sem()], "That is for 12 transcripts.")],
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
when_small = D[12, 0.3] - D[12, 0.75]
when_large = D[200, 0.3] - D[200, 0.75]
of_noise = (when_small + when_large) / 2
answer = [of_noise.mean(), of_noise.sem()]
print(f"Main effect {answer[0]:.4f}, with SE {answer[1]:.4f}")
print(f"With 12 transcripts {when_small.mean():.4f}")
print(f"With 200 transcripts {when_large.mean():.4f}")

# %%
claim(abs(when_small.mean()) < 0.01, "does almost nothing")

# %% [markdown]
# It matches the second row of `effects`, and it would be a poor guide.
# With 12 transcripts, noisier RNA does almost nothing to the difference, and nearly all of the main effect comes from the large panel.
# The gap between those two effects is the interaction that we found before: it is the same whichever factor you start from.
#
# ## Concept questions
#
# **1.** A factor's main effect on the difference between two strategies is zero, with a narrow interval.
# What follows?
#
# - (a) The factor does not matter.
# - (b) Its effects average to zero over the levels of the other factors.
# - (c) The strategies tie.
#
# <details><summary>Answer</summary>
#
# **(b).** Answer (a) needs the interactions to be zero too: effects of +0.1 in half the cells and −0.1 in the rest average to nothing.
# Answer (c) confuses the difference with a change in the difference, since one strategy may lead by the same wide margin at both levels.
#
# </details>
#
# **2.** [Lesson 5](05_variants.ipynb) warned against changing several things at once.
# Why may a factorial design do so?
#
# <details><summary>Answer</summary>
#
# Because it also runs the cells in between.
# Every cell has a neighbour that differs from it in one factor only, so each change can still be traced to its cause.
# The mistake is to compare only the baseline with the far corner.
#
# </details>
#
# **Next:** in [lesson 17](17_your_own_strategy.ipynb) you write a strategy of your own, and give it a fair trial.

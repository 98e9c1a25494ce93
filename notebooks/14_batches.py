# %% [markdown]
# # Batches
#
# The biobank of our simulated arthritis study delivers its tubes in order, from the patients whom their doctors rated mildest to those rated worst.
# The laboratory takes them as they come, and measures the transcripts on one plate after another.
# Cross-validation then shows that the transcripts predict the severity score.
# Have you found the biology of arthritis, or only a way to tell the plates apart?
#
# ## Objectives
#
# - Show how a block with no biology in it can predict an outcome by recognising the batch.
# - Hold out whole batches, or adjust for the batch, and say what each costs.
# - Explain why a correction such as ComBat cannot rescue a confounded design.
#
# **Before you start:** [lesson 6](06_ablation_addition.ipynb) for ablation, and [lesson 9](09_intervals.ipynb) for tests and confidence intervals.
# **Time:** 30 minutes, and 15 more for the exercises.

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
PLATES = 8  # plates in the study: 8 to 12
WELLS = 24  # samples on each plate: 12 to 48
REPLICATES = 12  # repeats of the whole study: 3 to 30

# %% [markdown]
# ## A confounded plate
#
# A [**batch**](../book/glossary.md#Batch) is a set of samples that were processed together: on one plate, on one day, with one lot of reagent or at one hospital.
# Whatever was peculiar to that occasion moves all of its measurements together, which is called a **batch effect**.
#
# ![In a confounded layout, all patients are on plate 1 and all controls on plate 2. In a balanced layout, each plate holds half of each, in random wells.](../book/diagrams/plate.svg)
#
# In the lower layout, a batch effect only adds noise, because it moves patients and controls alike.
# In the upper one, the plate goes with both the measurements and the outcome, and so makes them look related.
# That is [**confounding**](../book/glossary.md#Confounding).
#
# Our study has its usual 4 plasma proteins (block A) and 2 metabolites (block C), but we take all the signal out of its 12 transcripts (block B).
# Any gain that an analysis finds from them is therefore false.
# A doctor's rating is a rough guess at the patient's score, so we simulate it as the score plus some noise.


# %%
def simulate_rating(study, rng):
    return study.y + rng.normal(0, 0.7, size=len(study))


rng = np.random.default_rng(SEED)
scenario = ob.BASELINE.vary(signal={"B": 0})
patients = scenario.sample(PLATES * WELLS, random_state=SEED)
rating = simulate_rating(patients, rng)
plate = pd.qcut(rating, PLATES, labels=False).rename("plate")

# %% [markdown]
# The lowest ratings fill plate 0, the next fill plate 1, and so on.
# Each plate reads each transcript too high or too low, by an amount that is common to all of its wells.
# The proteins and metabolites are measured elsewhere, with no batch effect.


# %%
def add_plate_effects(study, plate, rng):
    transcripts = study.blocks["B"]
    shifts = rng.normal(size=(plate.max() + 1, transcripts.shape[1]))
    return study.blocks | {"B": transcripts + shifts[plate]}


blocks = add_plate_effects(patients, plate, rng)

# %% alt="Two strip plots by plate. In the upper one, the severity score climbs steadily from the first plate to the last. In the lower one, transcript B1 jumps up and down from plate to plate." caption="The plate goes with the score because of the order of the tubes, and with the transcript because of the batch effect."
palette = ob.plots.colours(["A", "B"])
_, (upper, lower) = plt.subplots(2, figsize=(6.4, 4.8), sharex=True)
sns.stripplot(x=plate, y=patients.y, color="0.4", jitter=False, ax=upper)
sns.stripplot(
    x=plate, y=blocks["B"]["B1"], color=palette["B"], jitter=False, ax=lower
)
upper.set(ylabel="Severity score\n(points)")
lower.set(xlabel="Plate", ylabel="Transcript B1\n(arbitrary units)")
plt.show()

# %% [markdown]
# Each dot is a patient.
# The score climbs from plate to plate, while the transcript jumps up and down.
# One transcript says little about where a sample sat, but twelve such jumps identify the plate.
#
# ## A biomarker with no biology
#
# We analyse the study as if we had never heard of the plates.
# The test asks whether a block has information that the others lack, and the ablation contrast says how much it lowers the MSE.


# %%
def estimate_gains(study, keep=()):
    strategy = ob.EarlyIntegration(keep=keep)
    return ob.evaluate_subsets(study, strategy).ablation()


def summarize_blocks(study, keep=()):
    gains = estimate_gains(study, keep)[["estimate", "low", "high"]]
    return gains.join(ob.added_information(study, keep=keep).p_adjusted)


# %% [markdown]
# <div class="alert alert-info">
#
# **Predict first.** The transcripts have no signal, and cross-validation scores each patient with a model that never saw them.
# What will it say about block B?
#
# </div>

# %%
study = ob.Study(blocks, patients.y)
ignored = summarize_blocks(study)
ignored.round(3)

# %%
claim(ignored.low["B"] > 0, "confidence interval lies above zero")
claim(ignored.p_adjusted["B"] < 0.05, "their p-value is small")

# %% [markdown]
# The transcripts' confidence interval lies above zero, and their p-value is small.
#
# Neither method has miscalculated.
# Ordinary folds shuffle the patients, so each held-out patient has neighbours from the same plate in the training set.
# The model recognises the plate of the held-out sample, and predicts that plate's typical score.
# This really works on these plates, and it will be worthless on the next one.
#
# If you recorded the batches, you can see the danger before fitting any model.
# Give them to [`ob.check_study`](../book/api.md#ob.check_study) as `site`, which stands for any kind of batch, and it tests whether the outcome differs between them.

# %%
checks = ob.check_study(study, site=plate)
checks[["found", "passed"]]

# %%
claim(not checks.passed["site", "outcome"], "The site row fails")

# %% [markdown]
# The site row fails.
# It does not say that the transcripts have a batch effect, only that any batch effect would be able to pass for signal.
# Two analyses take the plates into account, and they ask different questions.
#
# ## Hold out whole plates
#
# The first asks whether the model would work on a plate that it has never seen.
# We declare the plates as [groups](../book/glossary.md#Groups), so that every plate is wholly in the training set or wholly held out.

# %%
held_out = summarize_blocks(ob.Study(blocks, patients.y, groups=plate))
held_out.round(3)

# %%
widths = (held_out.high - held_out.low) / (ignored.high - ignored.low)
claim(held_out.low["B"] < 0, "The evidence for the transcripts is gone")
claim(held_out.p_adjusted["B"] > 0.05, "for the transcripts is gone")
claim(widths["A"] > 1.5, "much wider than before")

# %% [markdown]
# The evidence for the transcripts is gone.
# But look at the proteins, whose signal is real: their confidence interval is much wider than before.
# The model tends to be wrong about all the patients on a plate in the same way, so the evidence rests on a handful of plates, however many wells they have.
# With fewer plates than ours, the package gives no confidence interval at all.
# If you can choose, prefer many small batches to a few large ones.
#
# ## Adjust for the plate
#
# The second analysis asks whether a block tells apart patients *on the same plate*.
# We give the plate a block of its own, as a [mandatory covariate](../book/glossary.md#Mandatory-covariates).
# The model without transcripts then has the plate already, so they earn nothing by revealing it.
# We mark the plate numbers as categories, so that each plate gets its own coefficient.


# %%
def make_plate_study(blocks, y, plate):
    labels = plate.astype("category").to_frame("plate")
    return ob.Study(blocks | {"plate": labels}, y)


with_plate = make_plate_study(blocks, patients.y, plate)
adjusted = summarize_blocks(with_plate, keep=["plate"])
true_gains = ob.exact_subsets(scenario).ablation().estimate
adjusted.assign(true_gain=true_gains).round(3)

# %%
claim(adjusted.high["B"] < 0.06, "The transcripts add next to nothing")
claim(adjusted.high["A"] < true_gains["A"] / 2, "far below their true gain")

# %% [markdown]
# The transcripts add next to nothing, but the proteins' estimate is far below their true gain.
# Our plates were filled by severity, so the plate already gives away most of the score, and little is left for the proteins to explain.
# The result is a fair comparison within plates, but it understates what the proteins would do in a clinic.
# Nor can the clinic use this model, since its patients will be on none of our plates.
#
# ## Why ComBat cannot rescue the design
#
# Why not remove the batch effect from the measurements, and carry on?
# The simplest correction is **centring**: from each value, subtract that transcript's mean on that plate.
# The widely used [**ComBat**](../book/glossary.md#ComBat) (Johnson et al. 2007) refines this.
# It also evens out the plates' variances, and steadies its estimates by pooling information across transcripts.
#
# Think of the upper pair of plates in the diagram, and suppose that a transcript reads 2 units higher on the patients' plate.
#
# | What really happened | Due to the disease | Due to the plate | What you see |
# |---|---|---|---|
# | a true biomarker | 2 | 0 | 2 |
# | a batch effect | 0 | 2 | 2 |
# | some of each | 3 | −1 | 2 |
#
# All three give the same data, so no method can tell from the data how much to remove.
#
# Our plates overlap a little in severity, so the problem is milder.
# To see it, we take patients from the usual baseline, whose transcripts do follow the score.
# We measure them on sorted plates and on random ones, and compute each transcript's correlation with the score before and after centring.

# %%
cohort = ob.BASELINE.sample(PLATES * WELLS, random_state=SEED)
by_rating = pd.qcut(simulate_rating(cohort, rng), PLATES, labels=False)
layouts = {"sorted": by_rating, "random": rng.permutation(by_rating)}
correlations = cohort.blocks["B"].corrwith(cohort.y).to_frame("truth")
for name, layout in layouts.items():
    measured = add_plate_effects(cohort, layout, rng)["B"]
    centred = measured - measured.groupby(layout).transform("mean")
    correlations[f"{name} plates"] = measured.corrwith(cohort.y)
    correlations[f"{name}, centred"] = centred.corrwith(cohort.y)

# %% alt="The correlation of each of 12 transcripts with the score, in five rows. The true ones cluster near 0.3. On sorted plates they scatter widely, and after centring they cluster near zero. On random plates they are a little lower than the truth, and centring brings them back." caption="Centring restores the signal on random plates. On sorted plates it removes most of the signal along with the batch effect."
ax = sns.stripplot(
    correlations, orient="h", color=palette["B"], jitter=False
)
ax.axvline(0, color="0.6", linewidth=1)
ax.set_xlabel("Correlation of a transcript with the score")
plt.show()

# %%
retained = correlations.mean() / correlations["truth"].mean()
claim(retained["random, centred"] > 0.8, "centring restores the signal")
claim(retained["sorted, centred"] < 0.55, "takes much of the biology")
claim(
    correlations.std().idxmax() == "sorted plates",
    "raw correlations scatter",
)

# %% [markdown]
# Each dot is a transcript, and the top row has no batch effect.
# On sorted plates the raw correlations scatter widely.
# Centring ends the scatter, but it takes much of the biology too, because it forces the plates of the mildest and the worst patients to have the same mean.
# On random plates the true means are about equal, so centring restores the signal.
#
# <div class="alert alert-warning">
#
# **Common mistake: giving ComBat the outcome to protect.**
# Run on the whole study before cross-validation, such a correction writes the held-out outcomes into the features, as [lesson 13](13_preparing_assays.ipynb) shows.
#
# </div>
#
# ## Randomise the plates
#
# The cure belongs in the laboratory, and costs one shuffle before anyone picks up a pipette.
# To see what it is worth, we go back to transcripts with no signal, and repeat the whole study with new patients and new plate effects.
# Each time we run our three analyses of the sorted plates.
# We also put the same patients on plates at random, and hold those plates out whole.


# %%
def compare_layouts(people, plate_count, rng):
    y = people.y
    ordered = pd.qcut(
        simulate_rating(people, rng), plate_count, labels=False
    )
    shuffled = pd.Series(rng.permutation(ordered), y.index)
    confounded = add_plate_effects(people, ordered, rng)
    randomised = add_plate_effects(people, shuffled, rng)
    with_plate = make_plate_study(confounded, y, ordered)
    gains = {
        "sorted, ignored": estimate_gains(ob.Study(confounded, y)),
        "sorted, held out": estimate_gains(
            ob.Study(confounded, y, ordered)
        ),
        "sorted, adjusted": estimate_gains(with_plate, keep=["plate"]),
        "random, held out": estimate_gains(
            ob.Study(randomised, y, shuffled)
        ),
    }
    return pd.concat(gains, names=["plates"]).reset_index()


# %%
tables = []
for seed in rng.integers(1_000_000, size=REPLICATES):
    people = scenario.sample(PLATES * WELLS, random_state=seed)
    tables.append(compare_layouts(people, PLATES, rng))
repeats = pd.concat(tables, ignore_index=True).query("block != 'C'")

# %% alt="Ablation contrasts of the proteins and the transcripts in repeated studies, under four analyses. With sorted plates ignored, both are positive. With sorted plates held out, both scatter widely. With adjustment for the plate, both are close to zero. With random plates, the proteins cluster round their true value and the transcripts round zero." caption="Only random plates give a good answer for both blocks. Dashed lines mark the true gains."
ax = sns.stripplot(
    repeats,
    x="estimate",
    y="plates",
    hue="block",
    palette=palette,
    dodge=True,
    jitter=False,
)
for block, colour in palette.items():
    ax.axvline(true_gains[block], color=colour, linestyle="--")
ax.set(xlabel="Fall in MSE with the block (points²)", ylabel="")
sns.move_legend(ax, "lower left", frameon=True)
plt.show()

# %%
means = repeats.pivot_table("estimate", "plates", "block")
detected = (repeats.low > 0).groupby([repeats.plates, repeats.block]).mean()
errors = (means - true_gains[["A", "B"]]).abs().max(axis=1)
claim(means.B["sorted, held out"] < -0.1, "the transcripts do real harm")
claim(errors["random, held out"] < 0.15, "gather round their lines")
claim(errors.drop("random, held out") > 0.15, "Only in the bottom row")
claim(detected["sorted, ignored", "B"] > 0.6, "let twelve transcripts")

# %% [markdown]
# Each dot is one study's estimate for the proteins (A) or the transcripts (B), and the dashed lines are the truth.
# On sorted plates that the model has not seen, the transcripts do real harm, because it mistakes new plate effects for disease.
# Only in the bottom row do both sets of dots gather round their lines.
#
# When you plan a study, then:
#
# 1. **Randomise** the samples over the plates, the wells and the running order.
# 2. **Balance** what you already know, such as severity, sex and hospital, across the plates.
# 3. **Record** every batch, and run `ob.check_study` on each before you model.
# 4. **Repeat a reference sample**, such as pooled plasma, on every plate, to measure the plate's effect directly.
#
# Shuffling plates cannot undo what happened before the tubes arrived, so recruit both mild and severe patients at every hospital.
#
# ## Conclusion
#
# In this simulated study, plates filled in order of severity let twelve transcripts with no signal pass for a biomarker.
# Holding out whole plates, or adjusting for the plate, removed the false finding, but the first left the proteins' real gain very uncertain and the second understated it.
# The damage depends on how closely the batches follow the outcome, and ours followed it very closely.
# If your study is confounded already, report both analyses, and treat the finding as unconfirmed until some samples have been measured again on randomised plates.
#
# ## Exercises
#
# ### Exercise 14.1: How much does the plate give away?
#
# Predict each patient's score by the mean score of their plate, using `patients.y` and `plate`.
# What proportion of the variance of the score does that explain?
# Give a number between 0 and 1, to two decimals.

# %%
fitted = patients.y.groupby(plate).transform("mean")
explained = fitted.var() / patients.y.var()
exercise_1 = Exercise(
    explained,
    hint="Divide the variance of the predictions by that of the score.",
    wrong=[(1 - explained, "That is what is left within plates.")],
)

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
plate_means = patients.y.groupby(plate).transform("mean")
answer = plate_means.var() / patients.y.var()
print(f"The plate explains {answer:.2f} of the variance")
print(f"All three assays, at best: {scenario.best_score('r2'):.2f}")

# %%
claim(answer > scenario.best_score("r2"), "a better predictor than")

# %% [markdown]
# The number on the plate is a better predictor than all the molecules together.
# That is why a block gains so much by recognising the plate, and why so little is left for the proteins once the plate is a covariate.
#
# ### Exercise 14.2: Better than a shuffle
#
# A random layout balances the plates on average, but one plate may still draw too many severe patients.
# You do not know the scores when you fill the plates, but you do know `rating`.
# Use it to make `PLATES` plates of `WELLS` patients each, whose mean ratings all lie within 0.3 points of each other.
# Give a Series of plate numbers, with the same index as `rating`.


# %%
def check_balance(layout):
    plates = rating.groupby(layout)
    if plates.size().tolist() != [WELLS] * PLATES:
        return f"Make {PLATES} plates of {WELLS} patients each."
    spread = np.ptp(plates.mean())
    if spread > 0.3:
        return f"Two plates differ by {spread:.2f} in mean rating."
    return True


exercise_2 = Exercise(
    check_balance,
    hint="Sort the patients by rating, and give one to each plate in turn.",
    wrong=[(plate, "That is the sorted layout.")],
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
rounds = [rng.permutation(PLATES) for _ in range(WELLS)]
answer = pd.Series(np.concatenate(rounds), rating.sort_values().index)
answer = answer.reindex(rating.index)
candidates = {"stratified": answer, "shuffled": rng.permutation(answer)}
for name, layout in candidates.items():
    span = np.ptp(rating.groupby(layout).mean())
    print(f"{name}: the plates' mean ratings span {span:.2f} points")

# %% [markdown]
# We sort the patients by rating and give one to each plate in every round, shuffling the order of the plates each time.
# Every plate gets one of the mildest patients, one of the next mildest, and so on up to the worst.
# This is called **stratified randomisation**.
# The sorting balances what you know, and the shuffling guards against what you do not.
#
# ## Concept questions
#
# **1.** With ordinary folds, a block's gain is 0.40 (0.25 to 0.58).
# With whole hospitals held out, it is 0.35 (−0.50 to 1.30).
# Was the first result a batch effect?
#
# <details><summary>Answer</summary>
#
# You cannot tell.
# The second confidence interval includes zero, but it also includes the first estimate.
# Adjust for the hospital, to see whether the block tells apart patients of the same hospital.
#
# </details>
#
# **2.** After ComBat, a plot of the samples no longer shows any clusters by plate.
# Does that show that the data are now sound?
#
# <details><summary>Answer</summary>
#
# No.
# The correction makes the plates alike whatever made them differ, so the plot looks just as tidy when the biology has been removed too.
# What matters is whether the outcome followed the plates.
#
# </details>
#
# **Next:** [lesson 15](15_beyond_the_generator.ipynb) looks at other things that happen in a real study, from missing samples to a change of clinic.

# %% [markdown]
# # When contributions disagree
#
# Two analysts study the same arthritis cohort, with its plasma proteins (block A), transcripts (block B) and metabolites (block C).
# One reports that the transcripts are an excellent predictor of severity.
# The other reports that they can be dropped at little cost.
# Neither has made an error.
# Should you pay for the transcripts?
#
# ## Objectives
#
# - Explain how overlap and interaction make a block's contribution depend on the other blocks.
# - Match each meaning of "important" to the question that it answers, and show that none is causal.
#
# **Before you start:** [lesson 6](06_ablation_addition.ipynb), for ablation and addition.
# **Time:** 20 minutes, and 20 more for the exercises. Core path.

# %%
from itertools import permutations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import omibench_lite as ob
from omibench_lite.course import Exercise, setup

setup()

# %%
# Settings
SEED = 0
OVERLAP = 0.9  # correlation of the signals of A and B: 0.3 to 0.99
N_TRAIN = 400  # people that the models learn from: 100 to 600

# %% [markdown]
# Every contrast is a fall in mean squared error (MSE), in squared points of severity, so positive means that the block helps.
#
# ## Blocks that overlap
#
# In the baseline scenario, each assay reports on a biological process of its own.
# Real assays are seldom so tidy.
# When an inflammatory pathway is active, its transcripts and its proteins rise together, so the two assays [overlap](../book/glossary.md#Overlap).
#
# ![Two overlapping circles show what proteins and transcripts tell us about the outcome. By themselves, the transcripts give the shared information and their own. Added to the proteins, they give only their own.](../book/diagrams/overlap.svg)
#
# By themselves, the transcripts get credit for their whole circle.
# Added to the proteins, they get credit only for the crescent that the proteins do not cover.
#
# To simulate this, we let the latent signals of the two blocks correlate at 0.9.
# [`ob.exact_subsets`](../book/api.md#ob.exact_subsets) gives the [Bayes risk](../book/glossary.md#Bayes-risk), the lowest MSE that any predictor can reach, for every set of blocks.

# %% alt="Bars of the Bayes risk for the eight sets of blocks. The bars for no blocks and for C are long. The six sets that hold A or B, or both, have short bars of nearly the same length." caption="Either the proteins or the transcripts remove most of the error that can be removed."
overlapping = ob.BASELINE.vary(latent_corr={("A", "B"): OVERLAP})
exact = ob.exact_subsets(overlapping)
ax = sns.barplot(exact.table(), x="score", y="blocks", color="0.6")
ax.bar_label(ax.containers[0], fmt="%.2f", padding=3)
ax.set_title("Every contrast is the gap between two bars")
ax.set(xlabel="Bayes risk (MSE, points²)", ylabel="Blocks")
plt.show()

# %% [markdown]
# Every set that holds proteins or transcripts has a short bar, and having both shortens it only a little more.
# Each of our analysts subtracted two of these bars.

# %%
by_itself = exact.score([]) - exact.score(["B"])
ablation = exact.score(["A", "C"]) - exact.score(["A", "B", "C"])
print(f"Transcripts by themselves:   {by_itself:.2f}")
print(f"Ablation of the transcripts: {ablation:.2f}")

# %% [markdown]
# The first analyst compared the transcripts with no assay at all, and the second asked what they add to the other two assays.
# The second number is much smaller, because the proteins carry most of the same information.
# A small ablation contrast therefore does not show that a block is uninformative.
#
# <div class="alert alert-info">
#
# **Predict first.** For the same reason, the proteins have a small ablation contrast too. What would it cost to drop both assays?
#
# </div>

# %%
one_by_one = exact.ablation().estimate[["A", "B"]].sum()
together = exact.score(["C"]) - exact.score(["A", "B", "C"])
print(f"Sum of the two ablations: {one_by_one:.2f}")
print(f"Cost of dropping both:    {together:.2f}")

# %%
claim(by_itself > 8 * ablation, "shortens it only a little more")
claim(by_itself > 3 * ablation, "The second number is much smaller")
claim(together > 3 * one_by_one, "Dropping both costs several times")

# %% [markdown]
# Dropping both costs several times the sum of the two ablations.
# The assays behave like two redundant genes, for which each single knockout is mild and the double knockout is severe.
#
# <div class="alert alert-warning">
#
# **Common mistake: dropping every block whose ablation contrast is small.**
# Each ablation assumes that all the other blocks stay.
# Score the set of blocks that you mean to keep.
#
# </div>
#
# ## Contributions do not add up
#
# It would be convenient to say what proportion of a model's performance is due to each assay, but contrasts are not slices of a pie.
# If you test each block by itself, you count the shared information twice.
# If you ablate each block, you never count it, because the other assay always supplies it.
#
# One way to count it exactly once is to add the blocks one at a time, and to credit each with what it adds when it arrives.
# Below, `permutations` lists the six possible orders, and `order[:index]` holds the blocks that arrived earlier.

# %% alt="A heatmap of the credit given to blocks A, B and C in each of six orders. Whichever of A and B comes first gets a large credit, and the other a small one. C always gets the same small credit." caption="Every order divides the same total, but the shared information goes to whichever assay comes first."
credits = {}
for order in permutations("ABC"):
    credits[" → ".join(order)] = {
        block: exact.contrast(block, baseline=order[:index]).estimate
        for index, block in enumerate(order)
    }
credits = pd.DataFrame(credits).T
ax = sns.heatmap(credits, annot=True, fmt=".2f", cmap="Blues", cbar=False)
ax.set_title("The first to arrive takes the shared credit")
ax.set(xlabel="Credit to each block (points²)", ylabel="Order of arrival")
plt.show()

# %% [markdown]
# Each row adds up to the gain of the full model, but the rows disagree about who earned it.
# Since no order is the right one, we can average over them all.
# A block's mean credit is its [**Shapley value**](../book/glossary.md#Shapley-value).

# %%
shapley = exact.shapley().estimate
pd.DataFrame({"mean credit": credits.mean(), "package": shapley}).round(2)

# %%
total = exact.score([]) - exact.score(["A", "B", "C"])
claim(np.isclose(credits.sum(axis=1), total), "Each row adds up")
claim(np.allclose(credits.mean(), shapley), "gives the same values")

# %% [markdown]
# The package's `shapley` gives the same values.
# Weighting every order equally is a convention, and no Shapley value tells you what you would lose by dropping an assay.
# They also need a model for every set of blocks, which for ten blocks means 1,024 models.
#
# ## Blocks that need each other
#
# Overlap makes a block worth less in company, but the opposite can happen too.
# Suppose that the metabolites say nothing about severity by themselves, but reflect how sensitive a person's joints are to inflammatory proteins.
# High protein levels then do much harm in some people and little in others.
#
# When the effect of one thing depends on the level of another, statisticians speak of an [**interaction**](../book/glossary.md#Interaction).
# We simulate one by adding the product of the two latent signals to the outcome.

# %%
interacting = ob.BASELINE.vary(
    signal={"C": 0.0}, interactions={("A", "C"): 0.8}
)
contained = ob.exact_subsets(interacting)
for baseline in ([], ["B"], ["A"], ["A", "B"]):
    gain = contained.contrast("C", baseline).estimate
    print(f"C added to {' + '.join(baseline) or 'nothing'}: {gain:.2f}")

# %% [markdown]
# The metabolites are worth nothing without the proteins, and a good deal with them.
# If you screened the assays one at a time, you would throw them away.
#
# Those numbers are what the metabolites *contain*.
# To see what a strategy *extracts*, we run early integration with two learners.
# One is the usual ridge regression, which is linear: it predicts with a weighted sum of the features.
# The other first adds a column for the product of every pair of features.

# %%
with_products = make_pipeline(
    PolynomialFeatures(degree=2), RidgeCV(np.logspace(0, 4, 9))
)
ablations = {}
for name, learner in {"linear": None, "products": with_products}.items():
    model = ob.EarlyIntegration(learner)
    ablations[name] = ob.benchmark_subsets(
        interacting, model, N_TRAIN, replicates=10, random_state=SEED
    ).ablation()

# %% alt="Ablation contrasts of A, B and C for two learners, with crosses at the exact values. For C, the linear learner is at zero and the learner with products is near the cross. The linear learner also falls well short for A." caption="A linear learner finds nothing in the metabolites. A learner with products finds about as much as they contain."
ax = ob.plots.intervals(ablations, exact=contained.ablation())
ax.set_title("A linear learner misses the interaction")
ax.set_yticks(range(3), ["A: proteins", "B: transcripts", "C: metabolites"])
ax.set_xlabel("MSE without minus with (points²)")
plt.show()

# %%
linear = ablations["linear"].estimate
products = ablations["products"].estimate
exact_c = contained.contrast("C").estimate
claim(abs(linear["C"]) < 0.03, "the linear learner finds nothing")
claim(0.75 < products["C"] / exact_c < 1.25, "about as much as")
claim(products["A"] > linear["A"] + 0.25, "The top row shows a similar gap")

# %% [markdown]
# In the bottom row, the linear learner finds nothing in the metabolites, while the learner with products finds about as much as they contain.
# The top row shows a similar gap, since the interaction is lost when either partner goes.
#
# More people would not rescue the linear learner, because a weighted sum cannot form a product.
# A contrast of zero therefore has two readings: the block holds nothing new, or your workflow cannot use what it holds.
#
# ## Six meanings of important
#
# We have three measures so far: a block by itself (the method `alone`), its ablation and its Shapley value.
# Papers also use measures that look inside one fitted model, without refitting it.
# [**Permutation importance**](../book/glossary.md#Permutation-importance) gives each held-out person someone else's values for a block, and records how much worse the predictions get.
# A **coefficient summary** is the sum, or the mean, of the absolute coefficients of a block's standardised features.
#
# We try all six on a study whose truth we know.
# The proteins drive severity, and so do the metabolites, more weakly.
# The transcripts are bystanders, which rise and fall with the proteins but have no effect of their own.
# The study is large, so that noise cannot explain any disagreement.
# [`ob.permute_blocks`](../book/api.md#ob.permute_blocks) does the shuffling.


# %%
def measure_importance(train, test):
    subsets = ob.evaluate_subsets(train, ob.EarlyIntegration(), test=test)
    fitted = ob.EarlyIntegration().fit(train.X, train.y)
    sizes = ob.coefficient_summary(fitted)
    measures = {
        "by itself": subsets.alone().estimate,
        "ablation": subsets.ablation().estimate,
        "Shapley value": subsets.shapley().estimate,
        "permutation": ob.permute_blocks(fitted, test).estimate,
        "sum of coefficients": sizes.sum_abs,
        "mean of coefficients": sizes.mean_abs,
    }
    return pd.DataFrame(measures)


# %%
bystander = overlapping.vary(signal={"B": 0.0, "C": 0.6})
train, test = bystander.train_test(5000, 5000, random_state=SEED)
measures = measure_importance(train, test)

# %% alt="Six bar charts of blocks A, B and C, one for each measure. By themselves, A and B are long and C is short. In ablation, C is longest and B is near zero. B has a sizeable sum of coefficients but a very small mean." caption="One data set gives different rankings under different meanings of importance."
palette = ob.plots.colours("ABC")
fig, axes = plt.subplots(3, 2, figsize=(6.4, 6))
for ax, (name, values) in zip(axes.flat, measures.items(), strict=True):
    blocks = values.index
    sns.barplot(x=values, y=blocks, hue=blocks, palette=palette, ax=ax)
    unit = "points per SD" if "coefficients" in name else "points²"
    ax.set(title=name, xlabel=unit, ylabel="")
fig.suptitle("The ranking depends on the measure")
plt.show()

# %%
of_b = measures.loc["B"]
ratio = measures["permutation"] / measures["ablation"]
claim(
    of_b["by itself"] > 1.3 * measures.loc["C", "by itself"],
    "they beat the metabolites",
)
claim(of_b["ablation"] < 0.04, "they are worth almost nothing")
claim(measures["ablation"].idxmax() == "C", "the metabolites come first")
claim(ratio[["A", "C"]] > 1.5, "so it overstates a block")

# %% [markdown]
# Follow the transcripts, in orange.
# By themselves they beat the metabolites, which are a real cause.
# In ablation they are worth almost nothing, and the metabolites come first, because no other assay can stand in for them.
#
# | Measure | The question it answers | What it misses |
# |---|---|---|
# | by itself | How well does this block predict with no other? | what it adds to others |
# | ablation | What is lost if only this block goes? | information that others share |
# | Shapley value | What is its part of the total, by one rule? | the cost of any actual choice |
# | permutation | How much does this fitted model rely on it? | that a refit could make up for it |
# | coefficients | How did this fit spread its weights? | how well the model predicts |
#
# Permutation feeds a model wrong values and allows no refit, so it overstates a block.
# Shuffling also creates people who hardly exist, with high proteins and low transcripts, and so tests the model where it has seen little data (Hooker, Mentch and Zhou 2021).
#
# Coefficients depend on the scaling, the penalty and how many correlated columns share a signal.
#
# ## None of them is causal
#
# Ablation nearly saw through the bystanders, so you might hope that it finds causes.
# To test that hope, picture a study with just two molecules.
# Protein A drives the disease.
# Marker D is a fragment of cartilage that leaks into the blood from damaged joints, so it is a consequence of the disease.
#
# ![Protein A causes disease severity, which causes marker D. A drug that raises A raises all three. A drug that raises D leaves A and severity unchanged.](../book/diagrams/causal-chain.svg)
#
# Each arrow of the diagram is one line of the function below, and the two `drug` arguments raise one molecule each.


# %%
def simulate_cohort(seed, drug_a=0.0, drug_d=0.0):
    noise = np.random.default_rng(seed).normal(size=(3, 5000))
    protein = noise[0] + drug_a
    severity = 0.9 * protein + noise[1]
    marker = severity + 0.5 * noise[2] + drug_d
    return ob.Study({"A": protein, "D": marker}, severity)


# %%
chain = measure_importance(simulate_cohort(SEED), simulate_cohort(SEED + 1))
chain.T.round(2)

# %% [markdown]
# The marker wins on every measure, ablation included.
# Now we run the experiment that no observational study contains, and give each drug to the same people.

# %%
untreated = simulate_cohort(SEED).y.mean()
effect_a = simulate_cohort(SEED, drug_a=1).y.mean() - untreated
effect_d = simulate_cohort(SEED, drug_d=1).y.mean() - untreated
print(f"Raising A by one unit moves severity by {effect_a:.2f} points")
print(f"Raising D by one unit moves severity by {effect_d:.2f} points")

# %%
claim(chain.idxmax() == "D", "The marker wins on every measure")
claim(effect_a > 0.5 and effect_d == 0, "useless as a drug target")

# %% [markdown]
# D is the better assay for prediction, and useless as a drug target.
# All six measures describe prediction, and none of them can tell which way an arrow points.
#
# ## Conclusion
#
# Both analysts were right, about different purchases.
# When proteins and transcripts overlap this much, the transcripts give most of the possible fall in error by themselves, and add little once the proteins are there.
# The contrast that you need is the addition to the assays that you will have anyway.
# To choose between two sets of assays, compare them directly, as in `subsets.compare(["B", "C"], ["A"])`.
#
# Measure it with the workflow and metric that you will use, on people like yours.
# In this lesson a change of learner was enough to turn a worthless block into a valuable one, and other preprocessing, tuning or training sizes can move a contrast too.
#
# ## Exercises
#
# ### Exercise 7.1: A noisier partner
#
# The transcripts are dispensable only while the proteins are measured well.
# Make a variant of `overlapping` in which the proteins' redundancy `rho` is 0.2, which makes each protein a noisier reading.
# Give the exact ablation contrast of the transcripts, as a number.

# %%
noisy_a = ob.exact_subsets(overlapping.vary(rho={"A": 0.2}))
exercise_1 = Exercise(
    noisy_a.contrast("B").estimate,
    hint='Vary rho={"A": 0.2}, and pass the result to ob.exact_subsets.',
    wrong=[(ablation, "That is with the proteins unchanged.")],
)

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
variant = overlapping.vary(rho={"A": 0.2})
answer = ob.exact_subsets(variant).contrast("B").estimate
print(f"before {ablation:.3f}, with noisy proteins {answer:.3f}")

# %%
claim(answer > 4 * ablation, "rises more than fourfold")

# %% [markdown]
# The contribution of the transcripts rises more than fourfold, although nothing about them has changed.
# A block's contribution depends on which other blocks are there, and on how well they are measured.
#
# ### Exercise 7.2: Can intermediate integration see the interaction?
#
# Give the learner `with_products` to `ob.IntermediateIntegration`, and benchmark its subsets on `interacting`, with `N_TRAIN` people and 5 replicates.
# Guess the result first, and then give the ablation contrast of the metabolites as a number.

# %%
exercise_2 = Exercise(
    0.0,
    hint="Pass the model to ob.benchmark_subsets, as in the lesson.",
    wrong=[(contained.contrast("C").estimate, "That is the exact value.")],
    tolerance=0.04,
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
stacked = ob.IntermediateIntegration(with_products)
result = ob.benchmark_subsets(
    interacting, stacked, N_TRAIN, replicates=5, random_state=SEED
)
answer = result.contrast("C").estimate
print(f"{answer:.3f}")

# %% [markdown]
# It is about zero.
# Each block's model sees only its own features, and the second model is a weighted sum of their predictions, so nothing ever multiplies a protein by a metabolite.
# To find an interaction between blocks, the strategy must bring their features together and the learner must be able to combine them.
#
# ### Exercise 7.3: Hide two strong blocks
#
# Build a scenario in which A and B each lower the Bayes risk by more than 1 by themselves, while each has an exact ablation contrast below 0.02.
# Answer with the scenario.


# %%
def check_hidden_blocks(scenario):
    scores = ob.exact_subsets(scenario)
    strong = scores.alone().estimate[["A", "B"]] > 1
    hidden = scores.ablation().estimate[["A", "B"]] < 0.02
    return strong.all() and hidden.all()


exercise_3 = Exercise(
    check_hidden_blocks,
    hint="Each must measure nearly the same signal, and precisely.",
    wrong=[(overlapping, "Raise the correlation, and the block sizes.")],
)

# %%
answer = None
exercise_3.check(answer)

# %%
# Solution
answer = ob.BASELINE.vary(
    latent_corr={("A", "B"): 0.999}, sizes={"A": 50, "B": 50}
)
scores = ob.exact_subsets(answer)
both = {"by itself": scores.alone(), "ablation": scores.ablation()}
pd.DataFrame({name: t.estimate for name, t in both.items()}).round(3)

# %% [markdown]
# A high correlation is not enough.
# While the two blocks are noisy, each helps to average out the noise of the other, just as two readings are better than one.
# With 50 features each, either block measures the shared signal so precisely that the other has nothing left to add.
#
# ## Concept questions
#
# **1.** Your hospital will always record a block of clinical variables, and has tried four omics assays in a pilot.
# Which number best says whether to add methylation, as the only omics assay?
#
# - (a) Its contrast against no blocks.
# - (b) Its Shapley value among the five blocks.
# - (c) Its ablation from all five.
# - (d) Its addition to the clinical block.
#
# <details><summary>Answer</summary>
#
# **(d).** It compares the two options that you have.
# Answer (a) credits methylation with what the clinical block already tells you, such as age.
# Answer (b) sounds fair, but averages over sets that you will never buy.
# Answer (c) assumes that you pay for the three other assays too.
#
# </details>
#
# **2.** A block of proteins has a large ablation contrast, with an interval far from zero, in two independent cohorts.
# Are those proteins good drug targets?
#
# <details><summary>Answer</summary>
#
# The contrast does not say.
# A consequence of the disease, like marker D, replicates as well as a cause does.
# You have evidence that the block improves this workflow's predictions in those populations.
#
# </details>
#
# **Next:** [lesson 8](08_diagnostics.ipynb) shows what to check before you believe a contrast.

# %% [markdown]
# # When features outnumber people
#
# In our simulated arthritis study, four plasma proteins predict a patient's severity score well.
# The next study can replace its 12 transcripts with a panel of 500, and the larger panel holds more information about the disease.
# Could that extra information make the predictions worse?
#
# It can, and the fault then lies with the analysis.
#
# ## Objectives
#
# - Explain how a large block can overwhelm a small one, and repair it with a penalty for each block.
# - Tell a sparse signal from a dense one, and choose a model that copes with both.
# - Judge whether a model's top features are real markers.
#
# **Before you start:** [lesson 3](03_strategies.ipynb) for ridge regression and the strategies.
# **Time:** 35 minutes, and 20 more for the exercises.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.linear_model import LassoCV, Ridge, RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

import omibench_lite as ob
from omibench_lite.course import Exercise, setup

setup()

# %%
# Settings
SEED = 0
N_TRAIN = 100  # patients that the models learn from: 60 to 200
REPLICATES = 15  # simulated studies behind each average: 4 to 40

# %% [markdown]
# ## A large block overwhelms a small one
#
# Data are [**wide**](../book/glossary.md#Wide-data), or *high-dimensional*, when they have more features than people, as most omics data do.
# We keep the 4 proteins (block A) and the 2 metabolites (block C), and widen the transcripts (block B).
# A broad panel is less carefully chosen than a small one, so we also make each transcript a noisier reading of the process behind it, by lowering `rho`.

# %%
wide = ob.BASELINE.vary(sizes={"B": 500}, rho={"B": 0.3})
wide.describe().round(2)

# %% [markdown]
# The proteins still carry the strongest signal, but they fill only 4 of the 506 columns.
# We now let the panel grow from 5 transcripts to 500, and change nothing else.
#
# <div class="alert alert-info">
#
# **Predict first.** Each new transcript brings a little more information.
# Does the error of early integration fall, level off or rise?
#
# </div>

# %%
strategies = {
    "early": ob.EarlyIntegration(),
    "intermediate": ob.IntermediateIntegration(),
}
sizes = [5, 20, 80, 500]
growth = ob.factorial(
    wide,
    {"sizes.B": sizes},
    strategies,
    n_train=N_TRAIN,
    n_test=300,
    replicates=2 * REPLICATES,
    random_state=SEED,
)

# %% alt="Mean RMSE against the number of transcripts. The line for early integration climbs. The line for intermediate integration falls, as does the Bayes risk below it." caption="More transcripts lower the Bayes risk, and raise the error of early integration with ridge regression."
curves = growth.table().set_axis(sizes)
bayes_risks = [s.best_score("rmse") for s in growth.scenarios.values()]
ax = sns.lineplot(curves, palette=ob.plots.colours(curves), markers=True)
ax.plot(sizes, bayes_risks, color="0.6", label="Bayes risk")
ax.set(xscale="log", xlabel="Transcripts in block B")
ax.set(ylabel="Test RMSE (score points)")
ax.set_xticks(sizes, sizes)
ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
plt.show()

# %%
change = curves.loc[500] - curves.loc[5]
claim(np.diff(bayes_risks) < 0, "falls as the panel grows")
claim(change["early"] > 0.05, "early integration gets worse")
claim(change["intermediate"] < 0, "profits from the larger panel")

# %% [markdown]
# The [Bayes risk](../book/glossary.md#Bayes-risk), the lowest error that any model could reach, falls as the panel grows.
# Intermediate integration, which fits each block separately, profits from the larger panel.
# Yet early integration gets worse.
#
# To see why, take one study and standardise it with its training rows.
# Then fit ridge regression to the proteins alone, and to all the blocks side by side.

# %%
train, test = wide.train_test(N_TRAIN, 1000, random_state=SEED)
scaler = StandardScaler().fit(train.X.to_numpy())
z_train = scaler.transform(train.X.to_numpy())
z_test = scaler.transform(test.X.to_numpy())

# %%
alone = RidgeCV(alphas=ob.PENALTIES).fit(z_train[:, :4], train.y)
together = RidgeCV(alphas=ob.PENALTIES).fit(z_train, train.y)
print("Sum of the four proteins' coefficients")
print(f"  fitted alone:           {alone.coef_.sum():.2f}")
print(f"  beside the transcripts: {together.coef_[:4].sum():.2f}")

# %%
ratio = together.coef_[:4].sum() / alone.coef_.sum()
claim(ratio < 0.7, "The proteins lose much of their weight")

# %% [markdown]
# The proteins lose much of their weight, although the transcripts carry none of their signal and cannot stand in for them.
#
# The reason is that ridge regression penalises the *square* of each coefficient.
# One coefficient of 1 costs 1, whereas a hundred coefficients of 0.01 cost only 0.01 in all.
# With more transcripts than patients, many tiny coefficients can reproduce the training patients' scores, even the part that is really due to the proteins.
# That fit is cheap, and it is useless for new patients.
# A stronger penalty would restrain the transcripts, but it would shrink the proteins too.
#
# <div class="alert alert-warning">
#
# **Common mistake: reading a negative contrast as no signal.**
# A contrast measures what one workflow gets from an assay.
# Before you give up a large block, test it for [added information](09_intervals.ipynb), and repeat its contrast with a penalty for each block.
#
# </div>
#
# ## One penalty per block
#
# The direct repair gives each block its own penalty: a light one for the few strong proteins, and a heavy one for the many noisy transcripts.
# Ordinary ridge regression can do this.
# If we divide a block's columns by 10, its coefficients must be 10 times larger to give the same predictions, so their squares cost a hundred times as much.
# In general, dividing by $\sqrt{\lambda}$ gives the block a penalty of $\lambda$.


# %%
def score_penalties(penalties, train, test):
    blocks = train.X.columns.get_level_values("block")
    mean = train.X.mean()
    divisor = train.X.std(ddof=0) * np.sqrt(blocks.map(penalties))
    model = Ridge(alpha=1).fit((train.X - mean) / divisor, train.y)
    predicted = model.predict((test.X - mean) / divisor)
    return root_mean_squared_error(test.y, predicted)


# %%
shared = root_mean_squared_error(test.y, together.predict(z_test))
guessed = score_penalties({"A": 10, "B": 10_000, "C": 10}, train, test)
print(f"RMSE with one penalty {shared:.2f}, with three {guessed:.2f}")

# %% [markdown]
# Our guess works because we know how the data were made.
# In a real study the penalties must come from the training data, and [`ob.BlockwiseRidge`](../book/api.md#ob.BlockwiseRidge) learns them there.
# It treats each block's coefficients as random draws, and asks how widely they must be spread to make the training scores most probable.
# That probability is the [**marginal likelihood**](../book/glossary.md#Marginal-likelihood).

# %%
blockwise = ob.BlockwiseRidge().fit(train.X, train.y)
penalties = dict(blockwise.penalties_)
by_package = root_mean_squared_error(test.y, blockwise.predict(test.X))
by_hand = score_penalties(penalties, train, test)
print(f"Penalty: A {penalties['A']:,.0f}, B {penalties['B']:,.0f}")
print(f"RMSE {by_package:.3f}, and by hand {by_hand:.3f}")

# %%
claim(guessed < shared, "Our guess works")
claim(abs(by_package - by_hand) < 0.001, "gives the same RMSE")
claim(penalties["B"] > 10 * penalties["A"], "a far heavier penalty")

# %% [markdown]
# With the learned penalties, our own function gives the same RMSE.
# The transcripts get a far heavier penalty than the proteins, which does not make them unimportant: a signal shared among 500 features needs only a tiny coefficient on each.
#
# The small block most often at risk is the clinical one, with age, sex and stage.
# Name it in `keep=`, and any strategy treats it as [mandatory covariates](../book/glossary.md#Mandatory-covariates), with a penalty of their own.
#
# ## Sparse and dense signals
#
# A penalty for each block still treats all the features *within* a block alike.
# That suits a **dense** signal, such as inflammation that nudges hundreds of transcripts at once.
# In a [**sparse**](../book/glossary.md#Sparse-signal) signal, a few features have strong effects of their own and the rest have none, as when one receptor decides the response to a drug.
# We call those few features **markers**.
#
# We simulate a panel of 500 transcripts in both ways.
# In the first, each transcript weakly follows the process that drives the score.
# In the second that process is irrelevant, and [`ob.SparseSignal`](../book/api.md#ob.SparseSignal) adds three markers.

# %%
dense = ob.Scenario(sizes={"B": 500}, signal={"B": 1.1}, rho=0.03)
background = ob.Scenario(sizes={"B": 497}, signal={"B": 0}, rho=0.03)
sparse = background.add(ob.SparseSignal({"B": 3}, signal=0.6))
scenarios = {"dense": dense, "sparse": sparse}
for name, scenario in scenarios.items():
    print(f"{name}: R² at most {scenario.best_score('r2'):.2f}")

# %% [markdown]
# The two panels hold nearly the same amount of information.
# Each is a single block, so blockwise ridge is now plain ridge regression, and we set three other models beside it.
#
# - The [**lasso**](../book/glossary.md#Lasso) penalises the *absolute size* of each coefficient. A hundred coefficients of 0.01 then cost as much as one of 1, so spreading the weight saves nothing. It keeps a few features and sets the rest to exactly zero.
# - [**Factor integration**](../book/glossary.md#Factor-integration) first reduces each block to its leading [principal components](../book/glossary.md#Principal-component), the weighted sums of features that vary most between patients. They summarise a block much as a pathway score summarises its genes, and are chosen without the outcome.
# - The [**sparse mixed model**](../book/glossary.md#Sparse-mixed-model) is blockwise ridge plus a separate effect for each of a few markers. The training data decide how much of each part to use.
#
# <div class="alert alert-info">
#
# **Predict first.** Will ridge regression or the lasso do better on each panel?
#
# </div>

# %%
workflows = {
    "ridge": ob.BlockwiseRidge(),
    "factor": ob.FactorIntegration(),
    "lasso": ob.EarlyIntegration(LassoCV(alphas=10, eps=0.05, tol=0.01)),
    "sparse mixed": ob.SparseMixedModel(),
}
scores = {}
for name, scenario in scenarios.items():
    scores[name] = ob.benchmark(
        scenario,
        workflows,
        metric="r2",
        n_train=N_TRAIN,
        n_test=500,
        replicates=REPLICATES,
        random_state=SEED,
    ).scores

# %% alt="Test R squared of four models in two panels. With a dense signal, factor is highest, ridge and sparse mixed follow, and the lasso is lowest. With a sparse signal, ridge and factor are at zero, and the lasso and sparse mixed are high." caption="Each dot is a simulated study, and the dashed line is the highest R² that any model could reach on average."
_, axes = plt.subplots(2, figsize=(6.4, 5.4), sharex=True)
for ax, name in zip(axes, scenarios, strict=True):
    sns.stripplot(scores[name], orient="h", jitter=False, color="C0", ax=ax)
    ax.axvline(scenarios[name].best_score("r2"), color="k", linestyle="--")
    ax.set(title=f"A {name} signal", ylabel="")
ax.set_xlabel("Test R² (higher is better)")
plt.show()

# %%
means = pd.DataFrame({name: table.mean() for name, table in scores.items()})
means.round(2)

# %%
bayes = [scenario.best_score("r2") for scenario in scenarios.values()]
claim(np.ptp(bayes) < 0.02, "nearly the same amount of information")
lead = means.loc["ridge"] - means.loc["lasso"]
claim(lead["dense"] > 0.08, "clearly beats the lasso")
claim(lead["sparse"] < -0.15, "and the lasso a sparse one")
claim(means.loc["ridge", "sparse"] < 0.08, "finds almost nothing")
claim(means.loc["factor", "sparse"] < 0.05, "integration fails there too")
claim(means.dense.idxmax() == "factor", "Factor integration does best")
shortfall = means.loc[["ridge", "lasso"]].max() - means.loc["sparse mixed"]
claim(shortfall < 0.03, "at least about as well as the better")

# %% [markdown]
# With the dense signal, ridge regression clearly beats the lasso, which can use only a few of the 500 weak readings.
# Factor integration does best of all, because the first component is the very process that drives the score.
# With the sparse signal, ridge regression finds almost nothing, because the three markers share one penalty with 497 useless features.
# Factor integration fails there too, since the leading components describe what many transcripts have in common, and the markers are no part of that.
# Anyone who tried only those two would call a valuable assay worthless.
#
# The sparse mixed model does at least about as well as the better of ridge regression and the lasso, on both panels.
# That makes [`ob.SparseMixedModel`](../book/api.md#ob.SparseMixedModel) a sensible first choice for a real assay, where you cannot know the kind of signal in advance.
# It takes longer to fit than ridge regression.
#
# Notice also what this says about benchmarks.
# Our usual generator makes dense signals, which is just what ridge regression and factor integration assume.
# A simulation with only one kind of signal favours the methods that were designed for it.
#
# ## Which features?
#
# Once a model predicts well, someone will ask which transcripts it uses.
# A fitted linear model has a `coef_`, indexed by block and feature.
# Each value is the change in the prediction when that feature rises by one standard deviation and the others stay as they are.
#
# Are the transcripts with the largest coefficients biomarkers?
# We go back to our first study, refit blockwise ridge on the training rows of each of five folds, and rank the transcripts each time.

# %%
folds = KFold(5, shuffle=True, random_state=SEED)
ranks = pd.DataFrame()
for fold, (train_index, _) in enumerate(folds.split(train.X), start=1):
    fold_study = train.take(train_index)
    model = ob.BlockwiseRidge().fit(fold_study.X, fold_study.y)
    ranks[fold] = model.coef_["B"].abs().rank(ascending=False)

# %% alt="A grid with the ten top transcripts of fold 1 as rows and the five folds as columns. Each cell gives the transcript's rank. The first column runs from 1 to 10, and in the other columns many ranks are in the tens or hundreds." caption="The top ten transcripts of one fold are often far down the list in another. Dark cells are in that fold's top ten."
top_ranks = ranks.nsmallest(10, columns=1)
ax = sns.heatmap(
    top_ranks <= 10,
    annot=top_ranks,
    fmt=".0f",
    cmap=["0.95", "0.3"],
    cbar=False,
    linewidths=1,
    yticklabels=True,
)
ax.set(xlabel="Fold", ylabel="Top ten of fold 1")
plt.show()

# %%
stable_count = (ranks <= 10).all(axis=1).sum()
claim(stable_count <= 4, "Few transcripts, if any, stay")
claim(top_ranks.max().max() > 40, "others fall dozens of places")

# %% [markdown]
# Read along a row to follow one transcript.
# Few transcripts, if any, stay in the top ten, and others fall dozens of places when a quarter of the patients are exchanged.
# All 500 are equally good readings of the same process, so their order is pure chance.
# The block is valuable, but no single transcript in it is special.
#
# A ranking always has a top ten, whether or not there are markers.
# The sparse mixed model instead gives each feature an **inclusion probability**: the probability, under the model, that it has an effect of its own.
# We fit it to one study of each kind, with 200 patients.

# %%
probabilities = pd.DataFrame()
for name, scenario in scenarios.items():
    study = scenario.sample(200, random_state=SEED)
    model = ob.SparseMixedModel().fit(study.X, study.y)
    probabilities[name] = model.inclusion_probabilities_["B"]
print("True markers:", [feature for _, feature in sparse.list_markers()])
print(f"Highest in the dense study: {probabilities['dense'].max():.2f}")
probabilities[["sparse"]].nlargest(5, "sparse").round(2)

# %%
markers = {feature for _, feature in sparse.list_markers()}
top_three = set(probabilities["sparse"].nlargest(3).index)
claim(top_three == markers, "the three true markers come first")
claim(probabilities["dense"] < 0.9, "no transcript comes near certainty")

# %% [markdown]
# In the sparse study the three true markers come first, and in the dense one no transcript comes near certainty.
# Our markers are easy to find because they are uncorrelated with every other feature.
# A real marker usually has correlated neighbours, which split its probability between them, and even a probability of 1 does not show that it causes the disease.
#
# ## Conclusion
#
# In simulated studies of 100 patients, 500 informative transcripts raised the test error of early integration with one ridge penalty.
# A penalty for each block repaired that.
# Within a block, ridge regression and factors suited a dense signal and the lasso a sparse one, and the sparse mixed model did well on both.
#
# Real signals lie between our two extremes, and on [real studies](../book/measurements.md) no strategy wins every time.
# Choose a few workflows in advance, compare them on your own data, and report them all.
#
# ## Exercises
#
# ### Exercise 12.1: A rule of thumb
#
# A popular shortcut, *block scaling*, gives every block the same total variance by dividing its standardised columns by the square root of its number of features.
# Work out which three penalties that amounts to, if ridge then uses a penalty of 5.
# Pass them to `score_penalties` with `train` and `test`, and give the RMSE to three decimals.
# `wide.sizes` holds the sizes of the blocks.

# %%
by_count = {block: 5 * size for block, size in wide.sizes.items()}
by_root = {block: 5 * size**0.5 for block, size in wide.sizes.items()}
exercise_1 = Exercise(
    score_penalties(by_count, train, test),
    hint="Dividing by the root of p multiplies a block's penalty by p.",
    wrong=[
        (score_penalties(by_root, train, test), "Do not take the root.")
    ],
    tolerance=0.001,
)

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
by_size = {block: 5 * size for block, size in wide.sizes.items()}
answer = score_penalties(by_size, train, test)
print(f"Penalties {by_size}")
print(f"RMSE {answer:.3f}, against {shared:.3f} with one penalty")

# %%
claim(answer < shared, "The shortcut lowers the error")

# %% [markdown]
# Dividing a block by $\sqrt p$ multiplies its penalty by $p$, so the transcripts are penalised 125 times as heavily as the proteins.
# The shortcut lowers the error here.
# But it goes by size alone, so it would give a useless block as much weight as an informative one of the same size.
#
# ### Exercise 12.2: The price of a useless assay
#
# In `with_noise`, the baseline study gains a block D of 500 features that are pure noise.
# Benchmark the two `strategies` on it and on `ob.BASELINE`, with 100 training patients and 10 replicates.
# For which strategy does D raise the mean RMSE more?
# Give its name.

# %%
with_noise = ob.BASELINE.vary(
    sizes={"D": 500}, signal={"D": 0}, rho={"D": 0}
)

# %%
exercise_2 = Exercise(
    "early",
    hint="Subtract the two results' .scores, and take the mean.",
    wrong=[("intermediate", "Its second model can give D no weight.")],
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
errors = pd.DataFrame()
for label, variant in {"without": ob.BASELINE, "with": with_noise}.items():
    errors[f"{label} D"] = ob.benchmark(
        variant, strategies, n_train=100, replicates=10, random_state=SEED
    ).scores.mean()
increase = errors["with D"] - errors["without D"]
answer = increase.idxmax()
errors.round(2)

# %%
claim(increase["early"] > 0.15, "Early integration loses much")
claim(increase["intermediate"] < 0.05, "integration hardly changes")

# %% [markdown]
# Early integration loses much of its advantage over guessing, because the noise features overwhelm the small blocks and bring nothing in return.
# Intermediate integration hardly changes, since its second model gives little weight to a block whose predictions are useless.
#
# ### Exercise 12.3: How many markers are too many?
#
# Spread the sparse signal over 30 markers in place of 3, in a panel that still has 500 transcripts.
# Choose their `signal` so that the highest attainable R² stays the same, and give the scenario as your answer.
# Each marker adds `signal ** 2` to the variance of the score.
# Then benchmark the `workflows` on it: does the sparse mixed model keep its lead?


# %%
def check_marker_scenario(scenario):
    if len(scenario.list_markers()) != 30 or scenario.feature_count != 500:
        return "Use 30 markers and 470 other transcripts."
    return abs(scenario.best_score("r2") - sparse.best_score("r2")) < 0.01


exercise_3 = Exercise(
    check_marker_scenario,
    hint="Ten times as many markers must each add a tenth of the variance.",
    wrong=[(sparse, "That scenario has three markers.")],
)

# %%
answer = None
exercise_3.check(answer)

# %%
# Solution
weak_markers = ob.SparseSignal({"B": 30}, signal=0.6 / np.sqrt(10))
answer = background.vary(sizes={"B": 470}).add(weak_markers)
trial = ob.benchmark(
    answer,
    workflows,
    metric="r2",
    n_train=100,
    replicates=4,
    random_state=SEED,
)
trial.scores.mean().to_frame("test R²").round(2)

# %%
claim(trial.scores.mean() < 0.12, "Every model now finds very little")

# %% [markdown]
# Every model now finds very little, although the panel holds as much information as before.
# Each marker is too weak to stand out among 500 features, and independent markers do not reinforce each other as the readings of one process do.
# A signal like this needs more patients, and no choice of model makes up for that.
#
# ## Concept questions
#
# **1.** A paper finds that early integration with ridge regression loses to its new method, which fits a lasso to each block.
# It concludes that blocks should never share one model.
# What comparison is missing?
#
# <details><summary>Answer</summary>
#
# Early integration with a lasso.
# The paper changed the strategy and the [learner](../book/glossary.md#Learner) together, so either could explain its result.
# If the signal is sparse, the lasso alone may account for all of it.
#
# </details>
#
# **2.** Two laboratories each publish ten transcripts that predict severity.
# Both models do well on new patients, but the lists have no transcript in common.
# Must one of them be wrong?
#
# <details><summary>Answer</summary>
#
# No.
# When the signal is dense, many different sets of ten predict about equally well, and chance decides which a study picks.
# Both models can be sound, although neither list shows that its members matter more than the transcripts left out.
#
# </details>
#
# **Next:** [lesson 13](13_preparing_assays.ipynb) turns raw counts and intensities into blocks that are fit to model.

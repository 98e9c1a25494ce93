# %% [markdown]
# # Add your own strategy
#
# You have measured proteins, transcripts and metabolites in 80 people with arthritis, and want to predict their severity score.
# A paper proposes a new way to integrate such blocks, and reports that it beats early and late integration.
# Would it do so on data like yours?
#
# We will write the method ourselves, check it on cases whose answer we know, and give it a fair trial.
# The same steps serve for any method.
# [A map of the field](../book/field.md) shows where this one sits among the others.
#
# ## Objectives
#
# - Write a [strategy](../book/glossary.md#Strategy) as a class with `fit` and `predict`, and test it on special cases.
# - Plan and report a fair simulation study.
# - Run a supervised latent-variable method inside the folds of a real study.
#
# **Before you start:** [lesson 3](03_strategies.ipynb) and [lesson 16](16_factorial_designs.ipynb).
# **Time:** 30 minutes, and 20 more for the exercises.

# %%
from itertools import combinations, product

import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, StratifiedKFold

import omibench_lite as ob
from omibench_lite.course import Exercise, setup

setup()

# %%
# Settings
SEED = 0
REPLICATES = 30  # simulated studies of each scenario: 4 to 40

# %% [markdown]
# ## The idea: make the blocks agree
#
# Suppose that all three assays reflect one process, inflammation of the joints.
# A patient whose proteins point to severe disease should then have transcripts that point the same way.
# A chance pattern among the proteins, however, will have no echo in the transcripts.
# A model whose blocks must agree with each other should therefore overfit less.
#
# That is the idea of **cooperative learning** (Ding et al. 2022).
# Each block $b$ makes a contribution $f_b$ to the prediction: its standardised features times their coefficients $w_b$.
# The prediction is the sum of the contributions.
# With two blocks, and the outcome $y$ centred on zero, the method chooses the coefficients that minimise
#
# $$
# \begin{aligned}
# & \sum_\text{people} (y - f_A - f_B)^2 + \lambda \sum w^2 \\
# & + \alpha \sum_\text{people} (f_A - f_B)^2 .
# \end{aligned}
# $$
#
# The first line is ridge regression: the squared errors, plus a penalty $\lambda$ on large coefficients.
# The second line is new, and charges for disagreement.
# If the proteins add 2 points to a patient's prediction and the transcripts take 1 away, they are 3 apart, which costs $9\alpha$.
# We call $\alpha$ the **agreement weight**.
# (The paper calls it $\rho$, and uses a lasso penalty where we use ridge, to match our other strategies.)
#
# We need no new solver, because a disagreement is a squared error too: that of "predicting" zero with $\sqrt{\alpha}\,(f_A - f_B)$.
# We add a made-up row for each person, and let ordinary ridge regression do the work.
#
# | Rows | Columns of A | Columns of B | Target |
# |---|---|---|---|
# | real | A's z-scores | B's z-scores | $y$ |
# | made up | $\sqrt{\alpha}$ × A's z-scores | $-\sqrt{\alpha}$ × B's z-scores | 0 |
#
# With more blocks, each pair gets such a set of rows, with zeros in the columns of the other blocks.
#
# ## Write the method
#
# We try it on a simulated arthritis study with 15 proteins (block A), 15 transcripts (B) and 15 metabolites (C).
# In each block, three molecules measure a signal that matters, and 12 are pure noise, which invites chance patterns.
# In the scenario `separate` the three signals are independent, and in `shared` they correlate at 0.9.

# %%
clean = ob.BASELINE.vary(sizes=3, signal=0.8)
noise = ob.NoiseFeatures({"A": 12, "B": 12, "C": 12})
overlaps = dict.fromkeys(combinations("ABC", 2), 0.9)
separate = clean.add(noise)
shared = separate.vary(latent_corr=overlaps)
train, test = shared.train_test(80, 500, random_state=SEED)

# %% [markdown]
# A strategy receives `train.X`, whose columns have two levels: the block, then the feature.
# The function below follows the table of rows above.
# `sign` is +1 for the columns of one block of a pair, −1 for the other's, and 0 for the rest.
# `np.linalg.solve` then applies the textbook formula for ridge regression, and the last line converts the coefficients from z-scores back to the features' own units.


# %%
def fit_cooperative(x, y, block, weight, penalty):
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    rows = [z]
    for first, second in combinations(sorted(set(block)), 2):
        sign = np.select([block == first, block == second], [1, -1])
        rows.append(np.sqrt(weight) * sign * z)
    rows = np.vstack(rows)
    target = np.append(y - y.mean(), np.zeros(len(rows) - len(y)))
    ridge = rows.T @ rows + penalty * np.eye(len(block))
    coef = np.linalg.solve(ridge, rows.T @ target) / x.std(axis=0)
    return coef, y.mean() - x.mean(axis=0) @ coef


# %% [markdown]
# It returns the coefficients and the intercept, and that is the whole method.
# It assumes complete numeric data with no constant column, which our scenarios guarantee and real files do not.
#
# ## Check it where the answer is known
#
# A method with a bug still produces an RMSE, so test the code before you benchmark it.
# With $\alpha = 0$ the second line of the formula vanishes, and we must get the predictions of early integration with the same penalty.


# %%
def matches_strategy(train, test, weight, penalty, strategy):
    block = train.X.columns.get_level_values(0).to_numpy()
    coef, intercept = fit_cooperative(
        train.X.to_numpy(), train.y.to_numpy(), block, weight, penalty
    )
    expected = strategy.fit(train.X, train.y).predict(test.X)
    return np.allclose(test.X @ coef + intercept, expected)


# %%
early = ob.EarlyIntegration(penalties=[30])
matches_strategy(train, test, 0, 30, early)

# %% [markdown]
# In that check the made-up rows were all zero, so we need a second one that uses them.
#
# At $\alpha = 1$, the products $f_A f_B$ in the two squares cancel, so each block is fitted to the outcome by itself.
# With three blocks, $f_A^2$ appears three times, once in the error and once in each of A's two pairs.
# Each block therefore contributes a third of its own ridge prediction, made with a third of the penalty.
# Their sum is the mean of three separate predictions, which is late integration with the mean rule.

# %%
late = ob.LateIntegration(rule="mean", penalties=[30 / 3])
matches_strategy(train, test, 1, 30, late)

# %%
claim(matches_strategy(train, test, 0, 30, early), "Both checks pass")
claim(matches_strategy(train, test, 1, 30, late), "Both checks pass")

# %% [markdown]
# Both checks pass, and they show that the agreement weight is a dial from early integration to late averaging.
# The method's hope is that some setting in between beats both ends.
#
# ## Tune it inside fit
#
# The weight and the penalty are [hyperparameters](../book/glossary.md#Hyperparameter), which we choose by their squared error on five folds of the training set.


# %%
def compute_cv_error(x, y, block, weight, penalty):
    total = 0
    for train_index, test_index in KFold(5).split(x):
        coef, intercept = fit_cooperative(
            x[train_index], y[train_index], block, weight, penalty
        )
        predicted = x[test_index] @ coef + intercept
        total += np.sum((y[test_index] - predicted) ** 2)
    return total


# %% [markdown]
# To be benchmarked, the method must be an **estimator**, which is scikit-learn's name for an object that can be fitted and then predict.
# We write one as a *class*: a set of functions that share whatever they store on `self`.
# It inherits its routine abilities from `RegressorMixin` and `BaseEstimator`, and follows three rules.
#
# 1. `__init__` only stores the settings, under their own names, so that fresh copies can be made.
# 2. `fit` learns everything, tuning included, stores it under names that end in `_`, and returns `self`.
# 3. `predict` uses what was stored, and learns nothing.


# %%
class Cooperative(RegressorMixin, BaseEstimator):
    def __init__(self, weights=(0, 0.25, 0.5, 1)):
        self.weights = weights

    def fit(self, X, y):
        block = X.columns.get_level_values(0).to_numpy()
        data = (X.to_numpy(), np.asarray(y), block)
        pairs = product(self.weights, [1, 3, 10, 30, 100])
        self.best_ = min(
            pairs, key=lambda pair: compute_cv_error(*data, *pair)
        )
        self.coef_, self.intercept_ = fit_cooperative(*data, *self.best_)
        return self

    def predict(self, X):
        return X.to_numpy() @ self.coef_ + self.intercept_


# %% [markdown]
# The course's tools now accept our class like any other strategy, as [`ob.audit_leakage`](../book/api.md#ob.audit_leakage) shows.

# %%
audit = ob.audit_leakage(Cooperative(), train, random_state=SEED)
audit

# %%
claim(audit["passed"], "The audit finds no leak")

# %% [markdown]
# The audit finds no leak.
# It cannot see a choice that you made by hand after looking at test scores, so keep every choice inside `fit`.
#
# If your idea only chooses or combines the course's own block models, you can instead subclass [`ob.Strategy`](../book/api.md#ob.Strategy), and inherit its scaling, tuning and outcome types.
#
# ## Plan the study
#
# It is easy to make a method look good by trying scenarios until it wins.
# Our own scenario was picked, after some trials, to give agreement a chance.
# The protection is to say so, to fix a plan that includes scenarios in which the method should fail, and to report all of it.
# Morris, White and Crowther (2019) give five headings for such a plan, known by their initials as [**ADEMP**](../book/glossary.md#ADEMP).
#
# **Aims.**
# Find out whether a tuned agreement weight improves prediction, and whether that needs shared signals, noise features or both.
#
# **Data-generating mechanisms.**
# Three blocks, each with three features at redundancy 0.75 and signal 0.8, and outcome noise with SD 1.
# We cross separate or shared signals with 0 or 12 noise features in each block, which makes four cells.
# Each replicate has 80 training and 500 test patients.
#
# **Estimands.**
# An *estimand* is the quantity that a method is meant to estimate.
# In a prediction study its place is taken by a target: here, the severity score of a new patient from the same population.
#
# **Methods.**
# The main comparator is our own class with the weight fixed at 0.
# That is early integration, tuned in exactly our way, so any difference is due to agreement alone.
# We add intermediate integration, with the same grid of penalties.
#
# **Performance measures.**
# Test RMSE, and its mean paired difference between methods, with a 95% confidence interval over the replicates.
# Sharing the signals also raises the outcome's variance, so we compare methods within a cell, and not RMSEs between cells.
#
# In code, the plan is two dictionaries.
# The factor `parts` lists what is added to the scenario: nothing, or the noise features.

# %%
methods = {
    "cooperative": Cooperative(),
    "weight 0": Cooperative(weights=[0]),
    "intermediate": ob.IntermediateIntegration(
        penalties=[1, 3, 10, 30, 100]
    ),
}
factors = {
    "latent_corr": {"separate": {}, "shared": overlaps},
    "parts": {"clean": [], "noisy": [noise]},
}

# %% [markdown]
# ## Run it
#
# <div class="alert alert-info">
#
# **Predict first.** In which of the four cells will agreement help?
# Will it do harm in the others?
#
# </div>

# %%
design = ob.factorial(
    clean,
    factors,
    methods,
    n_train=80,
    n_test=500,
    replicates=REPLICATES,
    random_state=SEED,
)
gain = design.compare("cooperative", "weight 0")

# %% alt="Paired differences in RMSE between cooperative learning and weight 0 in four cells, with intervals. Only the cell with shared signals and noise features lies well left of zero; the other three are near zero." caption="Each row is one cell of the design. Left of the grey line, agreement lowers the error."
ax = ob.plots.intervals(gain)
ax.set(
    title="Agreement pays most with shared\nsignals and noise features",
    xlabel="RMSE, cooperative − weight 0 (score points)",
)
plt.show()

# %%
best = gain.loc["shared", "noisy"]
others = gain["estimate"].drop(("shared", "noisy")).abs().max()
claim(best.high < 0, "agreement lowers the RMSE")
claim(others < -best.estimate, "One cell stands out")

# %% [markdown]
# One cell stands out: with shared signals and noise features, agreement lowers the RMSE.
# With separate signals it does little harm, because tuning can choose a weight of 0, and the method then *is* early integration.
#
# Beating its comparator does not yet make a method the best choice.
# In the cell where agreement helped, we also compare it with intermediate integration.

# %%
rival = design.cells["shared", "noisy"].compare(
    "intermediate", "cooperative"
)
rival

# %%
claim(rival.low < 0, "does not beat intermediate integration")

# %% [markdown]
# Even there, it does not beat intermediate integration, so this trial gives the arthritis study no reason to switch.
# The result holds for one training size, equal blocks and linear signals, and the published lasso version was not tested.
#
# ## A supervised method on a real study
#
# DIABLO (Singh et al. 2019) is among the most used methods for multi-omics classification.
# It belongs to the family of [**partial least squares**](../book/glossary.md#Partial-least-squares) (PLS), which summarises a block by a few weighted sums of its features, chosen to covary with the outcome.
# DIABLO also selects features and makes the components of different blocks correlate, so what follows is a relative of it and not a copy.
#
# We wrap scikit-learn's PLS as a transformer that returns a block's components.


# %%
class PLSComponents(TransformerMixin, BaseEstimator):
    def __init__(self, n_components=3):
        self.n_components = n_components

    def fit(self, X, y):
        self.pls_ = PLSRegression(self.n_components).fit(X, y)
        return self

    def transform(self, X):
        return self.pls_.transform(X)


# %% [markdown]
# The components are learned from the outcome, so they must be learned inside each training fold.
# Passing the transformer as `prepare` does that.
# For comparison, we also make the common mistake of computing the components once, from everybody.
# We use the two spinal fluid assays of the Alzheimer's study.

# %%
study = ob.datasets.alzheimers().select(["core_csf", "proteins"])
steps = {"core_csf": PLSComponents(2), "proteins": PLSComponents(5)}
folds = StratifiedKFold(5, shuffle=True, random_state=SEED)
strategies = {
    "PLS in the folds": ob.EarlyIntegration(prepare=steps),
    "blockwise ridge": ob.BlockwiseRidge(),
}
comparison = ob.compare_strategies(study, strategies, cv=folds)
comparison.table().round(3)

# %%
components = {
    name: step.fit_transform(study.blocks[name], study.y == "Impaired")
    for name, step in steps.items()
}
leaky_study = ob.Study(components, study.y)
leaky = ob.evaluate_subsets(leaky_study, ob.EarlyIntegration(), cv=folds)
print(f"log loss with PLS before the folds: {leaky.score(components):.3f}")

# %%
losses = comparison.table()["estimate"]
claim(abs(losses.diff().iloc[1]) < 0.05, "predicts about as well as")
claim(leaky.score(components) < losses.min() - 0.04, "appears far better")

# %% [markdown]
# Inside the folds, PLS predicts about as well as blockwise ridge on this study.
# Computed beforehand, it appears far better, and that improvement is a leak: every test patient's diagnosis helped to build the components.
# A plot of such components separates the classes too well for the same reason.
#
# ## Exercises
#
# ### Exercise 17.1: Agreement without a choice
#
# Force the weight to 0.5 by giving `Cooperative` only that choice.
# Benchmark it against weight 0 in `separate`, with 80 training patients, 10 replicates and the lesson's seed.
# By how much does its mean RMSE exceed that of weight 0?

# %%
pair = {"forced": Cooperative([0.5]), "free": Cooperative([0])}
cost = ob.benchmark(
    separate, pair, n_train=80, replicates=10, random_state=SEED
)
cost = cost.compare("forced", "free").estimate
exercise_1 = Exercise(
    cost,
    hint="Pass two estimators to ob.benchmark, then use its compare.",
    wrong=[(-cost, "Take the forced method minus weight 0.")],
    tolerance=0.02,
)

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
trial = {"forced": Cooperative([0.5]), "weight 0": Cooperative([0])}
result = ob.benchmark(
    separate, trial, n_train=80, replicates=10, random_state=SEED
)
answer = result.compare("forced", "weight 0").estimate
print(f"Forced agreement raises the RMSE by {answer:.3f}")

# %%
claim(answer > -gain.estimate.min(), "costs more than agreement gained")

# %% [markdown]
# Independent blocks can agree only if they all predict little, so real signal is shrunk away.
# That costs more than agreement gained in its best cell.
#
# ### Exercise 17.2: A strategy of your own
#
# A colleague summarises each assay by the mean of its features, and fits a linear regression to those means.
# Complete the estimator below, so that it does the same.
# Give an unfitted instance as your answer; the checker fits it and looks at its predictions.


# %%
def compute_block_means(X):
    return X.T.groupby(level=0).mean().T


class MyStrategy(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X): ...


# %%
def check_strategy(model):
    reference = LinearRegression().fit(
        compute_block_means(train.X), train.y
    )
    actual = model.fit(train.X, train.y).predict(test.X)
    return np.allclose(
        actual, reference.predict(compute_block_means(test.X))
    )


exercise_2 = Exercise(
    check_strategy,
    hint="Store a fitted regression on self, and use it in predict.",
    wrong=[(early, "That fits all the features, not the block means.")],
)

# %%
answer = None
exercise_2.check(answer)


# %%
# Solution
class BlockMeans(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.model_ = LinearRegression().fit(compute_block_means(X), y)
        return self

    def predict(self, X):
        return self.model_.predict(compute_block_means(X))


answer = BlockMeans()
rivals = {"block means": answer, "early": ob.EarlyIntegration()}
means = ob.factorial(
    clean,
    {"parts": factors["parts"]},
    rivals,
    n_train=80,
    replicates=10,
    random_state=SEED,
)
means.table().round(3)

# %%
behind = means.compare("block means", "early").estimate.to_numpy()
claim(behind[0] < 0 < behind[1], "wins without noise features and loses")

# %% [markdown]
# `fit` stores the regression, and `predict` takes the same means of the new patients.
# Against early integration, this strategy wins without noise features and loses with them, since they dilute each mean.
#
# ## Concept questions
#
# **1.** Cooperative learning contains early integration as a special case.
# Can it still have a higher test RMSE than early integration?
#
# - (a) Yes, tuning can choose wrongly.
# - (b) No, tuning would choose weight 0.
# - (c) Only if the code has a bug.
#
# <details><summary>Answer</summary>
#
# **(a).** Tuning minimises an error estimated from few samples, so it sometimes favours a weight that does worse on new people.
# Answers (b) and (c) are true only of that estimated error.
# Every added setting has this price.
#
# </details>
#
# **2.** Your new method, tuned over 20 settings on the training set, beats ridge regression with its penalty fixed at 1.
# What have you shown?
#
# - (a) The new idea helps.
# - (b) Nothing, because there was a leak.
# - (c) The whole workflow beats that one, perhaps only through tuning.
#
# <details><summary>Answer</summary>
#
# **(c).** There is no leak, since tuning saw only training data, so (b) is wrong.
# But the idea and the tuning changed together, so (a) does not follow.
# Compare with your own method with the idea switched off and the rest tuned alike.
#
# </details>
#
# **Next:** [lesson 18](18_alzheimers.ipynb) returns to the Alzheimer's study, and asks why its genotype adds so little.

# %% [markdown]
# # Three ways to combine assays
#
# Each patient in the simulated arthritis study has 4 plasma proteins (block A), 12 transcripts (B) and 2 metabolites (C), and you want one prediction of severity.
# Should you put all the molecules into one model, or fit a model to each assay and combine their predictions?
#
# ## Objectives
#
# - Build early, late and intermediate integration with scikit-learn.
# - Compare them on a common basis.
# - Explain when to average the predictions of several assays, and when to add them up.
#
# **Before you start:** [lesson 1](01_blocks.ipynb), for the simulated study.
# **Time:** 20 minutes, and 15 more for the exercises. Core path.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import omibench_lite as ob
from omibench_lite.course import Exercise, setup

setup()

# %%
# Settings
SEED = 0
N_TRAIN = 200  # patients that the models learn from: 50 to 500
REPLICATES = 200  # simulated studies in each benchmark: 20 to 500
OVERLAP = 0.9  # highest correlation between latent signals: 0.1 to 0.99

# %% [markdown]
# ## One task and one metric
#
# An integration [**strategy**](../book/glossary.md#Strategy) says at which point the blocks meet: before any model is fitted, after all of them are, or in between.
# To compare strategies, we keep everything else the same, as in any controlled experiment.
#
# Every strategy learns from the same 200 training patients, and predicts the same 1,000 test patients.
# The test patients are a [**held-out set**](../book/glossary.md#Held-out-set): no step of the fitting, not even the scaling, may see them.
# We need them because a model partly memorises the noise in its training data, which is called **overfitting**.
#
# Every strategy is also judged by the same **metric**, the [**root mean squared error**](../book/glossary.md#MSE,-RMSE) between the outcomes $y$ and the predictions $\hat y$:
#
# $$\text{RMSE} = \sqrt{\frac{1}{n_\text{test}} \sum_i (y_i - \hat y_i)^2}$$
#
# It is the size of a typical error in points of severity, so lower is better.

# %%
train, test = ob.BASELINE.train_test(
    n_train=N_TRAIN, n_test=1000, random_state=SEED
)

# %% [markdown]
# ## One learner
#
# A strategy does not say what kind of model to fit; that is the [**learner**](../book/glossary.md#Learner).
# Ours is [**ridge regression**](../book/glossary.md#Ridge-regression), a linear regression with a penalty on large coefficients.
# Restraining a fit like this is called [**regularisation**](../book/glossary.md#Regularisation).
# Too weak a penalty lets the model overfit, and too strong a penalty makes it predict the average for everyone.
#
# The penalty is a [**hyperparameter**](../book/glossary.md#Hyperparameter), a setting that must be chosen before the coefficients are fitted.
# `RidgeCV` chooses, or **tunes**, it by cross-validation within the training set: it leaves out each patient in turn, and keeps the penalty that predicts them best.
# `StandardScaler` first gives every feature mean 0 and variance 1, so that the penalty treats them alike.


# %%
def make_learner():
    return make_pipeline(StandardScaler(), RidgeCV(alphas=ob.PENALTIES))


# %% [markdown]
# ## Early integration
#
# The simplest strategy joins the blocks side by side, and fits one model to the joined table, `train.X`.
#
# ![Blocks A, B and C are joined into one table of 18 features, from which one model predicts severity.](../book/diagrams/strategy-early.svg)
#
# The model can weigh each molecule against all the others, but it uses one penalty for every assay.

# %%
model = make_learner().fit(train.X.to_numpy(), train.y)
early = model.predict(test.X.to_numpy())
print(f"Early: {root_mean_squared_error(test.y, early):.3f}")

# %% [markdown]
# ## Late integration
#
# At the other extreme, each assay gets a model of its own, as if three laboratories each sent you a prediction.
# You combine the three by a **rule** that you fixed in advance.
#
# ![Each block has its own model. For one person they predict 2, 0 and 1, and a fixed rule, the mean, gives 1.](../book/diagrams/strategy-late.svg)

# %%
by_block = pd.DataFrame()
for block in ["A", "B", "C"]:
    block_model = make_learner().fit(train.X[block], train.y)
    by_block[block] = block_model.predict(test.X[block])
by_block.head(3).round(2)

# %% [markdown]
# The usual rule is the **mean** of the three.
# Another is the **sum**: start from the average patient, and add up how far each assay moves the prediction.

# %%
average = train.y.mean()
late_mean = by_block.mean(axis=1).to_numpy()
late_sum = average + (by_block - average).sum(axis=1).to_numpy()
print(f"Late, mean: {root_mean_squared_error(test.y, late_mean):.3f}")
print(f"Late, sum:  {root_mean_squared_error(test.y, late_sum):.3f}")

# %%
mean_error = root_mean_squared_error(test.y, late_mean)
sum_error = root_mean_squared_error(test.y, late_sum)
claim(mean_error > sum_error + 0.1, "The rule matters a great deal")

# %% [markdown]
# The rule matters a great deal, so we will always name it.
#
# ## Intermediate integration
#
# Instead of fixing a rule, we can let a second model learn how much weight each block's prediction deserves.
# This is also called **stacking**.
#
# ![Each block has its own model. A second model learns from their out-of-fold predictions how to weight the blocks.](../book/diagrams/strategy-intermediate.svg)
#
# A model predicts its own training patients too well, so the block that overfits most would earn too much weight.
# We therefore divide the training patients into five **folds**, and predict each fold with a model fitted to the other four.
# The second model, an ordinary regression, learns from these **out-of-fold predictions**.

# %%
folds = KFold(n_splits=5, shuffle=True, random_state=0)  # as in the package
out_of_fold = pd.DataFrame()
for block in ["A", "B", "C"]:
    out_of_fold[block] = cross_val_predict(
        make_learner(), train.X[block], train.y, cv=folds
    )

# %%
combiner = LinearRegression().fit(out_of_fold, train.y)
intermediate = combiner.predict(by_block)
print("Weights of A, B and C:", combiner.coef_.round(2))
print(f"Intermediate: {root_mean_squared_error(test.y, intermediate):.3f}")

# %%
claim(0.7 < combiner.coef_[0] < 1.3, "the proteins get a weight near 1")

# %% [markdown]
# The mean rule gives each block a weight of one third, and the sum rule a weight of 1.
# Here the proteins get a weight near 1.
# The weight of a weak block, such as the metabolites, is hard to learn: it varies widely between studies, and can even come out negative.
#
# <div class="alert alert-info">
#
# **The names vary.** Many papers call stacking "late", and keep "intermediate" for methods that find factors common to the blocks.
# The [map of the field](../book/field.md) places MOFA, DIABLO and others among our strategies.
#
# </div>
#
# ## A benchmark
#
# The package has these strategies ready made, and they predict what ours did.

# %%
strategies = {
    "early": ob.EarlyIntegration(),
    "intermediate": ob.IntermediateIntegration(),
    "late, mean": ob.LateIntegration(rule="mean"),
    "late, sum": ob.LateIntegration(rule="sum"),
}
by_hand = [early, intermediate, late_mean, late_sum]
by_package = [
    strategy.fit(train.X, train.y).predict(test.X)
    for strategy in strategies.values()
]
print("Same predictions:", np.allclose(by_hand, by_package, atol=1e-5))

# %%
claim(np.allclose(by_hand, by_package, atol=1e-5), "predict what ours did")

# %% [markdown]
# One study cannot rank the strategies, because other patients would have given other errors.
# A **benchmark** therefore repeats the experiment.
# Each [**replicate**](../book/glossary.md#Replicate) is a new simulated study, and [`ob.benchmark`](../book/api.md#ob.benchmark) gives every strategy the same training and test patients from it.
#
# <div class="alert alert-info">
#
# **Predict first.** Intermediate integration fits the most models.
# Will it come closest to the Bayes risk, the lowest error that any method can reach on average?
#
# </div>

# %%
scores = ob.benchmark(
    ob.BASELINE,
    strategies,
    n_train=N_TRAIN,
    replicates=REPLICATES,
    random_state=SEED,
).scores
scores.mean().to_frame("mean RMSE").round(3)

# %% alt="Box plots of test RMSE for four strategies. Early, intermediate and late with the sum rule overlap just to the right of the dashed line of the Bayes risk. Late with the mean rule lies far to the right." caption="Three of the four come close to the Bayes risk. Late integration with the mean rule does not."
bayes_risk = ob.BASELINE.best_score("rmse")
ax = ob.plots.scores(scores, best=bayes_risk)
ax.set_xlabel("Test RMSE (points)")
plt.show()

# %%
excess = scores.mean() - bayes_risk
claim(excess.idxmin() == "early", "Early integration has the lowest mean")
claim(excess.drop("late, mean") < 0.05, "the sum rule are close behind")
claim(excess["late, mean"] > 0.15, "Only the mean rule is far away")
claim(scores["early"].min() < bayes_risk, "Some replicates fall left")

# %% [markdown]
# Each box holds the middle half of the replicates.
# Early integration has the lowest mean RMSE, and intermediate integration and the sum rule are close behind.
# Only the mean rule is far away from the dashed line.
# Some replicates fall left of the line, because one test set can be easier than average.
#
# ## What RMSE does not say
#
# The RMSE tells us that the mean rule makes large errors, but not what kind.
# For that we check [**calibration**](../book/glossary.md#Calibration): do patients who are predicted to score 1 really score 1 on average, and likewise for other values?
# We sort the test patients into ten groups by their prediction, and compare each group's mean severity with its mean prediction.


# %%
def tabulate_calibration(observed, predicted):
    table = pd.DataFrame({"observed": observed, "predicted": predicted})
    return table.groupby(pd.qcut(predicted, 10, labels=False)).mean()


calibration = pd.concat(
    {
        "late, mean": tabulate_calibration(test.y, late_mean),
        "late, sum": tabulate_calibration(test.y, late_sum),
    },
    names=["strategy"],
)

# %% alt="Mean observed against mean predicted severity for the two late rules. The sum rule lies near the diagonal. The mean rule forms a much steeper line, over a narrow range of predictions." caption="The mean rule puts patients in the right order, but its predictions are far too close to the average."
palette = ob.plots.colours(strategies)
ax = sns.lineplot(
    calibration,
    x="predicted",
    y="observed",
    hue="strategy",
    style="strategy",
    markers=True,
    palette=palette,
)
ax.axline((0, 0), slope=1, color="0.6", linewidth=1, zorder=0)
ax.set(xlabel="Predicted severity (points)", ylabel="Observed (points)")
plt.show()

# %%
claim(
    np.polyfit(late_mean, test.y, 1)[0] > 2, "far too close to the average"
)
claim(abs(np.polyfit(late_sum, test.y, 1)[0] - 1) < 0.3, "as the sum rule")

# %% [markdown]
# Calibrated predictions follow the grey diagonal, as the sum rule roughly does.
# The mean rule's predictions are far too close to the average, so it tells the sickest patients that they will be only a little worse than most.
# An RMSE alone would not show that.
# Nor would it show whether errors differ between subgroups, or whether the model transfers to another hospital.
#
# ## When to average and when to add
#
# Picture a patient whose proteins raise their expected severity by 1.2 points, and whose other molecules are ordinary.
# The protein model rightly predicts +1.2, and the other two predict 0.
# Those two have no information about the proteins, but the mean counts them as two votes against, and predicts +0.4.
#
# In the baseline scenario the assays report on independent processes, so their effects add up, and averaging delivers only a third of each.
# But real assays often track the same biology, as when inflammation raises both a transcript and its protein.
# To imitate that, we let the latent signals correlate, in steps from 0 to 0.9.
#
# <div class="alert alert-info">
#
# **Predict first.** If all three assays report on nearly the same process, which rule will do better?
#
# </div>

# %%
pairs = [("A", "B"), ("A", "C"), ("B", "C")]
excess_rmse = {}
for correlation in np.linspace(0, OVERLAP, 4):
    variant = ob.BASELINE.vary(
        latent_corr=dict.fromkeys(pairs, correlation)
    )
    result = ob.benchmark(
        variant,
        strategies,
        n_train=N_TRAIN,
        replicates=REPLICATES,
        random_state=SEED,
    )
    variant_risk = variant.best_score("rmse")
    excess_rmse[correlation] = result.scores.mean() - variant_risk

# %% alt="RMSE above the Bayes risk, against the correlation between the latent signals. The sum rule starts near zero and climbs steeply. The mean rule starts higher and falls towards zero. Early and intermediate stay near zero throughout." caption="The sum suits assays that report on different processes, and the mean suits assays that repeat one another. Strategies that learn their weights do well in both cases."
curves = pd.DataFrame(excess_rmse).T
ax = sns.lineplot(curves, palette=palette, markers=True)
ax.set_xlabel("Correlation between the latent signals")
ax.set_ylabel("RMSE above the\nBayes risk (points)")
ax.legend(title=None)
plt.show()

# %%
last = curves.iloc[-1]
claim(
    last["late, sum"] > 1 > 0.07 > last["late, mean"], "rules change places"
)
claim(curves.iloc[1:3, 2:] > 0.05, "neither rule is right")
claim(curves.iloc[:, :2] < 0.05, "stay close to the Bayes risk")

# %% [markdown]
# From left to right, the two rules change places.
# When all three assays carry the same information, the sum counts it three times, whereas the mean treats them as three readings of one thing.
# In between, neither rule is right.
# Early and intermediate integration, whose lines almost coincide, stay close to the Bayes risk throughout, because they learn from the data how far the assays overlap.
#
# ## Match the tuning
#
# One more thing must be equal in a fair comparison: the **tuning budget**, or how much searching each strategy gets.
# Suppose that the authors of a stacking method tune it with care, but run early integration at scikit-learn's default penalty of 1.

# %%
untuned_strategies = {
    "early": ob.EarlyIntegration(penalties=[1]),
    "intermediate": ob.IntermediateIntegration(penalties=[1]),
}
untuned = ob.benchmark(
    ob.BASELINE,
    untuned_strategies,
    n_train=N_TRAIN,
    replicates=REPLICATES,
    random_state=SEED,
).scores
tuning = pd.DataFrame({"untuned": untuned.mean(), "tuned": scores.mean()})
tuning.dropna().rename_axis("mean RMSE").round(3)

# %%
is_lower = tuning["tuned"]["intermediate"] < tuning["untuned"]["early"]
claim(is_lower, "Their tuned method beats untuned early integration")
claim(tuning.idxmin() == "early", "early integration is ahead")

# %% [markdown]
# Their tuned method beats untuned early integration, and they report a win.
# Yet within each column, where the budgets are equal, early integration is ahead.
#
# <div class="alert alert-warning">
#
# **Common mistake: tuning your favourite more than its rivals.**
# Give every strategy an equally flexible learner, the same candidate penalties and the same way of choosing among them.
# Report what you cannot match: here early integration chooses one penalty, while the others choose one for each block.
#
# </div>
#
# ## Conclusion
#
# In the baseline scenario, with equally tuned ridge regression, early integration, intermediate integration and the sum rule all have an RMSE close to the Bayes risk.
# The mean rule does badly there, but well when the assays overlap strongly, which is where the sum fails.
# "Late integration loses" would be the wrong conclusion: a fixed rule does well when it fits the biology.
#
# ## Exercises
#
# ### Exercise 3.1: The median rule
#
# The median is often recommended as a robust alternative to the mean.
# Combine the predictions in `by_block` by their median, and give the test RMSE to two decimal places.
# Will it beat the mean rule?

# %%
exercise_1 = Exercise(
    root_mean_squared_error(test.y, by_block.median(axis=1)),
    hint="Take the median of each row, and compare it with test.y.",
    wrong=[
        (root_mean_squared_error(test.y, late_mean), "That is the mean.")
    ],
)

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
late_median = by_block.median(axis=1)
answer = root_mean_squared_error(test.y, late_median)
mean_rule_rmse = root_mean_squared_error(test.y, late_mean)
print(f"median {answer:.2f}, mean {mean_rule_rmse:.2f}")

# %%
claim(answer > mean_rule_rmse, "The median is even worse")

# %% [markdown]
# The median is even worse.
# The assay with the most information about a patient tends to give the most extreme prediction, and the median discards it.
#
# ### Exercise 3.2: Who bears the error?
#
# `is_inflamed` marks the test patients whose four proteins average more than 1.5.
# By how many points does `late_mean` underestimate their severity on average?
# Give two decimal places.

# %%
is_inflamed = (test.X["A"].mean(axis=1) > 1.5).to_numpy()
print(f"{is_inflamed.sum()} patients")

# %%
errors = test.y - late_mean
exercise_2 = Exercise(
    errors[is_inflamed].mean(),
    hint="Subtract prediction from outcome, select the rows, and average.",
    wrong=[
        (-errors[is_inflamed].mean(), "Subtract the other way round."),
        (errors.mean(), "That is for all the test patients."),
    ],
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
residuals = test.y - late_mean
answer = residuals[is_inflamed].mean()
print(f"inflamed {answer:.2f}, everyone {residuals.mean():.2f}")

# %%
claim(answer > 0.6 > 2 * abs(residuals.mean()), "falls far short")

# %% [markdown]
# Over everyone, the errors in the two directions largely cancel.
# But the rule falls far short for the most inflamed patients, whom a clinic would most want to find.
#
# ### Exercise 3.3: A study that suits averaging
#
# Find a scenario in which the mean rule has a lower mean RMSE than intermediate integration.
# Change the baseline's `signal` and `latent_corr` with `vary`, and give the scenario as your answer.


# %%
def check_scenario(candidate):
    if candidate.sizes != ob.BASELINE.sizes:
        return "Keep the sizes of the blocks."
    trial = ob.benchmark(candidate, strategies, replicates=200)
    return trial.compare("late, mean", "intermediate").estimate < 0


exercise_3 = Exercise(
    check_scenario,
    hint="The mean suits equally good readings of one weak signal.",
    wrong=[(lambda s: not s.latent_corr, "Let the signals correlate.")],
)

# %%
answer = None
exercise_3.check(answer)

# %%
# Solution
answer = ob.BASELINE.vary(
    signal=0.2, latent_corr=dict.fromkeys(pairs, 0.98)
)
trial = ob.benchmark(answer, strategies, replicates=200, random_state=SEED)
trial.scores.mean().to_frame("mean RMSE").round(3)

# %%
lead = trial.compare("intermediate", "late, mean").estimate
claim(0 < lead < 0.02, "comes out slightly ahead")

# %% [markdown]
# When the three assays read nearly the same signal, equal weights are nearly right.
# Stacking has to estimate its weights, with some error, so the fixed rule comes out slightly ahead.
#
# ## Concept questions
#
# **1.** Would ten times as many training patients rescue the mean rule in the baseline scenario?
#
# <details><summary>Answer</summary>
#
# No.
# More patients improve the block models, but the mean would shrink even perfect predictions to a third.
#
# </details>
#
# **2.** A paper finds that stacked random forests beat a ridge regression on the joined table.
# Is stacking the better strategy?
#
# <details><summary>Answer</summary>
#
# The paper cannot tell you.
# The strategy and the learner changed together, so the forests may deserve all the credit.
#
# </details>
#
# **Next:** [lesson 4](04_paired_comparison.ipynb) asks whether early integration's small lead is more than chance, and whether it matters.

# %% [markdown]
# # Cross-validation
#
# You have run a small pilot of the arthritis study, and a model of its proteins, transcripts and metabolites fits the patients' severity scores well.
# How well will it predict the next patient who walks into the clinic?
#
# You can skip this lesson if you already use grouped and nested cross-validation.
#
# ## Objectives
#
# - Explain overfitting, and what regularisation does about it.
# - Cross-validate a model, with folds that respect repeated visits.
# - Tune a model without looking at the test patients.
#
# **Before you start:** [lesson 1](01_blocks.ipynb), for the simulated study and the mean squared error.
# **Time:** 25 minutes, and 15 more for the exercises.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import omibench_lite as ob
from omibench_lite.course import Exercise, setup

setup()

# %%
# Settings
SEED = 0
N_PATIENTS = 60  # patients in the pilot: 55 to 200
PILOTS = 100  # simulated pilots in the last section: 20 to 200

# %% [markdown]
# ## Overfitting
#
# We simulate a pilot of 60 patients, with its 18 features in `X` and the severity scores in `y`.
# We also simulate 5,000 future patients.
# A real study would not have them, but they let us check each estimate against the truth.

# %%
pilot, future = ob.BASELINE.train_test(
    n_train=N_PATIENTS, n_test=5000, random_state=SEED
)
X = pilot.X.to_numpy()
y = pilot.y.to_numpy()
X_future = future.X.to_numpy()
y_future = future.y.to_numpy()

# %% [markdown]
# We measure error by the [**root mean squared error**](../book/glossary.md#MSE,-RMSE) (RMSE), which you can read as the size of a typical error in points of severity.
# This function fits a model to the pilot and scores it twice: on the pilot itself, which gives the **training error**, and on the future patients.


# %%
def compute_errors(model, X, y, X_future, y_future):
    model.fit(X, y)
    predicted = model.predict(X_future)
    return {
        "the pilot itself": root_mean_squared_error(y, model.predict(X)),
        "future patients": root_mean_squared_error(y_future, predicted),
    }


# %% [markdown]
# We start with ordinary linear regression, and then add up to 30 columns of random numbers.
# They stand for molecules that have nothing to do with arthritis.
#
# <div class="alert alert-info">
#
# **Predict first.** As the useless columns go in, will the training error rise, fall or stay the same?
#
# </div>

# %%
rng = np.random.default_rng(SEED)
noise = rng.normal(size=(len(y), 30))
noise_future = rng.normal(size=(len(y_future), 30))
errors_by_count = {}
for count in range(0, 31, 5):
    wide = np.hstack([X, noise[:, :count]])
    wide_future = np.hstack([X_future, noise_future[:, :count]])
    errors_by_count[count] = compute_errors(
        LinearRegression(), wide, y, wide_future, y_future
    )

# %% alt="Two lines of RMSE against the number of useless columns. The error on the pilot itself falls, while the error on future patients starts higher and rises." caption="Random numbers improve the fit to the pilot, and make the predictions for future patients worse."
ax = sns.lineplot(pd.DataFrame(errors_by_count).T, markers=True)
ax.set(xlabel="Useless columns added", ylabel="RMSE (points)")
plt.show()

# %%
errors = pd.DataFrame(errors_by_count).T
claim(errors.iloc[:, 0].diff().dropna() < 0, "The training error falls")
claim(errors.iloc[-1, 1] > errors.iloc[0, 1], "on future patients rises")

# %% [markdown]
# The training error falls, while the error on future patients rises.
# In a small study, any column matches some of the noise in the outcome by chance, and regression uses that match as readily as a real one.
# The next patients bring different noise, so what the model learned only misleads it.
# This is [**overfitting**](../book/glossary.md#Overfitting), and it is why the training error cannot tell you whether an assay helps.
#
# ## Ridge regression
#
# Restraining a fit to reduce overfitting is called [**regularisation**](../book/glossary.md#Regularisation).
# Ordinary regression picks the coefficients $w$ that make the squared errors smallest.
# [**Ridge regression**](../book/glossary.md#Ridge-regression) also penalises large coefficients, and minimises
#
# $$\sum \text{error}^2 + \lambda \sum w^2.$$
#
# As the **penalty** $\lambda$ ("lambda", or `alpha` in scikit-learn) rises, the coefficients shrink towards zero.
# Ordinary regression may give two nearly identical transcripts the coefficients +2.0 and −1.8, to fit a chance difference between them.
# Ridge prefers 0.1 each, which predicts much the same.
#
# A coefficient's size depends on its feature's units, so we first turn each feature into **z-scores**, with mean 0 and standard deviation (SD) 1.
# A pipeline joins the two steps, and we call the whole chain the [**workflow**](../book/glossary.md#Workflow).


# %%
def make_ridge(penalty):
    return make_pipeline(StandardScaler(), Ridge(alpha=penalty))


penalties = [0.01, 0.1, 1, 10, 30, 100, 1000, 10_000]
errors_by_penalty = {
    penalty: compute_errors(make_ridge(penalty), X, y, X_future, y_future)
    for penalty in penalties
}

# %% alt="Two lines of RMSE against the ridge penalty, on a log scale. The error on the pilot rises steadily. The error on future patients dips to a minimum at a moderate penalty, and then rises." caption="The training error always favours the weakest penalty. Future patients are best served by a moderate one."
ax = sns.lineplot(pd.DataFrame(errors_by_penalty).T, markers=True)
ax.set(xscale="log", xlabel="Penalty λ", ylabel="RMSE (points)")
plt.show()

# %%
errors = pd.DataFrame(errors_by_penalty).T
claim(1 <= errors.iloc[:, 1].idxmin() <= 100, "lowest somewhere in between")
claim(errors.iloc[:, 0].is_monotonic_increasing, "the weakest penalty")

# %% [markdown]
# Follow the orange line, for future patients.
# On the left the model overfits, and on the right it predicts nearly the same score for everyone.
# The error is lowest somewhere in between.
# (On the right, chance decides which line is higher.)
# A real study sees only the dark line, which always favours the weakest penalty, so it needs a way to estimate the orange one.
#
# ## Folds by hand
#
# You could set aside a fifth of your patients as a [**held-out set**](../book/glossary.md#Held-out-set), and fit the workflow to the rest.
# But an error measured on twelve people depends heavily on who they are.
#
# [**Cross-validation**](../book/glossary.md#Cross-validation) lets everyone take a turn.
# Partition the patients at random into five **folds**.
# Hold out one fold, fit the workflow to the other four, and predict the patients that you held out.
# Then start afresh with the next fold.
#
# ![Five rounds of cross-validation. In each, a different fold is tested and the other four train the model.](../book/diagrams/folds-plain.svg)
#
# `KFold` gives the training and test rows of each round, or **split**.
# We fix the penalty at 10 for now.

# %%
folds = KFold(n_splits=5, shuffle=True, random_state=SEED)
out_of_fold = np.zeros(len(y))
for train_index, test_index in folds.split(X):
    model = make_ridge(10).fit(X[train_index], y[train_index])
    out_of_fold[test_index] = model.predict(X[test_index])
print(f"RMSE: {root_mean_squared_error(y, out_of_fold):.3f}")

# %% [markdown]
# Every patient now has an **out-of-fold prediction**, from a model that was fitted without them.
# scikit-learn's `cross_val_predict` runs the same loop in one line.


# %%
def compute_cv_rmse(model, X, y, folds, groups=None):
    predicted = cross_val_predict(model, X, y, cv=folds, groups=groups)
    return root_mean_squared_error(y, predicted)


print(f"RMSE: {compute_cv_rmse(make_ridge(10), X, y, folds):.3f}")

# %%
predicted = cross_val_predict(make_ridge(10), X, y, cv=folds)
claim(np.allclose(predicted, out_of_fold), "runs the same loop in one line")

# %% [markdown]
# The scaling is inside the workflow, so it too is learned again in each round.
# That is the rule for every step that learns from data, such as filling in missing values or picking promising genes.
# A step that has seen the held-out patients is a [**leak**](../book/glossary.md#Leak).
#
# When the outcome is a diagnosis, a random fold may get hardly any cases.
# `StratifiedKFold` makes [**stratified**](../book/glossary.md#Stratified) folds, which each have about the same proportion of cases.
#
# ## Grouped folds
#
# Suppose that each patient gives blood at three visits.
# Folds that are drawn row by row will put some of a patient's samples in training and the others in the test fold.
#
# ![Split by sample, every test sample has training samples from the same person. Split by person, the test samples come from someone unseen.](../book/diagrams/folds-grouped.svg)
#
# To see what that does, we simulate forty patients, each with their own usual levels of 300 plasma proteins, which vary a little between visits.
# Their outcome is a lottery: one random number for each patient, scaled to an SD of 1.
# No protein can predict a lottery, so the RMSE on new patients must be about 1 or worse.

# %%
patient_ids = np.repeat(np.arange(40), 3)
usual_levels = rng.normal(size=(40, 300))
proteins = usual_levels[patient_ids] + 0.5 * rng.normal(size=(120, 300))
tickets = rng.normal(size=40)
lottery = tickets[patient_ids] / tickets.std()

# %% [markdown]
# `GroupKFold` holds out all three samples of a person together.
#
# <div class="alert alert-info">
#
# **Predict first.** Both kinds of fold test only on samples that the model has not seen.
# Will both give an RMSE near 1?
#
# </div>

# %%
grouped_folds = GroupKFold(n_splits=5, shuffle=True, random_state=SEED)
by_sample = compute_cv_rmse(make_ridge(10), proteins, lottery, folds)
by_patient = compute_cv_rmse(
    make_ridge(10), proteins, lottery, grouped_folds, groups=patient_ids
)
print(f"Folds by sample:  {by_sample:.2f}")
print(f"Folds by patient: {by_patient:.2f}")

# %%
claim(by_sample < 0.7, "find a biomarker for a lottery")
claim(by_patient > 0.85, "Grouped folds give the right answer")

# %% [markdown]
# Ordinary folds find a biomarker for a lottery.
# The proteins work as a fingerprint, so the model recognises a patient from their other visits and recalls their number.
# That is useless for a new patient.
# Grouped folds give the right answer, which is that the proteins are of no help.
#
# <div class="alert alert-warning">
#
# **Common mistake: splitting samples when you will predict for new people.**
# Samples from one patient, family or litter form a [**group**](../book/glossary.md#Groups), which must stay on one side of every split.
# Give an [`ob.Study`](../book/api.md#ob.Study) its `groups`, and the package will split by them.
#
# </div>
#
# ## Nested cross-validation
#
# Back in the pilot, we still have to choose the penalty.
# A setting like this, which the fit does not estimate, is a [**hyperparameter**](../book/glossary.md#Hyperparameter), and choosing it is called **tuning**.
# `GridSearchCV` cross-validates each candidate and keeps the one with the lowest error.
#
# That is a sound way to choose, but the winner's error is optimistic.
# It won partly by suiting these particular patients, just as the top hit of a screen is usually weaker when you repeat it.
# The remedy is to treat tuning as one more step of the workflow.
# This puts one cross-validation inside another, and is called [**nested cross-validation**](../book/glossary.md#Nested-cross-validation).
#
# ![One fold is set aside. The training people are split again to choose the penalty, and the refitted model is tested once.](../book/diagrams/folds-nested.svg)

# %%
search = GridSearchCV(
    make_ridge(1),
    param_grid={"ridge__alpha": penalties},
    scoring="neg_mean_squared_error",
    cv=folds,
)
print(f"Nested RMSE: {compute_cv_rmse(search, X, y, folds):.3f}")

# %% [markdown]
# The inner folds choose, and the outer folds judge.
#
# The package's `ob.EarlyIntegration` is this workflow with a faster inner step, **leave-one-out** cross-validation, for which ridge regression has a formula.
# [`ob.evaluate_subsets`](../book/api.md#ob.evaluate_subsets) supplies the outer folds, and `score` gives the error with the blocks that you name.

# %%
workflow = ob.EarlyIntegration()
blocks = ["A", "B", "C"]
result = ob.evaluate_subsets(pilot, workflow, metric="rmse", cv=folds)
print(f"Nested RMSE:   {result.score(blocks):.3f}")
print(f"With no assay: {result.score([]):.3f}")

# %% [markdown]
# ## What the result describes
#
# Cross-validation fitted five models and discarded them all.
# The model that you would publish is a sixth, fitted to the whole pilot.
# Whose error have we estimated?
# To find out, we simulate many pilots, and compare each cross-validated RMSE with the final model's true RMSE on future patients.

# %%
rows = []
for replicate in range(PILOTS):
    train, test = ob.BASELINE.train_test(
        N_PATIENTS, n_test=2000, random_state=SEED, replicate=replicate
    )
    internal = ob.evaluate_subsets(train, workflow, "rmse", cv=folds)
    external = ob.evaluate_subsets(train, workflow, "rmse", test=test)
    rows.append([internal.score(blocks), external.score(blocks)])
pilots = pd.DataFrame(rows, columns=["estimated", "true"])

# %% alt="A scatter plot of each pilot's true RMSE against its cross-validated RMSE. The points form a wide, flat band that crosses the line of equality, and does not follow it." caption="The estimates are centred near the truth, but a pilot with a low estimate has hardly a better model."
ax = sns.scatterplot(pilots, x="estimated", y="true")
ax.axline((1.1, 1.1), slope=1, color="0.5", linestyle="--", label="equal")
ax.set_xlabel("Cross-validated RMSE (points)")
ax.set(ylabel="True RMSE (points)", ylim=ax.get_xlim())
ax.legend()
plt.show()

# %%
claim(np.ptp(pilots.mean()) < 0.05, "about right on average")
claim(pilots.estimated.std() > 0.07, "can easily be out by a tenth")
claim(pilots.estimated.corr(pilots.true) < 0.4, "The cloud is nearly flat")

# %% [markdown]
# Each dot is a pilot.
# Cross-validation is about right on average, but a single estimate can easily be out by a tenth of a point.
# The cloud is nearly flat: a pilot with a low estimate mostly had patients who were easy to predict, and its model was hardly better than the others.
#
# ## Conclusion
#
# If every step is fitted inside the folds and groups stay whole, cross-validation estimates how well the *workflow* does on average, for studies of about this size (Bates et al. 2024).
# The estimate applies to patients like yours, and says nothing about another hospital.
# It also needs a confidence interval, which [lesson 9](09_intervals.ipynb) supplies.
#
# ## Exercises
#
# ### Exercise 2.1: The best of a hundred
#
# `screen` holds a hundred candidate biomarkers, all of them random numbers.
# A colleague cross-validates `LinearRegression()` on each by itself, with `folds`, and reports the best.
# What RMSE do they report, to three decimal places?
# To keep one column as a table, write `screen[:, [index]]`.

# %%
screen = np.random.default_rng(SEED + 1).normal(size=(len(y), 100))

# %%
candidate_errors = [
    compute_cv_rmse(LinearRegression(), column[:, None], y, folds)
    for column in screen.T
]
exercise_1 = Exercise(
    min(candidate_errors),
    hint="Call compute_cv_rmse for each column, and keep the lowest.",
    wrong=[(np.mean(candidate_errors), "That is the mean, not the best.")],
    tolerance=0.002,
)

# %%
answer = None
exercise_1.check(answer)

# %%
# Solution
scores = [
    compute_cv_rmse(LinearRegression(), screen[:, [index]], y, folds)
    for index in range(100)
]
answer = min(scores)
winner = LinearRegression().fit(screen[:, [np.argmin(scores)]], y)
winner_error = root_mean_squared_error(
    y_future, winner.predict(noise_future[:, :1])
)
no_assay_error = np.sqrt(np.mean((y_future - y.mean()) ** 2))
print(f"Reported: winner {answer:.3f}, no assay {result.score([]):.3f}")
print(f"Future:   winner {winner_error:.3f}, no assay {no_assay_error:.3f}")

# %%
claim(answer < result.score([]), "The winner seems to beat having no assay")
claim(winner_error > no_assay_error, "on future patients it does worse")

# %% [markdown]
# The winner seems to beat having no assay, although it is pure noise, and on future patients it does worse.
# This is the [winner's curse](../book/glossary.md#Winner's-curse).
# To judge "screen, then fit the best", repeat the whole screen inside each training set.
#
# ### Exercise 2.2: Folds for a mouse study
#
# You have two biopsies from each of 36 mice, which come from 12 litters of three.
# The model is meant for mice from new litters.
# Give a fold number for each of the 72 biopsies.
# Use at least three folds, each with the same number of sick biopsies.

# %%
biopsies = pd.DataFrame({"mouse": np.arange(72) // 2})
biopsies["litter"] = biopsies["mouse"] // 3
biopsies["sick"] = biopsies["litter"] >= 8
biopsies.groupby("litter")["sick"].sum().to_frame("sick biopsies").T


# %%
def check_folds(fold_ids):
    assigned = biopsies.assign(fold=np.asarray(fold_ids))
    if assigned.groupby("litter")["fold"].nunique().max() > 1:
        return "Littermates resemble each other: keep each litter whole."
    sick_counts = assigned.groupby("fold")["sick"].sum()
    return len(sick_counts) >= 3 and sick_counts.nunique() == 1


exercise_2 = Exercise(
    check_folds,
    hint="Give 72 numbers: three or more folds, with equally many sick.",
    wrong=[(biopsies["litter"] // 3, "Some folds have no sick mice.")],
)

# %%
answer = None
exercise_2.check(answer)

# %%
# Solution
answer = biopsies["litter"] % 4
pd.crosstab(answer.rename("fold"), biopsies["sick"])

# %% [markdown]
# The group is the litter, because littermates have genes and a cage in common, and keeping a litter whole also keeps each mouse whole.
# Only four litters are sick, so we assign the litters to four folds in turn.
# These folds are both grouped and stratified, and `StratifiedGroupKFold` looks for such a partition in less tidy studies.
#
# ## Concept questions
#
# **1.** You pick the 20 genes that correlate best with severity in all your patients, and then cross-validate a model of those 20.
# Is the estimate valid?
#
# <details><summary>Answer</summary>
#
# No, because the choice of genes saw the held-out patients.
# Choose them again in every round, from that round's training patients.
#
# </details>
#
# **2.** Repeated cross-validation, with twenty random partitions, gives RMSEs between 1.10 and 1.14.
# Is the true error in that range?
#
# <details><summary>Answer</summary>
#
# Not necessarily.
# All twenty partitions used the same patients, and other patients could move the whole range by much more than its width.
#
# </details>
#
# **Next:** [lesson 3](03_strategies.ipynb) uses ridge regression and out-of-fold predictions to combine the assays in three ways.

"""
Decode brain images, with a permutation test
============================================

A study has a hundred scans of thousands of voxels each. A linear SVM suits so few rows of so many features, and a
permutation test shows whether its accuracy is more than chance.
"""

# %%
# The scans
# ---------
# These are made up: noise, with a faint patch that is active in one condition. They come in six runs.
import warnings

import matplotlib.pyplot as plt
import nibabel
import numpy as np
from nilearn.decoding import Decoder
from sklearn.model_selection import LeaveOneGroupOut, permutation_test_score

import widemargin as wm

rng = np.random.default_rng(0)
conditions = np.tile(["face", "house"], 48)
runs = np.arange(96) // 16
volumes = rng.normal(size=(16, 16, 8, 96))
volumes[4:8, 9:13, 3:6, conditions == "face"] += 0.6
scans = nibabel.Nifti1Image(volumes, np.diag([8, 8, 8, 1]))
mask = nibabel.Nifti1Image(np.ones((16, 16, 8), np.uint8), scans.affine)

# %%
# Decode
# ------
# nilearn's ``Decoder`` takes widemargin's estimators as it takes scikit-learn's, and tunes their C. Scans of one run
# are alike, so each fold must hold out a whole run.
warnings.filterwarnings("ignore", "Use a custom estimator")  # which nilearn says of any that is not given by name
decoder = Decoder(wm.LinearSVC(), mask=mask, cv=LeaveOneGroupOut(), screening_percentile=100)
decoder.fit(scans, conditions, groups=runs)
print(f"Area under the ROC curve: {np.mean(decoder.cv_scores_['face']):.2f}")

# %%
# Test against chance
# -------------------
# The test repeats the cross-validation with the labels shuffled within each run. That is over a thousand small fits.
# The kernel does not depend on the labels, so compute it once.
X = decoder.masker_.transform(scans)
accuracy, by_chance, p = permutation_test_score(
    wm.SVC(kernel="precomputed"), X @ X.T, conditions, groups=runs, cv=LeaveOneGroupOut(), n_permutations=200
)
print(f"Accuracy {accuracy:.2f}, p = {p:.3f}")

# %%
# Look at the weights
# -------------------
# The weights show what the model uses. They are no map of activity, because a voxel can also get weight for cancelling
# noise. To ask where the brain responds, use a general linear model.
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
left.imshow(decoder.coef_img_["face"].get_fdata()[:, :, 4].squeeze(), cmap="RdBu_r")
left.set(title="Weights in one slice", xticks=[], yticks=[])
right.hist(by_chance, bins=15)
right.axvline(accuracy, color="black")
right.set(title="Accuracy with shuffled labels, and with the true ones")

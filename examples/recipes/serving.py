"""
Serve a model
=============

Make the model small first. Then choose its form by where it will run: in Python, in an ONNX runtime, or in a C
program.
"""

# %%
# Shrink it
# ---------
# A prediction costs one kernel value for each support vector. ``compress`` imitates the model with far fewer, and here
# may change up to 2% of each class's labels.
import numpy as np
import onnxruntime
from sklearn.datasets import make_moons

import widemargin as wm

X, y = make_moons(6000, noise=0.3, random_state=0)
X_new = make_moons(1000, noise=0.3, random_state=1)[0]
model = wm.SVC(C=3).fit(X, y)
small = wm.compress(model, X, max_error=0.02)

labels = small.predict(X_new)
print(f"{len(model.support_)} vectors became {len(small.support_)}")
print(f"{np.mean(labels != model.predict(X_new)):.1%} of the new rows got another label")
wm.plot.boundary(small, X_new[:300], labels[:300], slacks=False, legend=False)

# %%
# In Python
# ---------
# The file opens in every later version, and unlike a pickle it runs no code. Threads may share the loaded model. In a
# server that has its own workers, give each prediction one thread.
wm.save(small, "model.wm")
served = wm.load("model.wm").set_params(n_jobs=1)
assert np.array_equal(served.predict(X_new), labels)

# %%
# In an ONNX runtime
# ------------------
# The export is checked on the sample, and may hold a whole pipeline.
graph = wm.to_onnx(small, X[:500])
session = onnxruntime.InferenceSession(graph.SerializeToString())
(scores,) = session.run(["scores"], {"X": X_new})
assert np.allclose(scores, small.decision_function(X_new), atol=1e-3)

# %%
# In a C program
# --------------
# ``svm_load_model`` of widemargin's C library reads this file, and so does LIBSVM. It holds the SVM alone, so the
# program must do any scaling itself.
wm.save_libsvm(small, "model.libsvm")
assert np.array_equal(wm.load_libsvm("model.libsvm").predict(X_new), labels)

"""Fitted regressors as plain arrays, which need no trainer to run."""

from soilcube.models.regressors.base import Regressor
from soilcube.models.regressors.linear import Linear
from soilcube.models.regressors.trees import TreeEnsemble

KINDS: dict[str, type[Regressor]] = {
    Linear.kind: Linear,
    TreeEnsemble.kind: TreeEnsemble,
}

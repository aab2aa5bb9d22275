"""Fitted regressors as plain arrays, which need no trainer to run."""

from soilcube.models.regressors.base import Regressor
from soilcube.models.regressors.equation import Equation
from soilcube.models.regressors.kernel import KernelRidge
from soilcube.models.regressors.linear import Linear
from soilcube.models.regressors.network import Network
from soilcube.models.regressors.trees import TreeEnsemble

KINDS: dict[str, type[Regressor]] = {
    Linear.kind: Linear,
    Equation.kind: Equation,
    KernelRidge.kind: KernelRidge,
    Network.kind: Network,
    TreeEnsemble.kind: TreeEnsemble,
}

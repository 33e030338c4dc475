from .estimators.each import Each as Each
from .estimators.elbow import ElbowSweep as ElbowSweep
from .estimators.features import feature_r2 as feature_r2
from .estimators.greedy import (
    BackwardElimination as BackwardElimination,
    ForwardSelection as ForwardSelection,
    StepwiseSelection as StepwiseSelection,
)
from .estimators.lasso import LassoSelection as LassoSelection
from .estimators.ols import GLM as GLM, OLS as OLS
from .estimators.rfe import RFE as RFE, RFECV as RFECV
from .estimators.saving import load as load, save as save
from .estimators.stability import stability as stability
from .estimators.subsets import BestSubset as BestSubset
from .estimators.univariate import UnivariateSelection as UnivariateSelection
from .estimators.vif import VIFElimination as VIFElimination
from .model.products import CrossProducts as CrossProducts
from .passes.dataset import Dataset as Dataset, scan as scan
from .raw.files import Files as Files
from .search.elbow import find_elbow as find_elbow

__version__: str

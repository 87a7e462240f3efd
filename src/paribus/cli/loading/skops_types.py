"""What ordinary models hold besides the types that skops trusts.

A file can call anything listed here with arguments of its own. So none of these may import, open
or evaluate anything: they compute, or call other trusted objects. Names are exact: a method of a
listed class is not trusted, nor is anything else in its module.
"""

from paribus._runtime import private

_BY_MODULE = {
    "builtins": "object range",
    "collections": "OrderedDict",
    "functools": "partial",
    "lightgbm.basic": "Booster",
    "lightgbm.sklearn": "LGBMClassifier LGBMRanker LGBMRegressor",
    "numpy": "clip dtype floating integer mean median nan_to_num number",
    "sklearn.gaussian_process.kernels": """ConstantKernel DotProduct ExpSineSquared Exponentiation
        Matern Product RBF RationalQuadratic Sum WhiteKernel""",
    "sklearn.utils.validation": "check_array",
    "xgboost.core": "Booster",
    "xgboost.sklearn": "XGBClassifier XGBRFClassifier XGBRFRegressor XGBRanker XGBRegressor",
    **private.SKOPS_TYPES,
}

TRUSTED_TYPES = frozenset(
    f"{module}.{name}" for module, names in _BY_MODULE.items() for name in names.split()
)

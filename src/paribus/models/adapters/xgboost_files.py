from paribus.models.adapters.xgboost import load_xgboost

__all__ = ["load_xgboost"]

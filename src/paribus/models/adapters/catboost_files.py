from paribus.models.adapters.catboost import fit_to_catboost, load_catboost

__all__ = ["fit_to_catboost", "load_catboost"]

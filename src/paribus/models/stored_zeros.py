from paribus.models.guards import check_stored_zeros

__all__ = ["check_stored_zeros"]

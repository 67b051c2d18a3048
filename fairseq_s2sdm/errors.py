from s2sdm.errors import UserError

__all__ = ["UserError"]

"""How UEs tell the base station of their channels."""

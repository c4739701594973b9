"""Neural networks. Importable with only torch, timm and numpy."""

"""What a table holds: kinds, values, grids, profiles, series and private details. Nothing here needs PyTorch."""

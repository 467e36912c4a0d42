"""The papers' tables and figures, and our own: `python -m experiments.<name> --data DATA --out DIR`."""

"""The default model's lists: signals, each with a weight that is learned on held-out choices.

ranking.py is the way in, and signals/ holds the signals. docs/default-model-lists.md has the formulas.
"""

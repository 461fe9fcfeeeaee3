"""The experiments of Wang, de Vries and Reinders (2006)."""

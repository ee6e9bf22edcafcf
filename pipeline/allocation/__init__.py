"""The ledger of what is placed where, and budgets."""

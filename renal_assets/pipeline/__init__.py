"""The steps, each declared once, and the planner that says which are due."""

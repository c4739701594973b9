"""A folder for each method: steps.py declares and stays light, and the other files work."""

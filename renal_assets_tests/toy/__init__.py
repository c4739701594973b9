"""A whole method in one folder. It is quick, so the tests of policy run on it."""

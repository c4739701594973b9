"""What morphometry records of a slide."""

SCLEROSED_SHARE = "sclerosed_share"

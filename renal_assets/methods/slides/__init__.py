"""The first look at each slide, its stain's colours, and its quality."""

"""The static report: pages, figures and exports."""

"""Reports for users: HTML pages, plots, CSV values and videos."""

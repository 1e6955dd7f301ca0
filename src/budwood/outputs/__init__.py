"""Results as tables, rows, reports and sorted folders."""

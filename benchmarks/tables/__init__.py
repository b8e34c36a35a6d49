"""A module for each table, with a function `measure(report)`."""

r"""The report: tables, figures and a page, from records."""
